// What reports call a frame, and what they can tell from names: whose code it is, and whether a thread is idle.
#pragma once

#include "base/array.h"
#include "profile/event.h"
#include "profile/frames.h"

// Of the frames that reports add to a stack.
#define LIBRARY_THREAD "thread"
#define LIBRARY_DETAIL "detail" // innermost: the class of an object or a lock, or the reason for a wait

// The page knows these by number.
enum shade {
    SHADE_COMPILED,
    SHADE_C1,
    SHADE_INLINED,
    SHADE_INTERPRETED,
    SHADE_NATIVE,
    SHADE_JVM,
    SHADE_KERNEL,
    SHADE_DETAIL,
    SHADE_OWNER, // a process or a thread
    SHADE_MARKER,
};

enum shade frame_shade(const struct frame *frame);

struct naming {
    struct profile *profile; // is never swept, so its ids are dense
    bool lines;              // pkg/Class.method:12
    bool annotate;           // _[j], _[i] and _[k], by which flamegraph.pl colours
    bool stable;             // without what differs from run to run
    ARRAY(const struct symbol *) by_id;
};

// pkg/Class.method for Java, the bare symbol otherwise.
const struct symbol *naming__make(struct naming *naming, const struct frame *frame);
void naming__free(struct naming *naming);

static inline const struct symbol *naming__of(struct naming *naming, const struct frame *frame)
{
    uint32_t id = frame->entry.id;
    return id < naming->by_id.count && naming->by_id.items[id] ? naming->by_id.items[id] : naming__make(naming, frame);
}

// As in source code: java.lang.String, byte[][].
const struct symbol *type_name(struct profile *profile, const struct type *type);
const char *thread_name(const struct thread *thread);
const struct frame *thread_frame(struct profile *profile, const struct thread *thread);
const char *state_name(enum thread_state state);

// Whether it is of Java code outside the JDK.
bool frame_is_of_application(const struct frame *frame);
// The index of the frame that a reader would look for: the innermost of the application's own code, or else of Java,
// or else of native code above libc. The stack is not empty.
size_t stack_call_site(const struct stack *stack);
// Whether a thread that sleeps here is waiting for work rather than held up.
bool stack_is_idle(const struct stack *stack);
