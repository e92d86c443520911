// Gaps: data that a recording lacks and that cannot be counted, such as all allocations of a JVM that refused the
// agent. Data that can be counted is a loss; see model/losses.h. While a gap is open, every chunk repeats it, so that
// any excerpt of the recording still reports it.
#pragma once

#include <stdarg.h>

#include "base/array.h"
#include "model/event.h"

// Lists of the kinds of event that a gap affects, as -e names them. "perf" stands for every perf event.
#define AFFECTS_ALL ""
#define AFFECTS_SAMPLES "cpu, wall, perf, safepoint"
#define AFFECTS_BPF_EVENTS "cpu, wall, offcpu, perf"
#define AFFECTS_HEAP_EVENTS "alloc, live"
#define AFFECTS_AGENT_EVENTS "alloc, live, lock"

struct open_gap {
    const char *topic;
    const struct symbol *affects, *description; // referenced
};

// The open gaps of a process or a recording. A zeroed list is empty.
typedef ARRAY(struct open_gap) gap_list;

// Opens a gap, in place of any with the same `topic`, and sets `event` to its EVENT_GAP. `topic` must outlive the list.
// Returns false, and leaves `event` alone, if that gap is already open with the same text.
__attribute__((format(printf, 5, 0))) bool gap_list__open(gap_list *gaps, struct dictionary *dict, const char *topic,
                                                          const char *affects, const char *format, va_list arguments,
                                                          struct event *event);
void gap_list__close(gap_list *gaps, const char *topic);
void gap_list__free(gap_list *gaps);

struct event open_gap__event(const struct open_gap *gap, uint64_t time_ns);

#define GAP_HIDDEN_INLINING                                                                                           \
    "inlined methods are hidden, so their time can show in a caller or a neighbour; to see them, start the JVM with " \
    "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints"

bool setting_hides_inlining(const struct event *event);
// Some settings imply a gap. For such a setting, this sets `gap` to an EVENT_GAP and returns true.
bool gap_from_setting(struct dictionary *dict, const struct event *setting, struct event *gap);
// Whether a list such as "cpu, wall" has `name`.
bool kind_list_has(const char *list, const char *name);
