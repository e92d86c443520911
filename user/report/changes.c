#include "report/changes.h"

// A callee stands for its caller's change if it has this much of it.
#define SAME_CHANGE 0.8

struct search {
    struct frame_names *naming;
    const struct baseline *baseline;
    int direction;
    const line_array *all;
    line_array rest; // the lines that no change so far accounts for
};

static double points(const struct search *search, const uint64_t values[2])
{
    return search->direction * baseline__change(search->baseline, values);
}

static bool stands_out(const struct search *search, const uint64_t values[2])
{
    return points(search, values) >= MIN_LEADING_CHANGE && baseline__is_significant(search->baseline, values);
}

// libc and the kernel have names in common.
static uintptr_t key_of(const struct search *search, const struct frame *frame)
{
    return (uintptr_t)frame_names__of(search->naming, frame) + (frame->kind == FRAME_KERNEL);
}

// The index of the method's innermost frame, or the stack's depth.
static size_t find(const struct search *search, const struct stack *stack, const struct frame *method)
{
    size_t i = 0;
    for (uintptr_t key = key_of(search, method); i < stack->depth && key_of(search, stack->frames[i]) != key;)
        i++;
    return i;
}

// How well a frame names a change for someone who has to find it in the source.
static int merit(const struct frame *frame)
{
    return frame_is_of_application(frame) ? 3 : frame__is_java(frame) ? 2 : frame_is_of_program(frame);
}

// Of the methods that have most of the change of `largest`, returns the innermost of the application's own, or else of
// Java. They are looked for in the stack of `largest` that changed most.
static const struct frame *innermost_of_change(const struct search *search, const method_array *methods,
                                               const struct method_total *largest)
{
    struct map candidates = { 0 };
    array__each (method, methods) {
        if (points(search, method->total) >= SAME_CHANGE * points(search, largest->total) &&
            stands_out(search, method->total))
            map__put_number(&candidates, key_of(search, method->frame), 1);
    }
    const struct line *example = NULL;
    array__each (line, &search->rest) {
        if ((!example || points(search, line->value) > points(search, example->value)) &&
            find(search, line->stack, largest->frame) < line->stack->depth)
            example = line;
    }
    const struct frame *best = NULL;
    for (size_t i = 0; example && i < example->stack->depth; i++) {
        const struct frame *frame = example->stack->frames[i];
        if (map__number(&candidates, key_of(search, frame)) && (!best || merit(frame) > merit(best)))
            best = frame;
    }
    map__free(&candidates);
    return best;
}

static const struct frame *next_method(const struct search *search)
{
    method_array methods = lines__methods(&search->rest, search->naming, false);
    const struct method_total *largest = NULL;
    array__each (method, &methods) {
        if (stands_out(search, method->total) &&
            (!largest || points(search, method->total) > points(search, largest->total)))
            largest = method;
    }
    const struct frame *frame = largest ? innermost_of_change(search, &methods, largest) : NULL;
    array__free(&methods);
    return frame;
}

static struct change measure(const struct search *search, const struct frame *method)
{
    struct change change = { .name = frame_names__of(search->naming, method) };
    ARRAY(struct change) callees = { 0 };
    struct map positions = { 0 };
    array__each (line, search->all) {
        size_t at = find(search, line->stack, method);
        if (at == line->stack->depth)
            continue;
        const struct symbol *callee = at ? frame_names__of(search->naming, line->stack->frames[at - 1]) : NULL;
        if (!map__number(&positions, (uintptr_t)callee)) {
            array__push(&callees, (struct change){ .name = callee });
            map__put_number(&positions, (uintptr_t)callee, callees.count);
        }
        for (int side = 0; side < 2; side++) {
            change.values[side] += line->value[side];
            callees.items[map__number(&positions, (uintptr_t)callee) - 1].values[side] += line->value[side];
        }
    }
    double most = points(search, change.values) / 2;
    array__each (callee, &callees) {
        if (points(search, callee->values) > most) {
            most = points(search, callee->values);
            change.callee = callee->name;
        }
    }
    array__free(&callees);
    map__free(&positions);
    return change;
}

static void add_changes(struct search *search, size_t limit, change_array *changes)
{
    array__each (line, search->all)
        array__push(&search->rest, *line);
    // A method can stand out in the rest and not as a whole, so there may be more rounds than changes.
    for (size_t round = 0, end = changes->count + limit; round < 2 * limit && changes->count < end; round++) {
        const struct frame *method = next_method(search);
        if (!method)
            break;
        struct change change = measure(search, method);
        if (stands_out(search, change.values))
            array__push(changes, change);
        size_t kept = 0;
        array__each (line, &search->rest) {
            if (find(search, line->stack, method) == line->stack->depth)
                search->rest.items[kept++] = *line;
        }
        search->rest.count = kept;
    }
    array__free(&search->rest);
}

change_array leading_changes(const line_array *lines, struct frame_names *naming, const struct baseline *baseline,
                             size_t limit)
{
    change_array changes = { 0 };
    array__reserve(&changes, 1);
    for (int direction = 1; direction >= -1; direction -= 2)
        add_changes(&(struct search){ naming, baseline, direction, .all = lines }, limit, &changes);
    return changes;
}
