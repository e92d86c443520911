// A source produces one process's events of some kinds: the BPF sampler, the JVMTI agent, the memory gauges. The
// recorder opens every source of its list for every process, and calls them in that order on the thread that owns the
// dictionary.
#pragma once

#include "base/map.h"
#include "host/program.h"
#include "recorder/carrier_queue.h"
#include "recorder/session.h"
#include "recorder/stop_times.h"

// What a process is known by and how it is recorded. A fork or an exec passes it on.
struct process_config {
    struct program_name name;
    struct container_info container_info;
    struct agent_request agent;
    uint64_t start_ns;           // when weft first knew of the process
    bool follow;                 // its children are recorded too
    bool name_in_stacks;         // its stacks get an outermost frame that names it
    bool asked_for;              // the user named this very process
    bool before_command;         // it is weft's own child, and has not yet run the user's command
    bool is_forked_without_exec; // and it has started no thread since, so its libjvm is only a copy of its parent's
    bool needs_entry;            // BPF samples it only if it has an entry in the map of targets
};

// What the sources of one process share. The profiled_process owns it and keeps it up to date.
struct process_state {
    struct session *session;
    struct target *target;
    struct process_sink *emitter;
    struct process_config config;
    bool is_jvm;
    bool is_preparing; // the sampler has yet to find out whether it can read the JVM
    uint64_t threads_begun;
    struct carrier_queue carrier_queue;
    // The platform threads that are in a deadlock with an unmounted virtual thread: tid -> the holder of their lock.
    // unmounted_deadlocks.c owns it, and the lock tracker reads it.
    struct map deadlock_holders;
    uint64_t ended_ns; // when it exited, ran another program or ceased to be wanted; 0 until then

    // How BPF's records name this program, which is known from its first sample on.
    bool is_identified;
    uint64_t kernel_start_ns;
    uint32_t exec_count;

    struct unwinder *unwinder;    // the sampler's; NULL without BPF
    struct unwinder *reader;      // see process_state__reader
    struct agent_client *agent;   // the agent source's connection, which other sources may borrow; or NULL
    struct cgroup_memory *cgroup; // see process_state__cgroup
    bool has_sought_cgroup;
    struct thread_names *thread_names; // the sampler's; NULL without BPF
    struct span_source *spans;         // NULL without BPF, and with --no-spans
    struct stop_times stop_times;      // the safepoint source keeps them
    struct tlab_config tlabs;          // the TLAB source's, which the sampler passes on to BPF
    // The native source's: its table while it has a session, and the allocator's own figures as last heard, or 0.
    struct native_blocks *native_blocks;
    uint64_t malloc_used_bytes, malloc_free_bytes;
    bool tracks_malloc; // the table follows malloc, and not just mappings
};

// The process's memory cgroup, opened on first use. Borrowed. NULL if the process has ended, or has no such cgroup.
struct cgroup_memory *process_state__cgroup(struct process_state *process);

// The process's JVM (hotspot/jvm.h), or NULL: see unwinder__jvm. Ask again in each call of a source.
static inline struct jvm *process_state__jvm(const struct process_state *process)
{
    return process->unwinder ? unwinder__jvm(process->unwinder) : NULL;
}

// The unwinder that reads the JVM: the sampler's or, without BPF or with --java-stacks=agent, one that is made and
// prepared here. Borrowed for the process's life. NULL if there is none, as for a process that is no JVM.
struct unwinder *process_state__reader(struct process_state *process);

// How soon a source wants its next poll.
enum poll_urgency {
    POLL_IDLE, // not until something happens to the process
    POLL_NORMAL,
    POLL_FAST,
};

// Whether samples that wait for a file to load are unwound again in this poll.
enum retry {
    RETRY_IF_DUE,
    RETRY_NOW,  // a file has just been loaded
    RETRY_LAST, // the recording is ending, so unwind them with what there is
};

// All but `open` may be NULL.
struct source_ops {
    // Returns the source's state for one process, or NULL if the recording has no use for the source.
    void *(*open)(struct process_state *process);
    void (*free)(void *source);
    // A record from BPF, borrowed until the next poll. `waker` is the thread that ended a wait, or NULL.
    void (*take)(void *source, const struct record *record, const struct thread *waker);
    // Does the work that is due. It is called at least once after the process has ended.
    enum poll_urgency (*poll)(void *source, enum retry retry, uint64_t now_ns);
    // Whether the start or the end of the recording should wait for it.
    bool (*is_busy)(const void *source);
    // Emits what it has held back. Called about once a second while the process lives, before the output is flushed.
    void (*flush)(void *source, uint64_t now_ns, bool end_of_chunk);
    // Called after a new chunk has begun, which is when caches may let go of interned names.
    void (*begin_chunk)(void *source);
};

extern const struct source_ops sampler_source, agent_source, memory_source, safepoint_source, native_source,
    unmounted_source, span_source, tlab_source, death_source;
