// Constructors and tests for the frames that are not Java methods: native code, kernel code and markers. A marker is a
// made-up frame, such as [truncated], that says why a stack is incomplete.
#pragma once

#include "model/dictionary.h"

#define LIBRARY_KERNEL "vmlinux"
#define LIBRARY_JVM "libjvm.so"       // also stands for the code that the JVM generates for itself: stubs and adapters
#define LIBRARY_ALLOCATOR "allocator" // of the made-up innermost frame of a native allocation
#define LIBRARY_MARKER "weft"
#define LIBRARY_PROCESS "process" // the library of the made-up outermost frame that names a process

// Where a stack is incomplete, a marker says so and why.
#define MARKER_TRUNCATED "[truncated]"
#define MARKER_UNLOADED "[unloaded]"
#define MARKER_EXITED "[exited]"
#define MARKER_FROZEN "[frozen frames]"
#define MARKER_NOT_SAMPLED "[not sampled]"
#define MARKER_BROKEN_PREFIX "[broken: "
#define MARKER_BROKEN(reason) MARKER_BROKEN_PREFIX reason "]"

// The whole stack of a safepoint that waited for no thread, or for one that weft did not see.
#define FRAME_NO_LATE_THREAD "[no late thread seen]"

// `kind` is FRAME_NATIVE, FRAME_CPP or FRAME_KERNEL.
const struct frame *dictionary__native_frame(struct dictionary *dict, const char *library, const char *symbol,
                                             enum frame_kind kind);
// The same for a library that may have a build id, and a function whose address may be known; see method.address.
const struct frame *dictionary__library_frame(struct dictionary *dict, const struct type *library, const char *symbol,
                                              uint64_t address, enum frame_kind kind);
const struct frame *dictionary__marker(struct dictionary *dict, const char *marker);

static inline bool frame__is_java(const struct frame *frame)
{
    return frame->method->type->origin != TYPE_LIBRARY;
}

bool frame__is_in(const struct frame *frame, const char *library);
bool frame__is_in_class(const struct frame *frame, const char *class);
bool frame__is_method(const struct frame *frame, const char *class, const char *name);
bool frame__is_marker(const struct frame *frame);
