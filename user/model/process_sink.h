// Emits the events of one process, and keeps its thread table, settings and open gaps. All sources of a process share
// one process sink, so that they agree on the names of its threads.
#pragma once

#include "model/gaps.h"
#include "model/losses.h"

struct process_sink;

// With `name_process`, every stack gets an outermost frame that names the process.
struct process_sink *process_sink__new(struct dictionary *dict, const struct process_info *info, bool name_process,
                                       struct event_sink output);
void process_sink__free(struct process_sink *sink);
// Updates the process, when it gets a better name or its pod becomes known. Later events carry the new `info`.
void process_sink__describe(struct process_sink *sink, const struct process_info *info);

struct dictionary *process_sink__dictionary(const struct process_sink *sink);
const struct process *process_sink__process(const struct process_sink *sink);

// The thread that has `tid` now. The sink keeps a reference to it until it is renamed or ends. `os_name` may be NULL to
// leave the name unchanged.
const struct thread *process_sink__thread(struct process_sink *sink, uint32_t tid, const char *os_name);
const struct thread *process_sink__java_thread(struct process_sink *sink, uint32_t tid, const struct symbol *name,
                                               uint64_t java_id);
// NULL if the sink knows no such thread.
const struct thread *process_sink__find_thread(const struct process_sink *sink, uint32_t tid);
// Returns `thread` under this Java name. That is also its name from now on, unless it has ended.
const struct thread *process_sink__rename(struct process_sink *sink, const struct thread *thread,
                                          const struct symbol *name, uint64_t java_id);
// `carrier` is NULL for an unmounted thread. There can be millions of these, so the sink keeps none.
const struct thread *process_sink__virtual_thread(struct process_sink *sink, const struct thread *carrier,
                                                  const struct symbol *name, uint64_t java_id);
// False if the sink has more threads than a real process has. Ask before adding one that only the target vouches for.
bool process_sink__has_room(const struct process_sink *sink);
void process_sink__end_thread(struct process_sink *sink, uint32_t tid);

// Interns a stack of this process. `frames` has room for one more than `depth`.
const struct stack *process_sink__stack(struct process_sink *sink, const struct frame **frames, size_t depth);

// Fills in the event's process, and its count if that is 0.
void process_sink__emit(struct process_sink *sink, struct event *event);
// Does nothing if `count` is 0.
void process_sink__count_loss(struct process_sink *sink, enum loss_reason reason, uint64_t count);
// Records a setting of the process, now and in every later chunk.
void process_sink__set(struct process_sink *sink, const char *name, const char *value);
// Logs a warning, and records a gap now and in every later chunk until the gap is closed. It replaces an open gap of
// the same `topic`, which is a string literal. `affects` is a list such as AFFECTS_BPF_EVENTS. The text says what is
// missing, why, and what to do about it.
PRINTF_LIKE(4)
void process_sink__open_gap(struct process_sink *sink, const char *topic, const char *affects, const char *format, ...);
void process_sink__close_gap(struct process_sink *sink, const char *topic);
// Emits the settings and the open gaps again. Call it at the start of each chunk.
void process_sink__repeat_settings(struct process_sink *sink, uint64_t time_ns);
