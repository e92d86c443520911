// The kinds of event, and one table of their properties. The JFR writer and reader, the reports, the summary, the
// metrics, uploads and dumps all ask this table how to treat an event. The enum's values are never stored, and their
// order means nothing but the order in which lists of kinds are printed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum event_kind {
    EVENT_CPU,        // count: samples; weight: nanoseconds of CPU for all of them
    EVENT_WALL,       // count: samples of a thread that did not move; weight: nanoseconds for all of them
    EVENT_OFF_CPU,    // weight: nanoseconds that the wait stands for
    EVENT_PERF,       // weight: occurrences; name: the perf event
    EVENT_ALLOCATION, // weight: bytes
    EVENT_LIVE,       // one object of a heap snapshot; weight: bytes; the thread and the stack are its allocation's
    EVENT_LIVE_SITE,  // weight: bytes that an allocation site retains after a GC
    EVENT_MONITOR,    // weight: duration
    EVENT_PARK,       // weight: duration
    EVENT_MUTEX,      // weight: duration
    EVENT_LOCK_HOLD,  // the thread held a lock that others waited for; weight: nanoseconds that the hold stands for
    EVENT_SAFEPOINT,  // count: stops, more than one if they were seen only together; weight: duration

    // Native memory, from malloc or mmap. The weight is bytes, and the thread and the stack are the allocation's.
    EVENT_MALLOC,
    EVENT_NATIVE_BLOCK, // a sample that is not freed yet
    EVENT_FREE,         // has no weight in other tools' recordings

    EVENT_PINNED,     // a virtual thread blocked its carrier; weight: nanoseconds that the wait stands for
    EVENT_COLLECTION, // one GC pause
    EVENT_MEMORY,     // the memory use of a process
    EVENT_LOSS,       // count: how many since the last such event; name: the reason; see model/losses.h
    EVENT_SETTING,    // of the recording, or of one process
    EVENT_GAP,        // name: what is missing, and why; see model/gaps.h
    EVENT_KIND_COUNT,
};

enum event_class {
    EVENT_CLASS_SAMPLE = 1, // a stack and a weight; reports add these up
    EVENT_CLASS_WAIT,       // a sample with a duration of its own; reports add a table of percentiles
    EVENT_CLASS_SNAPSHOT,   // what is alive at one moment; a later snapshot replaces an earlier one
    EVENT_CLASS_INTERVAL,   // a stretch of time that concerns a whole process, without a stack
    EVENT_CLASS_RELEASE,    // ends the life of an earlier sample, and is not shown by itself
    EVENT_CLASS_GAUGE,      // a reading, without a stack
    EVENT_CLASS_META,       // describes the recording itself, and is never dropped
};

// What a flame graph of the kind measures: the events' counts for VALUE_SAMPLES, and their weights otherwise.
enum value_unit { VALUE_SAMPLES, VALUE_BYTES, VALUE_NANOSECONDS, VALUE_OCCURRENCES };

enum event_kind_flag {
    // What the event holds.
    KIND_NAMED_BY_EVENT = 1 << 0, // each value of event.name is a series of its own
    KIND_HAS_CLASS = 1 << 1,      // event.type is the class of an object or a lock
    KIND_LOCK = 1 << 2,           // event.lock is set. The agent writes a wait when it ends, however late that is.
    KIND_SCHEDULER = 1 << 3,      // event.wait is set. Short waits are sampled, and long ones are written in parts.
    KIND_LIVE_OBJECT = 1 << 4,    // event.live is set
    KIND_NATIVE = 1 << 14,        // event.native is set
    // How it lies in time.
    KIND_SPREAD = 1 << 5,          // its value accrues evenly over its duration, so a time range takes a share
    KIND_LASTS_FOR_CHUNK = 1 << 6, // it is written once in each chunk, and holds until the chunk ends
    // What it says of its thread.
    KIND_ON_CPU = 1 << 7,        // the thread was running; the text report divides it into Java, native and kernel
    KIND_BLOCKED = 1 << 8,       // the thread may have been blocked, so its innermost frames are the scheduler's
    KIND_MAY_BE_IDLE = 1 << 9,   // the thread may have been waiting for work, although the event has no state
    KIND_SHOWS_HOLDER = 1 << 10, // the stack is evidence of what the holder of a lock was doing
    KIND_BY_CALL_SITE = 1 << 11, // the text report ranks call sites, since the innermost frame is always the same
    // Where it comes from and goes.
    KIND_BY_ANNOTATION = 1 << 12, // a pod's annotation can ask for it, whatever the daemon's options are
    KIND_PYROSCOPE = 1 << 13,     // it is uploaded to Pyroscope: as pprof if it is of bytes, and otherwise as JFR
};

struct event_kind_info {
    enum event_class class;
    // The kind's name in -e, in metrics and in gaps. NULL for a kind without stacks, and for one that is reported as
    // part of the kind `report_as`.
    const char *name;
    enum event_kind report_as;
    const char *title; // of its section in a report
    unsigned rank;     // sections are sorted by this, then by name
    enum value_unit unit;
    const char *pprof_type;    // the sample type of its weight, where Go's profiles have one; otherwise `name` serves
    const char *noun;          // for one event in the summary; the plural adds an s. NULL leaves the kind out.
    const char *tag;           // for a wait, starts the frame that gives its reason
    const char *second_series; // what -e calls the events of this kind that a report keeps apart from the rest
    unsigned flags;
};

extern const struct event_kind_info event_kinds[EVENT_KIND_COUNT];

// Whether the kind has any of `flags`.
static inline bool event_kind_has(enum event_kind kind, unsigned flags)
{
    return event_kinds[kind].flags & flags;
}

// Whether its events can be added up: samples and waits, but not snapshots.
static inline bool event_kind_is_additive(enum event_kind kind)
{
    return event_kinds[kind].class == EVENT_CLASS_SAMPLE || event_kinds[kind].class == EVENT_CLASS_WAIT;
}

static inline bool event_kind_has_stacks(enum event_kind kind)
{
    return event_kind_is_additive(kind) || event_kinds[kind].class == EVENT_CLASS_SNAPSHOT;
}

// The kind under whose name `kind` is reported. For most kinds that is the kind itself.
static inline enum event_kind event_kind_reported_as(enum event_kind kind)
{
    return event_kinds[kind].name || !event_kind_has_stacks(kind) ? kind : event_kinds[kind].report_as;
}

// The name that selects the kind in -e. NULL if the kind has none, or if each of its events has its own.
const char *event_kind_name(enum event_kind kind);
// The reverse, in any letter case. Returns false if no kind has that name.
bool event_kind_by_name(const char *name, enum event_kind *kind);
// Adds up the `counts` of all kinds that are reported as `kind` and that the summary lists.
uint64_t event_kind_total(enum event_kind kind, const uint64_t counts[EVENT_KIND_COUNT]);

typedef uint64_t kind_set;
_Static_assert(EVENT_KIND_COUNT <= 64, "a kind_set has a bit for each kind");

static inline kind_set kind_bit(enum event_kind kind)
{
    return (kind_set)1 << kind;
}
