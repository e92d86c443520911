// The report: the events of one or more recordings, filtered and aggregated into a series for each kind, ready for any
// of the writers in report/formats.h.
#pragma once

#include "report/deadlocks.h"
#include "report/event_log.h"
#include "report/filter.h"
#include "report/grouping.h"
#include "report/holders.h"
#include "report/idleness.h"
#include "report/leaks.h"
#include "report/long_waits.h"
#include "report/memory_use.h"
#include "report/native_leaks.h"
#include "report/omissions.h"
#include "report/otlp_samples.h"
#include "report/requests.h"
#include "report/safepoints.h"
#include "report/series.h"
#include "report/shown_threads.h"
#include "report/stops.h"

struct jfr_chunk;

enum report_format { FORMAT_TEXT, FORMAT_HTML, FORMAT_COLLAPSED, FORMAT_PPROF, FORMAT_OTLP, FORMAT_COUNT };

// What a format shows, and so what a report must gather for it.
enum report_format_flag {
    FORMAT_TABLES = 1 << 0,     // threads, processes, waits and lock holders
    FORMAT_TIMELINE = 1 << 1,   // when each event happened
    FORMAT_THREADS = 1 << 2,    // the thread of each stack, even without --threads
    FORMAT_ONE_SERIES = 1 << 3, // one kind of event, and no room for losses and gaps
    FORMAT_BINARY = 1 << 4,
    FORMAT_LABELS = 1 << 5,        // the labels of each stack
    FORMAT_ADDRESSES = 1 << 6,     // the address of each native function
    FORMAT_OTLP_SAMPLES = 1 << 15, // the process and span of each stack; no room for losses and gaps
};

extern const unsigned report_format_flags[FORMAT_COUNT];

struct report_options {
    enum report_format format;
    const char *kind; // or NULL
    bool threads, lines, annotate, idle;
    bool signatures;
    enum grouping by;
    bool tree;
    const char *callers; // the method whose callers to show, or NULL
    double min_share;    // of the rows of those trees, in percent
    bool compare;        // two sets of recordings, before and after
    size_t top;          // rows of a table; 0 for the usual
    struct filter filter;
};

// The inputs of a report, or of one side of a comparison.
struct report_side {
    ARRAY(char *) names;
    size_t paths;              // how many of the names are those of files
    uint64_t start_ns, end_ns; // since 1970; 0 for collapsed text, which has no times
    uint64_t recorded_ns;      // without the gaps between recordings
    struct omissions omissions;
    bool has_text;                // collapsed text is among its inputs
    const struct symbol *program; // of its first event that names one
    bool has_more_programs;
};

struct report {
    struct report_options *options;
    struct dictionary *dict;
    bool owns_dict;
    struct frame_names naming; // as the options ask
    struct report_side sides[2];
    int side;
    struct buffer alignment_note; // what a comparison has left out or added up, or empty

    ARRAY(struct series *) series;
    struct leaks leaks;
    struct deadlocks deadlocks;
    struct native_leaks native;
    struct map processes; // process -> the number of its events
    struct {
        uint64_t count, total_ns, longest_ns;
    } pauses;
    struct safepoint_totals safepoints;
    struct stops stops;
    struct thread_times thread_times;
    struct idleness idleness;
    uint64_t peak_rss, peak_heap;
    struct memory_use memory;
    struct requests requests;
    struct otlp_samples otlp;
    struct event_log *log; // NULL unless the format has a timeline, and in a comparison

    // While reading.
    struct frame_names plain_naming;
    struct holders holders;
    struct long_waits long_waits;
    struct period period;   // the time range that the filter selects
    uint64_t last_event_ns; // see period__last_event_ns
    struct map series_by_name[EVENT_KIND_COUNT], details[EVENT_KIND_COUNT];
    struct series *unnamed_series[EVENT_KIND_COUNT]; // saves most events the look-up by name
    struct map idle_stacks;
    struct shown_threads shown_threads;
    const struct stack *no_stack;
    uint64_t origin_ns, chunks, filtered_out;
    bool is_filtered, has_trace_ids, has_wanted_id;
};

static inline bool report__has(const struct report *report, enum report_format_flag flag)
{
    return report_format_flags[report->options->format] & flag;
}

// The leak suspects that go with a series, or NULL.
static inline const struct leaks *report__leaks(const struct report *report, const struct series *series)
{
    return series->kind == EVENT_LIVE           ? &report->leaks
           : series->kind == EVENT_NATIVE_BLOCK ? &report->native.leaks
                                                : NULL;
}

// `options` is borrowed.
struct report *report__new(struct report_options *options);
// The same with a borrowed dictionary, which is never swept, for events that have been read already.
struct report *report__new_in(struct report_options *options, struct dictionary *dict);
void report__free(struct report *report);

// Adds a JFR recording or collapsed text, gzipped or not. `fd` is borrowed.
int report__read(struct report *report, int fd, const char *name, struct error *error);
// "-" is standard input.
int report__read_path(struct report *report, const char *path, struct error *error);
// Call it after the last input, and in a comparison also after the last of those before.
void report__end_side(struct report *report);

// The series that -e names, or else CPU, or else the first. The error says what there is.
int report__choose(const struct report *report, const struct series **result, struct error *error);
// "cpu, alloc, live", leaving out one. The caller frees it.
char *report__kinds(const struct report *report, const struct series *except);

// For the readers of inputs. report__take is an event_sink that filters the events of a recording. report__add adds a
// sample without filtering it.
void report__take(void *context, const struct event *event);
void report__add(struct report *report, const struct event *event);
// The same for a line of collapsed text, whose count stands for the event's own count and weight.
void report__add_count(struct report *report, const struct event *event, long double count);
// Call it before a chunk's events.
void report__begin_chunk(struct report *report, const struct jfr_chunk *chunk);
// For what an input itself lacks, such as its end.
PRINTF_LIKE(2) void report__add_gap(struct report *report, const char *format, ...);
