// Call trees, as the rows in which they are printed: from the outermost frames down, or from a method up through its
// callers. Only a branch indents, since Java's stacks are too deep to indent each call.
#pragma once

#include "base/buffer.h"
#include "report/series.h"

struct tree_row {
    char *branches;            // the drawing to the left of the name, such as "|  `- "
    const struct frame *frame; // NULL for the row that adds up the siblings that are too small to show
    size_t siblings;           // how many those are
    uint64_t total;
    uint64_t self; // of the stacks that end here
};
typedef ARRAY(struct tree_row) tree_row_array;

struct frame_test {
    bool (*passes)(void *context, const struct frame *frame);
    void *context;
};

// Rows with less than `min_share` percent of the tree are left out.
tree_row_array call_tree(const line_array *lines, struct frame_names *naming, double min_share);
// A tree for each name among the frames that pass `is_root`. A stack counts once in each, from its outermost such
// frame, so a method's total is its inclusive time. The roots are shown however small they are.
tree_row_array caller_tree(const line_array *lines, struct frame_names *naming, struct frame_test is_root,
                           double min_share);
void tree_rows__free(tree_row_array *rows);

// Appends the branches and the name.
void tree_row__phrase(const struct tree_row *row, struct frame_names *naming, struct buffer *out);
