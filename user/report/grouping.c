#include "report/grouping.h"

#include <ctype.h>

#include "report/report.h"

const char *grouping_name(enum grouping by)
{
    static const char *const names[GROUPING_COUNT] = { "", "method", "class", "package" };
    return names[by];
}

// The name of a hidden class ends in a separator and a number, which is not a package's end.
static size_t package_length(const char *class)
{
    size_t length = 0;
    for (size_t i = 0; class[i]; i++) {
        if ((class[i] == '/' || class[i] == '.') && !isdigit((unsigned char)class[i + 1]))
            length = i;
    }
    return length;
}

static const struct frame *group_of(struct dictionary *dict, const struct frame *frame, enum grouping by)
{
    const struct symbol *name = frame->method->type->name;
    if (frame->kind == FRAME_KERNEL)
        return dictionary__native_frame(dict, LIBRARY_KERNEL, "[kernel]", FRAME_KERNEL);
    if (frame_category(frame) >= CATEGORY_DETAIL || frame__is_in(frame, LIBRARY_ALLOCATOR))
        return frame;
    if (!frame__is_java(frame))
        return dictionary__native_frame(dict, name->text, name->length ? name->text : "[native]", FRAME_NATIVE);

    size_t length = package_length(name->text);
    if (by == BY_PACKAGE)
        name = length ? dictionary__symbol(dict, name->text, length) : dictionary__text(dict, "[default package]");
    const struct method *any = dictionary__method(dict, dictionary__type(dict, name, TYPE_APPLICATION),
                                                  dictionary__text(dict, "*"), dictionary__text(dict, ""));
    return dictionary__frame(dict, any, FRAME_COMPILED, 0, 0);
}

void group_frames(struct report *report)
{
    enum grouping by = report->options->by;
    if (by < BY_CLASS)
        return;
    struct map groups = { 0 };
    ARRAY(const struct frame *) frames = { 0 };
    array__each (series, &report->series) {
        array__each (bucket, &(*series)->buckets) {
            frames.count = 0;
            for (size_t i = 0; i < bucket->stack->depth; i++) {
                const struct frame *frame = bucket->stack->frames[i], *group = map__get(&groups, (uintptr_t)frame);
                if (!group)
                    map__put(&groups, (uintptr_t)frame, group = group_of(report->dict, frame, by));
                if (!frames.count || frames.items[frames.count - 1] != group)
                    array__push(&frames, group);
            }
            bucket->stack = dictionary__stack(report->dict, frames.items, frames.count);
        }
        series__rehash(*series);
    }
    array__free(&frames);
    map__free(&groups);
}
