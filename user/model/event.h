// The event: one sample, wait, measurement or note, with pointers into a dictionary. Sources emit events, the JFR
// writer stores them, and the JFR reader returns them. A function that is passed an event only borrows it.
#pragma once

#include "model/context.h"
#include "model/event_kinds.h"
#include "model/memory_parts.h"

enum thread_state {
    THREAD_RUNNING,
    THREAD_SLEEPING,
    THREAD_DISK_WAIT,
    THREAD_PREEMPTED,
    THREAD_THROTTLED, // by its cgroup's CPU limit
    THREAD_STOPPED,   // by a safepoint of its JVM
    // Of virtual threads that are not mounted. Those in Thread.sleep are THREAD_SLEEPING.
    THREAD_PARKED,
    THREAD_SOCKET,
    THREAD_MONITOR,
    THREAD_NO_CARRIER, // runnable
    THREAD_STATE_COUNT,
};

// One object on the path from a live object to a GC root.
struct reference {
    uint64_t object_id;
    const struct type *type;
    // How the next object on the path refers to this one: by a field, or else, if `array_length` is not 0, as an array
    // element.
    const struct symbol *field;
    uint32_t array_index, array_length;
    uint32_t skipped; // steps left out between this one and the next
};

struct root_path {
    const struct reference *steps; // the live object first
    size_t length;
    const struct symbol *root_system, *root_type, *root_description;
};

// The event's duration is the whole stop. Its thread and stack are those of the thread that arrived last, if known.
struct safepoint_details {
    uint64_t id;
    uint64_t reach_ns;                      // the first part of the duration, until the last thread had stopped
    uint64_t earlier_ns;                    // how long the safepoint had lasted before this event, if that is known
    const struct symbol *operation, *cause; // HotSpot's names of the VM operation and of a GC's cause; or NULL
    uint32_t threads;                       // how many Java threads there were; 0 if unknown
    bool continued, unfinished;             // the safepoint began before this event, or went on after it
};

#define COLLECTION_NUMBER_UNKNOWN (1ULL << 63) // which JFR's readers show as N/A
#define WAITING_UNKNOWN (1ULL << 63)

struct event {
    enum event_kind kind;
    uint64_t time_ns; // the start: on base/clock.h's clock while recording, and since 1970 when read from a file
    uint64_t duration_ns;
    const struct process *process; // NULL for what concerns the whole recording
    const struct thread *thread;
    const struct stack *stack;
    uint64_t count; // 1 unless the kind says otherwise
    uint64_t weight;
    const struct type *type;   // of the object, monitor or blocker
    const struct symbol *name; // of the perf event, loss or setting
    enum thread_state state;   // EVENT_WALL, EVENT_OFF_CPU
    struct event_context context;

    union {
        struct {
            uint64_t object_id; // stays the same from chunk to chunk; not an address
            uint64_t allocated_ns, size, heap_used;
            uint32_t collections;         // the number of GCs that the object has survived
            int32_t array_length;         // -1 if it is no array, or unknown
            bool last;                    // this is the final snapshot of the file or upload
            const struct root_path *path; // or NULL
        } live;
        struct {
            uint64_t samples; // tracked objects behind `weight`
            uint64_t objects; // the estimated number of objects that the tracked ones stand for
            // Tracked objects that were found dead since the site's last event, and their lifetimes added up.
            uint64_t dead_samples, dead_lifetime_ns;
            bool whole_heap; // the GC covered the whole heap, so `weight` includes no old garbage
        } site;
        struct {
            uint64_t id;           // pairs a free with its allocation; an address only in other tools' recordings
            uint64_t size;         // that the program asked for
            uint64_t allocated_ns; // unset in an EVENT_MALLOC that was read
            bool is_update;        // EVENT_NATIVE_BLOCK: it is of no snapshot, but says that a mapping has shrunk
            bool last;             // EVENT_NATIVE_BLOCK: this is the final snapshot; not stored
        } native;
        struct {
            const struct thread *holder; // one of the threads that held the lock during the wait, or NULL
            uint64_t id;                 // the same for the waits and holds of one lock in one process
            uint64_t timeout_ns;         // EVENT_PARK; 0 for none
            bool has_holds;              // the recording has EVENT_LOCK_HOLDs for the time of this wait
            bool unfinished;             // the wait went on past this event's end
            bool deadlocked; // at that end, `holder` had the lock and was waiting, in a cycle, for this thread
            bool is_sampled; // `weight` is an estimate of the time in waits whose lengths are unknown
            bool is_exact;   // EVENT_LOCK_HOLD: the thread had the lock throughout, and not just at one end
        } lock;
        struct {
            uint64_t queue_ns;          // the part of the duration that the thread spent in the run queue
            const struct symbol *call;  // the system call, or NULL
            const struct symbol *file;  // its file or socket, or NULL
            const struct thread *waker; // or NULL
            bool unfinished;            // the wait went on past this event's end
        } wait;
        struct {
            uint64_t number; // as in the JVM's log, or COLLECTION_NUMBER_UNKNOWN
        } collection;
        struct safepoint_details safepoint;
        struct {
            const struct thread *carrier;   // or NULL
            const struct symbol *operation; // what the thread was blocked in, or NULL
            const struct symbol *reason;    // which frame kept it from unmounting, or NULL
            uint64_t waiting;               // the most virtual threads seen waiting for a carrier meanwhile
        } pinned;
        struct {
            uint64_t rss, heap_used, heap_committed, cgroup_used, cgroup_limit; // bytes; 0 if unknown
            uint64_t parts[PART_COUNT]; // of `rss`; all 0 if it was not divided this time
        } memory;
        struct {
            const struct symbol *code; // see model/losses.h; NULL in other tools' recordings and in format 1
        } loss;
        struct {
            const struct symbol *value;
        } setting;
        struct {
            const struct symbol *affects; // kinds of event, as in "cpu, wall"; empty for all
        } gap;
    };
};

static inline uint64_t event__end_ns(const struct event *event)
{
    return event->time_ns + event->duration_ns < event->time_ns ? UINT64_MAX : event->time_ns + event->duration_ns;
}

// Whether the event's value accrued evenly over its duration, as the time of a wait does.
static inline bool event__is_spread(const struct event *event)
{
    return event->duration_ns && event_kind_has(event->kind, KIND_SPREAD);
}

// Whether the event is written once in a chunk, and holds for the rest of that chunk.
static inline bool event__lasts_for_chunk(const struct event *event)
{
    return event_kind_has(event->kind, KIND_LASTS_FOR_CHUNK);
}

// Clips a spread event to a time range, and scales its value to match. Other events are left as they are. Returns false
// if no part of the event lies in the range.
bool event__clip(struct event *event, uint64_t from_ns, uint64_t to_ns);

// Settings that readers rely on. The values are decimal nanoseconds.
#define SETTING_CPU_INTERVAL "cpu interval"
#define SETTING_WALL_INTERVAL "wall interval"
// The kinds of event that were asked for, as in "cpu, lock, page-faults".
#define SETTING_EVENTS "events"
// Set for a process after a search for GC roots: why a live object may have no path to one.
#define SETTING_NO_PATH "objects without a path"
// "true" if the last chunk will be marked as such. A daemon's repository has no last chunk.
#define SETTING_HAS_END "has an end"
// "true" in a recording that has only some threads, labels or traces of its processes.
#define SETTING_IS_PART "is a part"

static inline struct event setting_of_part(struct dictionary *dict, uint64_t time_ns)
{
    return (struct event){ .kind = EVENT_SETTING,
                           .time_ns = time_ns,
                           .count = 1,
                           .name = dictionary__text(dict, SETTING_IS_PART),
                           .setting.value = dictionary__text(dict, "true") };
}

// A callback that receives events.
struct event_sink {
    void (*take)(void *context, const struct event *event);
    void *context;
};
