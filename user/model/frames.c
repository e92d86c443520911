#include "model/frames.h"

#include <string.h>

const struct frame *dictionary__library_frame(struct dictionary *dict, const struct type *library, const char *symbol,
                                              uint64_t address, enum frame_kind kind)
{
    // JFR readers need a well-formed method descriptor. These two are the ones that async-profiler writes.
    const char *descriptor = kind == FRAME_KERNEL ? "(Lk;)L;" : "()L;";
    const struct method *method = dictionary__method_at(dict, library, dictionary__text(dict, symbol),
                                                        dictionary__text(dict, descriptor), address);
    return dictionary__frame(dict, method, kind, 0, 0);
}

const struct frame *dictionary__native_frame(struct dictionary *dict, const char *library, const char *symbol,
                                             enum frame_kind kind)
{
    return dictionary__library_frame(dict, dictionary__library(dict, dictionary__text(dict, library), NULL), symbol, 0,
                                     kind);
}

const struct frame *dictionary__marker(struct dictionary *dict, const char *marker)
{
    return dictionary__native_frame(dict, LIBRARY_MARKER, marker, FRAME_NATIVE);
}

bool frame__is_in(const struct frame *frame, const char *library)
{
    return !frame__is_java(frame) && strcmp(frame->method->type->name->text, library) == 0;
}

bool frame__is_marker(const struct frame *frame)
{
    return frame->method->name->text[0] == '[' && frame__is_in(frame, LIBRARY_MARKER);
}

bool frame__is_in_class(const struct frame *frame, const char *class)
{
    return frame__is_java(frame) && strcmp(frame->method->type->name->text, class) == 0;
}

bool frame__is_method(const struct frame *frame, const char *class, const char *name)
{
    return strcmp(frame->method->name->text, name) == 0 && frame__is_in_class(frame, class);
}
