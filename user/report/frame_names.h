// What reports call a frame, and what they can tell from names: whose code it is, and whether a thread is idle.
#pragma once

#include "base/array.h"
#include "model/event.h"
#include "model/frames.h"

// Of the frames that reports add to a stack.
#define LIBRARY_THREAD "thread"
#define LIBRARY_DETAIL "detail" // innermost: the class of an object or a lock, or the reason for a wait

// The page knows these by number.
enum frame_category {
    CATEGORY_COMPILED,
    CATEGORY_C1,
    CATEGORY_INLINED,
    CATEGORY_INTERPRETED,
    CATEGORY_NATIVE,
    CATEGORY_JVM,
    CATEGORY_KERNEL,
    CATEGORY_DETAIL,
    CATEGORY_OWNER, // a process or a thread
    CATEGORY_MARKER,
};

enum frame_category frame_category(const struct frame *frame);

struct frame_names {
    struct dictionary *dict; // is never swept, so its ids are dense
    bool lines;              // pkg/Class.method:12
    bool annotate;           // _[j], _[i] and _[k], by which flamegraph.pl colours
    bool stable;             // without what differs from run to run
    ARRAY(const struct symbol *) by_id;
};

// pkg/Class.method for Java, the bare symbol otherwise.
const struct symbol *frame_names__make(struct frame_names *naming, const struct frame *frame);
void frame_names__free(struct frame_names *naming);

static inline const struct symbol *frame_names__of(struct frame_names *naming, const struct frame *frame)
{
    uint32_t id = frame->entry.id;
    return id < naming->by_id.count && naming->by_id.items[id] ? naming->by_id.items[id]
                                                               : frame_names__make(naming, frame);
}

// As in source code: java.lang.String, byte[][].
const struct symbol *type_name(struct dictionary *dict, const struct type *type);
const char *thread_name(const struct thread *thread);
const struct frame *thread_frame(struct dictionary *dict, const struct thread *thread);
const char *state_name(enum thread_state state);

// Whether it is of Java code outside the JDK.
bool frame_is_of_application(const struct frame *frame);
// The index of the frame that a reader would look for: the innermost of the application's own code, or else of Java,
// or else of native code above libc. The stack is not empty.
size_t stack_call_site(const struct stack *stack);
// Whether a thread that sleeps here is waiting for work rather than held up.
bool stack_is_idle(const struct stack *stack);
