// Turns the snapshots of one target into stacks: kernel, native and Java frames in their true order.
#pragma once

#include "base/workers.h"
#include "bpf/records.h"
#include "host/target.h"
#include "model/process_sink.h"

// What the unwinders of a recording share: libraries, kernel symbols and scratch space.
struct unwind_shared;

struct unwind_options {
    size_t max_frames;
    bool skip_java; // the agent supplies Java frames: stop at the first, as for a JVM whose insides are unknown
};

// Free it after the loaders have been drained and the mapped files freed.
struct unwind_shared *unwind_shared__new(struct dictionary *dict, struct workers *loaders,
                                         struct unwind_options options);
void unwind_shared__free(struct unwind_shared *shared);
struct library_cache *unwind_shared__library_cache(const struct unwind_shared *shared);

enum walk_outcome {
    WALK_WHOLE,      // reached the thread's root with every frame named
    WALK_INCOMPLETE, // a marker in the stack says why
    WALK_AT_JAVA,    // whole as far as the first Java frame, where a marker stands for frames that it cannot read
    WALK_PENDING,    // something that it needs is still loading; there is no stack yet
};

struct walk {
    const struct snapshot *snapshot;
    bool last_chance; // never answer WALK_PENDING

    enum walk_outcome outcome;
    const struct stack *stack;
    uint64_t stack_end; // of a walk that reached its root: nothing at or above this address was needed. Else 0
};

struct unwinder;

// Borrows all three. Cheap, since most processes on a host are never sampled.
struct unwinder *unwinder__new(struct unwind_shared *shared, const struct target_view *target,
                               struct process_sink *emitter);
void unwinder__free(struct unwinder *unwinder);

// Gets ready ahead of samples: if the target is a JVM, loads libjvm and reads its tables. Returns false while that
// is under way, as during the JVM's start-up; call it again then, and whenever the target has mapped more.
bool unwinder__prepare(struct unwinder *unwinder);

// Walks a batch, oldest first. If all its pcs are known, that costs one read of the target at the most.
void unwinder__walk(struct unwinder *unwinder, struct walk *walks, size_t count);

// What BPF should copy with each snapshot, or NULL if nothing, or not yet. Once given, it does not change.
const struct jvm_offsets *unwinder__jvm_offsets(const struct unwinder *unwinder);
// When a sample last showed code of the JVM's that only its memory could name. 0 if none has.
uint64_t unwinder__new_code_ns(const struct unwinder *unwinder);
// True while the JVM has lately been unloading classes or code, so that its samples should not wait.
bool unwinder__needs_fast_poll(const struct unwinder *unwinder);
// Now and then forgets what no sample has used since it last did. Call it between chunks.
void unwinder__trim(struct unwinder *unwinder, bool memory_is_short);
