// Finds leak suspects. Groups the live objects of heap snapshots by allocation site, and keeps for each site what it
// retains at the final snapshot and its history. report/trend.h judges from that history whether the site grows.
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "base/map.h"
#include "model/event.h"

// With less than this, no site is called growing or steady.
#define LEAKS_MIN_SNAPSHOTS 3
#define LEAKS_MIN_SPAN (5 * SECOND)
// With less than this, no site that grows in a JVM's warm-up is called growing.
#define LEAKS_WARM_UP (300 * SECOND)

// TREND_UNKNOWN is growth that garbage in the old generation could explain.
enum trend { TREND_GROWING, TREND_UNKNOWN, TREND_UNSURE, TREND_TOO_SHORT, TREND_STEADY };

struct retained {
    uint64_t time_ns, bytes, samples;
};

// An allocation site: the objects of one class that come from one chain of the application's own calls. The JDK's
// frames are ignored, since they change when code is compiled: an intrinsic has no frame, and method handles and
// reflection get new ones.
struct leak_site {
    struct heap *heap;
    const struct stack *calls;
    const struct stack *stack; // of the site's stacks, the one that has retained most
    uint64_t stack_bytes;
    const struct type *type;
    ARRAY(struct retained) history; // each point holds until the next
    uint64_t min_gap_ns;            // between two points; widens to bound their number
    struct retained after_whole;    // at the latest snapshot after a GC of the whole heap
    uint64_t dead_samples, dead_lifetime_ns;

    // At the final snapshot.
    uint64_t bytes, samples, oldest_ns;
    double variance;      // of `bytes`; only for native memory
    uint64_t early_bytes; // of the objects that were allocated before the middle of the heap's history
    uint32_t collections;
    // The path to a GC root as text, or NULL. It is that of an old object, from the latest snapshot that had a path.
    const struct symbol *path;
    uint64_t path_snapshot_ns, path_age_ns;

    bool grows_in_warm_up; // see pools.h
    enum trend trend;
    double bytes_per_second;
};

// The heap of one process, with the live objects of its latest snapshot.
struct heap {
    const struct process *process;
    ARRAY(struct survivor) survivors;
    uint64_t snapshot_ns, snapshot_chunk;
    uint64_t first_ns, last_ns, snapshots;                // of the sites' histories
    bool has_site_events, has_collections, was_collected; // was_collected: since the latest snapshot
    bool is_native;                                       // see native_leaks.h
    uint64_t whole_ns;            // the time of the latest snapshot after a GC of the whole heap, or 0
    const struct symbol *no_path; // why a search for roots gave an object no path; NULL if none ran
    struct map sites;
};

struct survivor {
    struct leak_site *site;
    const struct stack *stack;
    const struct thread *thread;
    struct event_context context;
    uint64_t bytes, age_ns;
    uint32_t collections;
};

struct leaks {
    struct dictionary *dict;
    ARRAY(struct heap *) heaps;
    struct map by_process, site_stacks, site_calls;
    ARRAY(struct leak_site *) sites;
};

struct heap *leaks__heap(struct leaks *leaks, const struct process *process);
// The site of memory that has no class. It is shown by the stack that was given with the greatest `weight`.
struct leak_site *leaks__site(struct leaks *leaks, const struct process *process, const struct stack *stack,
                              uint64_t weight);
// Takes an EVENT_LIVE or an EVENT_LIVE_SITE. `stack` is the event's, or a placeholder if it has none.
void leaks__add(struct leaks *leaks, const struct event *event, const struct stack *stack, uint64_t chunk);
// Takes a live object that the filters leave out. It still shows that a snapshot was taken.
void leaks__pass_over(struct leaks *leaks, const struct event *object, uint64_t chunk);
void leaks__add_collection(struct leaks *leaks, const struct process *process);
void leaks__add_setting(struct leaks *leaks, const struct event *setting);
// Call it once, at the end. Judges each site, and sorts `sites`: first what grows fastest, then what retains most. A
// site's history covers all its objects, so no trend is judged unless `of_whole_sites`.
void leaks__judge(struct leaks *leaks, bool of_whole_sites);
void leaks__free(struct leaks *leaks);

// Where a site's calls diverge from those of the most similar site ranked before it, if the two have the same class and
// call site.
struct site_difference {
    size_t other;                     // its index
    const struct frame *here, *there; // NULL where the calls have ended
};

bool leaks__find_difference(const struct leaks *leaks, size_t index, struct site_difference *difference);
// Whether the last snapshot may include garbage in the old generation.
bool heap__may_have_garbage(const struct heap *heap);

const char *trend_name(enum trend trend);
