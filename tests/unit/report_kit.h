// Builds small recordings from events that a test chooses, and turns them into reports.
#pragma once

#include "base/clock.h"
#include "jfr/writer.h"
#include "report/report.h"

#define RECORDING_START (1700000000 * SECOND)
#define SAMPLE_INTERVAL (10 * MILLISECOND) // of CPU and wall-clock samples

struct recording {
    struct dictionary *dict;
    struct jfr_writer *writer;
    const struct process *process; // of the events that are made from now on
};

struct recording recording__new(void);
const struct process *recording__process(struct recording *recording, uint32_t pid, const char *pod);
const struct thread *recording__thread(struct recording *recording, uint32_t tid, const char *name);
// An event of thread 101, "main", `time_ns` after the start. `frames` is Class.method;Class.method, outermost first.
struct event recording__event(struct recording *recording, enum event_kind kind, uint64_t time_ns, const char *frames);
// Ends the recording after 100 s, writes it to `name` in the scratch directory, and frees it.
void recording__save(struct recording *recording, const char *name);

// The report of the scratch file `name`, or its comparison with `after` if that is not NULL. Unpacks pprof, and turns
// NUL bytes into spaces. Returns "error: " and the message if the report fails. The text lasts until the next call.
// Frees the options' filter.
const char *report_of(struct report_options options, const char *name, const char *after);

void assert_contains(const char *text, const char *part);
