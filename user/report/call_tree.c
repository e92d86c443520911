// No tree is built. A node is a range of an array of positions in stacks, and its children are found by moving each
// position on by a frame and sorting the range by name. So the work ends at nodes that are too small to show.
#include "report/call_tree.h"

#include <math.h>

#include "report/short_stacks.h"

struct position {
    const struct stack *stack;
    ptrdiff_t at;  // the index of a frame
    uint64_t name; // identifies that frame's name; 0 past the end of the stack
    uint64_t value;
};

struct node {
    struct tree_row row;
    size_t begin, end;
    char *indent; // what the rows below it begin with
};
typedef ARRAY(struct node) node_array;

struct tree {
    struct frame_names *naming;
    ptrdiff_t step; // -1 towards callees, 1 towards callers
    uint64_t min_total;
    ARRAY(struct position) positions;
    node_array pending; // a stack, since recursion would be as deep as the stacks are
};

// libc and the kernel have names in common.
static uint64_t name_of(struct frame_names *naming, const struct frame *frame)
{
    return (uint64_t)frame_names__of(naming, frame)->entry.id << 1 | (frame->kind == FRAME_KERNEL);
}

static int by_name(const void *one, const void *other)
{
    const struct position *a = one, *b = other;
    return (a->name > b->name) - (a->name < b->name);
}

static int by_total(const void *one, const void *other)
{
    const struct node *a = one, *b = other;
    if (a->row.total != b->row.total)
        return a->row.total < b->row.total ? 1 : -1;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

// Moves the node's positions on by one frame, and returns its children, the largest first. Sets the node's `self`.
static node_array children_of(struct tree *tree, struct node *node)
{
    struct position *positions = tree->positions.items;
    bool is_one_name = true;
    for (struct position *position = positions + node->begin; position < positions + node->end; position++) {
        position->at += tree->step;
        bool has_ended = position->at < 0 || (size_t)position->at >= position->stack->depth;
        position->name = has_ended ? 0 : name_of(tree->naming, position->stack->frames[position->at]);
        is_one_name &= position->name == positions[node->begin].name;
    }
    if (!is_one_name)
        qsort(positions + node->begin, node->end - node->begin, sizeof(*positions), by_name);

    node_array children = { 0 };
    array__reserve(&children, 1);
    for (size_t i = node->begin; i < node->end;) {
        const struct position *first = &positions[i];
        struct node child = { .begin = i };
        for (; i < node->end && positions[i].name == first->name; i++)
            child.row.total += positions[i].value;
        child.end = i;
        child.row.frame = first->name ? first->stack->frames[first->at] : NULL;
        if (child.row.frame)
            array__push(&children, child);
        else
            node->row.self = child.row.total;
    }
    qsort(children.items, children.count, sizeof(*children.items), by_total);
    return children;
}

// Replaces the children that are too small by one row, or by none if even their sum is.
static void drop_small(node_array *children, uint64_t min_total)
{
    struct node rest = { 0 };
    for (; children->count && children->items[children->count - 1].row.total < min_total; children->count--) {
        rest.row.total += children->items[children->count - 1].row.total;
        rest.row.siblings++;
    }
    if (rest.row.siblings && rest.row.total >= min_total)
        array__push(children, rest);
}

static void expand(struct tree *tree, struct node *node, uint64_t min_total)
{
    node_array children = children_of(tree, node);
    drop_small(&children, min_total);
    bool branches = children.count > 1;
    for (size_t i = children.count; i-- > 0;) {
        struct node child = children.items[i];
        bool is_last = i + 1 == children.count;
        child.row.branches = mem_format("%s%s", node->indent, !branches ? "" : is_last ? "`- " : "|- ");
        child.indent = mem_format("%s%s", node->indent, !branches ? "" : is_last ? "   " : "|  ");
        array__push(&tree->pending, child);
    }
    array__free(&children);
}

// Each position must be one step before its first frame. Frees the tree.
static tree_row_array rows_of(struct tree *tree, double min_share, bool shows_all_roots)
{
    double total = 0;
    array__each (position, &tree->positions)
        total += (double)position->value;
    tree->min_total = (uint64_t)fmin(ceil(total * min_share / 100), 1e19);
    tree_row_array rows = { 0 };
    array__reserve(&tree->positions, 1);
    expand(tree, &(struct node){ .end = tree->positions.count, .indent = "" }, shows_all_roots ? 0 : tree->min_total);
    while (tree->pending.count) {
        struct node node = tree->pending.items[--tree->pending.count];
        expand(tree, &node, tree->min_total);
        array__push(&rows, node.row);
        free(node.indent);
    }
    array__free(&tree->pending);
    array__free(&tree->positions);
    return rows;
}

tree_row_array call_tree(const line_array *lines, struct frame_names *naming, double min_share)
{
    struct tree tree = { .naming = naming, .step = -1 };
    array__each (line, lines)
        array__push(&tree.positions,
                    (struct position){ line->stack, (ptrdiff_t)line->stack->depth, .value = line->value[0] });
    return rows_of(&tree, min_share, false);
}

tree_row_array caller_tree(const line_array *lines, struct frame_names *naming, struct frame_test is_root,
                           double min_share)
{
    struct tree tree = { .naming = naming, .step = 1 };
    struct map last_lines = { 0 }; // a root's name -> the last line that has counted for it
    array__each (line, lines) {
        for (ptrdiff_t at = (ptrdiff_t)line->stack->depth - 1; at >= 0; at--) {
            const struct frame *frame = line->stack->frames[at];
            if (!is_root.passes(is_root.context, frame) || map__get(&last_lines, name_of(naming, frame)) == line)
                continue;
            map__put(&last_lines, name_of(naming, frame), line);
            array__push(&tree.positions, (struct position){ line->stack, at - 1, .value = line->value[0] });
        }
    }
    map__free(&last_lines);
    return rows_of(&tree, min_share, true);
}

void tree_rows__free(tree_row_array *rows)
{
    array__each (row, rows)
        free(row->branches);
    array__free(rows);
}

void tree_row__phrase(const struct tree_row *row, struct frame_names *naming, struct buffer *out)
{
    if (row->frame)
        buffer__printf(out, "%s%s%s", row->branches, frame_names__of(naming, row->frame)->text,
                       code_suffix(row->frame));
    else
        buffer__printf(out, "%s(%zu smaller ones)", row->branches, row->siblings);
}
