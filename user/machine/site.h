// All that is known of one pc: what to call it, and how to get to its caller.
#pragma once

#include "base/array.h"
#include "machine/cursor.h"
#include "machine/value.h"
#include "profile/profile.h"

enum site_kind {
    // First, so that a site of which nothing could be learned has no routes, and ends the walk.
    SITE_ROUTES,      // the caller is at the end of the first of `routes` that holds up
    SITE_RULE,        // native code with call-frame information
    SITE_FRAMED,      // a whole frame of `frame_bytes`
    SITE_INTERPRETER, // the frame says which method it is
    SITE_ENTRY,       // where Java returns to the native code that called it
    SITE_DEOPTIMISED, // stands for a pc that is kept in the frame
    SITE_FROZEN,      // the rest of a virtual thread's frames are in the heap
    SITE_FOREIGN,     // Java code whose frames weft does not read
};

enum site_flag {
    SITE_AFTER_CALL = 1 << 0,     // can be a return address
    SITE_CALLS_JAVA = 1 << 1,     // can be a Java method's return address
    SITE_JAVA = 1 << 2,           // in a Java method
    SITE_ENTERING = 1 << 3,       // in the interpreter's code that builds a frame
    SITE_MAYBE_ROOT = 1 << 4,     // is not seen to return, so a null frame pointer ends the stack
    SITE_UNNAMED = 1 << 5,        // has a marker among its frames
    SITE_THREAD_START = 1 << 6,   // in a library that starts the JVM's threads
    SITE_REBUILDS = 1 << 7,       // replaces a compiled frame with interpreted ones
    SITE_REBUILT = 1 << 8,        // where such frames return to until they have been filled in
    SITE_NOT_LOADED = 1 << 9,     // its library was still being read when the sample could wait no longer
    SITE_SUBFRAME = 1 << 10,      // the interpreter has pushed a frame record inside its frame, around a call
    SITE_AFTER_SYSCALL = 1 << 11, // just past a system call instruction
};

#define SITE_MOST_ROUTES 4

struct blob;
struct rule;

struct site {
    enum site_kind kind;
    uint16_t flags;
    uint8_t route_count;
    bool used; // since the last trim
    int32_t frame_bytes;
    uint32_t depth;
    struct blob *blob; // of the JVM's generated code; NULL for any other
    const struct rule *rule;
    uint64_t expires_ns; // for samples from then on; not for the JVM's code
    struct route *routes;
    const struct frame **frames; // innermost first
};

// A site in the making.
struct site_draft {
    struct site site;
    struct route routes[SITE_MOST_ROUTES];
    ARRAY(const struct frame *) frames;
};

static inline void site_draft__add_route(struct site_draft *draft, struct route route)
{
    draft->site.kind = SITE_ROUTES;
    bool skip = !route.pc.base || !route.sp.base || draft->site.route_count == SITE_MOST_ROUTES;
    for (int i = 0; i < draft->site.route_count; i++)
        skip |= memcmp(&draft->routes[i], &route, sizeof(route)) == 0;
    if (!skip)
        draft->routes[draft->site.route_count++] = route;
}
