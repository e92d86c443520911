#include "profile/frames.h"

#include <string.h>

const struct frame *profile__library_frame(struct profile *profile, const struct type *library, const char *symbol,
                                           enum frame_kind kind)
{
    // Readers need a well-formed descriptor. These two are what they know from async-profiler.
    const char *descriptor = kind == FRAME_KERNEL ? "(Lk;)L;" : "()L;";
    const struct method *method =
        profile__method(profile, library, profile__text(profile, symbol), profile__text(profile, descriptor));
    return profile__frame(profile, method, kind, 0, 0);
}

const struct frame *profile__native_frame(struct profile *profile, const char *library, const char *symbol,
                                          enum frame_kind kind)
{
    return profile__library_frame(profile, profile__library(profile, profile__text(profile, library), NULL), symbol,
                                  kind);
}

const struct frame *profile__marker(struct profile *profile, const char *marker)
{
    return profile__native_frame(profile, LIBRARY_MARKER, marker, FRAME_NATIVE);
}

bool frame__is_in(const struct frame *frame, const char *library)
{
    return !frame__is_java(frame) && strcmp(frame->method->type->name->text, library) == 0;
}

bool frame__is_marker(const struct frame *frame)
{
    return frame->method->name->text[0] == '[' && frame__is_in(frame, LIBRARY_MARKER);
}
