// The names that reports give to frames, classes and threads, and the heuristics that work on names: which frame is a
// stack's call site, and whether a sleeping thread is idle.
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "model/event.h"
#include "model/frames.h"

// The libraries of the made-up frames that reports add to a stack.
#define LIBRARY_THREAD "thread"
#define LIBRARY_DETAIL "detail" // innermost: the class of an object or a lock, or the reason for a wait

// The detail frame of a thread that a safepoint had stopped.
#define FRAME_STOPPED "[stopped at a safepoint]"

// The kinds of code that reports tell apart. The HTML page has the same numbers, in page/format.js.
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

// How frames are to be named, and a cache of the names.
struct frame_names {
    struct dictionary *dict; // is never swept, so its ids are dense
    bool lines;              // pkg/Class.method:12
    bool signatures;         // pkg/Class.method(int, String)
    bool annotate;           // _[j], _[i] and _[k], by which flamegraph.pl colours
    bool no_addresses;       // in the names of lambdas and other hidden classes
    bool stable;             // without the parts that differ from run to run, for comparisons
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

// Appends the name of a class, or of a frame, without the number and the address of a lambda or a hidden class.
void append_class_without_address(struct buffer *out, const char *name);
// As in source code: java.lang.String, byte[][].
const struct symbol *type_name(struct dictionary *dict, const struct type *type);
const char *thread_name(const struct thread *thread);
// What follows the name, in parentheses: the tid, or "virtual".
struct thread_number {
    char text[16];
};
struct thread_number thread_number(const struct thread *thread);
const struct frame *thread_frame(struct dictionary *dict, const struct thread *thread);
const char *state_name(enum thread_state state);
// The detail frame of a scheduler's wait, such as "[disk in fsync /a.log]". `file` may be NULL.
const struct frame *scheduler_reason(struct dictionary *dict, const char *prefix, const struct event *wait,
                                     const char *file);

// Whether the frame is Java code outside the JDK.
bool frame_is_of_application(const struct frame *frame);
// Whether the frame is code, and not the kernel's or the C library's.
bool frame_is_of_program(const struct frame *frame);
// The index of the call site: the innermost frame of the application's own code, or else of Java, or else of native
// code outside libc. The stack must not be empty.
size_t stack_call_site(const struct stack *stack);
// Whether a thread that sleeps in this stack is waiting for work, as opposed to being blocked in the middle of some.
bool stack_is_idle(const struct stack *stack);
