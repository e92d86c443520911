// One process's way into a recording. Every source that has something to say of the process shares its feed,
// and so agrees on its threads.
#pragma once

#include "model/gaps.h"
#include "model/losses.h"

struct process_sink;

// With `name_process`, every stack gets an outermost frame that names the process.
struct process_sink *process_sink__new(struct dictionary *dict, const struct process_info *info, bool name_process,
                                       struct event_sink output);
void process_sink__free(struct process_sink *sink);
// For when the process gets a better name, or its pod becomes known. Later events carry the new facts.
void process_sink__describe(struct process_sink *sink, const struct process_info *info);

struct dictionary *process_sink__dictionary(const struct process_sink *sink);
const struct process *process_sink__process(const struct process_sink *sink);

// The thread that has `tid` now; held by the feed until it is renamed or ends. `os_name` may be NULL for "unchanged".
const struct thread *process_sink__thread(struct process_sink *sink, uint32_t tid, const char *os_name);
const struct thread *process_sink__java_thread(struct process_sink *sink, uint32_t tid, const struct symbol *name,
                                               uint64_t java_id);
void process_sink__end_thread(struct process_sink *sink, uint32_t tid);

// Interns a stack of this process. `frames` has room for one more than `depth`.
const struct stack *process_sink__stack(struct process_sink *sink, const struct frame **frames, size_t depth);

// Fills in the event's process, and its count if that is 0.
void process_sink__emit(struct process_sink *sink, struct event *event);
// Does nothing if `count` is 0.
void process_sink__count_loss(struct process_sink *sink, enum loss_reason reason, uint64_t count);
// Records a fact about the process, now and in every later chunk.
void process_sink__set(struct process_sink *sink, const char *name, const char *value);
// Warns of a gap, and records it now and in every later chunk until it is closed. It replaces an open gap of the same
// `topic`, a literal. `affects` is a list such as AFFECTS_BPF_EVENTS. The text says what is missing, why, and the
// remedy.
PRINTF_LIKE(4)
void process_sink__open_gap(struct process_sink *sink, const char *topic, const char *affects, const char *format, ...);
void process_sink__close_gap(struct process_sink *sink, const char *topic);
// Repeats the open gaps too.
void process_sink__repeat_settings(struct process_sink *sink, uint64_t time_ns);
