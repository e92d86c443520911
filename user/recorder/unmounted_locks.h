// Turns the samples of unmounted virtual threads (unmounted_source.c) into lock events. A sample shows that a thread
// was waiting, but not for how long, so these events have a weight and are marked as sampled.
#pragma once

#include "hotspot/lock_waiters.h"
#include "recorder/source.h"

// A copy of what a thread waits for, which outlasts the transaction that read it.
struct sampled_lock {
    enum lock_kind kind;
    uint64_t address;
    const struct type *type;
    struct sampled_thread holder; // its id is 0 if there is none, or it is unknown
    bool has_virtual_holder;
    uint32_t holder_inner_tid; // of the holder or its carrier; 0 if it is not mounted
};

// Within a transaction. `holder` is a java.lang.Thread, or 0.
void sampled_lock__read(struct sampled_lock *copy, struct jvm *jvm, const struct awaited_lock *lock, uint64_t holder);
// An event with the lock's kind, class, id and holder. A virtual holder has its carrier only `with_carrier`.
struct event sampled_lock__event(const struct sampled_lock *lock, struct process_state *process, bool with_carrier);

// Samples with the same thread, stack, class, holder and span are added up until the next flush.
struct lock_samples {
    struct map pending;
};

void lock_samples__add(struct lock_samples *samples, const struct event *event);
// Emits the samples, unless `sink` is NULL, and frees them.
void lock_samples__flush(struct lock_samples *samples, struct process_sink *sink);

// Takes and drops a reference to the interned objects of a lock event.
void lock_event__ref(const struct event *event);
void lock_event__unref(const struct event *event);
