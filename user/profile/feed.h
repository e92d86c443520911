// One process's way into a recording. Every source that has something to say of the process shares its feed,
// and so agrees on its threads.
#pragma once

#include "profile/gaps.h"

struct feed;

// With `name_process`, every stack gets an outermost frame that names the process.
struct feed *feed__new(struct profile *profile, const struct process_facts *facts, bool name_process,
                       struct event_sink sink);
void feed__free(struct feed *feed);
// For when the process gets a better name, or its pod becomes known. Later events carry the new facts.
void feed__describe(struct feed *feed, const struct process_facts *facts);

struct profile *feed__profile(const struct feed *feed);
const struct process *feed__process(const struct feed *feed);

// The thread that has `tid` now; held by the feed until it is renamed or ends. `os_name` may be NULL for "unchanged".
const struct thread *feed__thread(struct feed *feed, uint32_t tid, const char *os_name);
const struct thread *feed__java_thread(struct feed *feed, uint32_t tid, const struct symbol *name, uint64_t java_id);
void feed__end_thread(struct feed *feed, uint32_t tid);

// Interns a stack of this process. `frames` has room for one more than `depth`.
const struct stack *feed__stack(struct feed *feed, const struct frame **frames, size_t depth);

// Fills in the event's process, and its count if that is 0.
void feed__emit(struct feed *feed, struct event *event);
// `reason` reads well after a number: "allocation samples dropped: the agent's ring was full".
void feed__lose(struct feed *feed, const char *reason, uint64_t count);
// Records a fact about the process, now and in every later chunk.
void feed__set(struct feed *feed, const char *name, const char *value);
// Warns of a gap, and records it now and in every later chunk until it is closed. It replaces an open gap of the same
// `topic`, a literal. `affects` is a list such as AFFECTS_BPF_EVENTS. The text says what is missing, why, and the
// remedy.
PRINTF_LIKE(4) void feed__open_gap(struct feed *feed, const char *topic, const char *affects, const char *format, ...);
void feed__close_gap(struct feed *feed, const char *topic);
// Repeats the open gaps too.
void feed__repeat_settings(struct feed *feed, uint64_t time_ns);
