// The protocol between weft and the agent inside a JVM.
//
// They share one sealed memfd, the "channel", which weft finds by name under /proc/PID/fd. weft holds it with an open
// file description lock, so that a second weft is turned away and the agent can tell when the first has died. The
// channel begins with a wire_header and goes on with a ring of records, which the agent writes and weft reads.
//
// A session is one recording's use of the agent. Each starts from nothing: no method, thread or object is known.
// Times are the JVM's CLOCK_MONOTONIC, and thread ids are those of its PID namespace.
//
// An agent stays in a JVM for life, so any build of weft can meet any build of the agent. The protocol only grows:
//
// - No field moves or changes its meaning, and no enum is renumbered.
// - Anything new gets a wire_feature bit. The agent does it only if the request has the bit, and weft relies on it
//   only if the bit is granted.
// - A new record takes the next wire_type. weft skips the types that it does not know.
// - A new field of a record goes at the record's very end, after any lists and texts. weft ignores such a tail.
// - A new parameter takes a spare word of wire_request, and a new kind of loss the next of WIRE_LOSS_SLOTS. Any other
//   field goes at the end of wire_header, whose page has room. All spare bytes are zero.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Never change the name: it is how different builds find each other's agents, and take turns.
#define WIRE_NAME "weft-agent"
#define WIRE_MAGIC 0x74666577U

#define WIRE_RING_BYTES (2U << 20)
#define WIRE_MAX_RECORD_BYTES (256U << 10)
#define WIRE_MAX_COPY_BYTES (64U << 10)
#define WIRE_METHOD_SLOTS 32768U
#define WIRE_MAX_OBJECTS (1U << 22)
#define WIRE_MAX_FRAMES 16384U
#define WIRE_MAX_NAME 4096U // longer names are cut
#define WIRE_MAX_LINES 32768U
#define WIRE_MAX_LEVEL 32U
#define WIRE_MAX_PATH 64U
#define WIRE_MAX_PATHS 1024U
#define WIRE_STACK_REQUESTS 256U
#define WIRE_LOSS_SLOTS 32U
#define WIRE_BUILD_ID_BYTES 20U
#define WIRE_START_UP_SESSION 1U // the session that begins with the JVM
#define WIRE_NONE UINT32_MAX

// The bytes of the channel on which weft takes locks. The kernel drops a lock with its process, so none is left behind.
enum wire_lock {
    WIRE_LOCK_HELD,   // by the recording that uses the agent
    WIRE_LOCK_YIELDS, // by the same recording, if it gives the agent up to any that waits
    WIRE_LOCK_WANTED, // shared by the recordings that wait
};

// What Agent_OnAttach answers.
enum wire_load_result { WIRE_LOADED, WIRE_LOAD_TOO_EARLY = 70, WIRE_LOAD_NO_CHANNEL, WIRE_LOAD_NO_THREAD };

enum wire_feature {
    WIRE_ALLOCATIONS = 1 << 0,
    WIRE_LIVE = 1 << 1,
    WIRE_LIVE_GC = 1 << 2,
    WIRE_MONITORS = 1 << 3,
    WIRE_PARKS = 1 << 4,
    WIRE_JAVA_STACKS = 1 << 5,
    WIRE_WEIGHTS = 1 << 6,         // only granted: the agent places and weighs the allocation samples
    WIRE_VIRTUAL_THREADS = 1 << 7, // only granted: a wire_sample names its virtual thread
    WIRE_SPANS = 1 << 8,           // a wire_sample has its OpenTelemetry span
    WIRE_STACK_COPIES = 1 << 9,    // only granted: the agent follows the header's `copying`
};

// What this build implements.
#define WIRE_FEATURES (WIRE_SAMPLED | WIRE_MONITORS | WIRE_PARKS | WIRE_JAVA_STACKS | WIRE_SPANS | WIRE_ONLY_GRANTED)
#define WIRE_ONLY_GRANTED (WIRE_WEIGHTS | WIRE_VIRTUAL_THREADS | WIRE_STACK_COPIES)
#define WIRE_SAMPLED (WIRE_ALLOCATIONS | WIRE_LIVE | WIRE_LIVE_GC)

struct wire_request {
    uint32_t features;
    uint32_t allocation_interval;
    uint32_t live_objects;
    uint32_t max_frames;
    uint64_t lock_ns;
    uint64_t roots_ns;
    uint64_t id_bytes; // take stacks by name once the JVM keeps this much for their jmethodIDs
    uint64_t spare[16];
};

// The agent's option for starting a session with the JVM: weft's pid, and then the fields above.
#define WIRE_START_FORMAT "start=%d:%u:%u:%u:%u:%lu:%lu:%lu"
// With this option instead, the agent ends the JVM with this status, which shows that it can be loaded.
#define WIRE_TRIAL "trial"
#define WIRE_TRIAL_STATUS 87

enum wire_ending {
    WIRE_RUNNING,
    WIRE_STOPPED, // as asked
    WIRE_JVM_EXITING,
    WIRE_WEFT_LOST, // no heartbeat, or no lock
    WIRE_NO_MEMORY,
    WIRE_UNFIT_JVM, // it lacks something that every session needs
};

enum wire_loss {
    WIRE_LOST_ALLOCATIONS,
    WIRE_LOST_WAITS,
    WIRE_LOST_PAUSES,
    WIRE_LOST_THREADS,
    WIRE_LOST_PATHS,
    WIRE_LOST_TO_THE_JVM, // the JVM returned an error, or had no memory
    WIRE_LOST_STACKS,     // past the request's id_bytes, the JVM would not give one by name
    WIRE_LOSS_COUNT,
};

// How weft wants the stacks of allocation samples. The agent may always send frames instead of a copy.
enum wire_copying {
    WIRE_COPY_NONE,
    WIRE_COPY_BOTH, // a wire_stack_copy, and the sample's frames to check it against
    WIRE_COPY_ONLY,
};

struct wire_stack_request {
    uint32_t serial, tid;
};

struct wire_header {
    _Atomic uint32_t magic;                // set last
    uint8_t build_id[WIRE_BUILD_ID_BYTES]; // the GNU build id of the agent's library
    uint32_t features;                     // the wire_feature bits that this build of the agent implements

    // From weft. To start a session it fills in `request` and then sets `wanted` to a new number. To leave, it sets
    // `wanted` to 0.
    _Atomic uint32_t wanted;
    _Atomic uint32_t stop;        // the session that should take its final snapshot and end
    _Atomic uint32_t wakeups;     // a futex, bumped after any change that should not wait for the agent's next tick
    _Atomic uint32_t live_limit;  // track no more than this, though the request allows it; 0 for no such limit
    _Atomic uint32_t weft_pid;    // of the weft that holds the channel, for another weft's message
    _Atomic uint32_t agent_count; // how many agents that weft has found in the JVM
    struct wire_request request;
    _Atomic uint64_t heartbeat; // 0 until weft first connects
    _Atomic uint64_t tail;
    _Atomic uint32_t asked; // the number of stack requests so far; each is for one thread's Java stack
    struct wire_stack_request stack_requests[WIRE_STACK_REQUESTS];

    // From the agent. `session` is set when the others are ready.
    _Alignas(64) _Atomic uint32_t session;
    _Atomic uint32_t ending;
    uint32_t granted;       // the features that work
    uint32_t sampler_error; // why allocations were refused: a jvmtiError, or 0 if the JVM cannot sample them
    uint32_t stack_base_offset, stack_size_offset; // in HotSpot's JavaThread; 0 if unknown
    uint64_t start;                                // where the session's records begin
    _Atomic uint64_t heap_used, heap_committed;
    _Atomic uint64_t pause_started_ns;
    _Atomic uint32_t has_carriers;    // of virtual threads; looked for only with WIRE_PARKS
    _Atomic uint64_t unsampled_bytes; // allocated, and so far in no sample's weight, since the JVM offered none
    _Atomic uint64_t losses[WIRE_LOSS_SLOTS];
    _Alignas(64) _Atomic uint64_t head;
    _Atomic uint32_t has_unknown_library; // with WIRE_SPANS: a class of OpenTelemetry lacks a field, so no span is read

    // From weft, with WIRE_STACK_COPIES. The agent clears them when a session begins.
    _Alignas(64) _Atomic uint32_t copying; // a wire_copying
    _Atomic uint64_t decoded;              // weft has finished with the records up to here
};

// Whether the session that began with the JVM is still waiting for the weft that launched that JVM.
static inline bool wire_is_unclaimed(const struct wire_header *header)
{
    return header->heartbeat == 0 && header->wanted == WIRE_START_UP_SESSION;
}

#define WIRE_HEADER_BYTES 4096U
#define WIRE_CHANNEL_BYTES (WIRE_HEADER_BYTES + WIRE_RING_BYTES)
_Static_assert(sizeof(struct wire_header) <= WIRE_HEADER_BYTES, "the ring follows the header");
_Static_assert(offsetof(struct wire_header, heartbeat) == 224 && offsetof(struct wire_header, session) == 2304 &&
                   offsetof(struct wire_header, head) == 2688 && WIRE_LOSS_COUNT <= WIRE_LOSS_SLOTS,
               "no field may move");

enum wire_type {
    WIRE_PADDING, // fills the end of the ring, since no record wraps
    WIRE_METHOD,
    WIRE_THREAD,
    WIRE_THREAD_END,
    WIRE_ALLOCATION,
    WIRE_MONITOR,
    WIRE_PARK,
    WIRE_PAUSE,
    WIRE_DEATHS,
    WIRE_SWEPT,
    WIRE_JAVA_STACK,
    WIRE_PATH,
    WIRE_THINNED,
    WIRE_SEARCHED,
    WIRE_STACK_COPY,
};

// A record is a struct, and then what its comment lists, unaligned. A "text" is a uint16_t length and that many bytes
// of modified UTF-8. A "class" is a byte that is 1 for the bootstrap loader's, and its JVMTI signature as a text.
struct wire_record {
    uint32_t size; // with all that follows, rounded up to 8
    uint32_t type;
};

struct wire_line {
    uint16_t bci, line;
};

// Puts a method into a slot, in place of any other. Then: lines, class, name, descriptor.
struct wire_method {
    struct wire_record record;
    uint32_t slot, line_count;
};

// Then, for WIRE_THREAD: its name.
struct wire_thread {
    struct wire_record record;
    uint32_t tid, unused;
    uint64_t java_id;
    uint64_t address; // of HotSpot's JavaThread, or 0
};

struct wire_frame {
    uint16_t slot; // WIRE_FRAME_UNNAMED if the JVM would not name the method
    uint16_t bci;  // WIRE_BCI_NATIVE in a native method
};

#define WIRE_FRAME_UNNAMED UINT16_MAX
#define WIRE_BCI_NATIVE UINT16_MAX

// Counts of the GC's work in this session.
struct wire_progress {
    uint32_t pauses;
    uint32_t collections; // that examined new objects; a concurrent one has several pauses
};

// Tracked objects are thinned by rank. Each has rank r with probability 2^-(r+1), and is dropped as soon as the
// table's level is above that, so one that has seen level L stands for 2^L samples. Where tracking an object can keep
// garbage in the heap, it also has a chance of its own, and stands for 1 / chance times as many.
struct wire_allocation {
    uint64_t size;
    uint64_t weight; // the bytes that it stands for; 0 without WIRE_WEIGHTS
    uint32_t slot;   // where it is tracked, in place of any other object; or WIRE_NONE
    int32_t array_length;
    struct wire_progress progress;
    uint8_t rank, level;
    uint8_t skips_young; // 1 if only a GC of the whole heap examines it
    float chance;        // of being tracked; 0 for an object with references under generational ZGC
};

struct wire_wait {
    uint64_t duration_ns, timeout_ns;
    uint64_t holder; // a Java thread id, the address of a JavaThread, or one in a thread's stack; 0 if unknown
    uint32_t hash;
};

struct wire_span {
    uint64_t trace_id[2], span_id; // as in model/context.h
    uint64_t root_span_id;         // 0 if unknown
};

// With WIRE_CUT_FOR_COPY a sample has no frames, and the record before it is its wire_stack_copy.
enum wire_cut { WIRE_WHOLE, WIRE_CUT_AT_DEPTH, WIRE_CUT_FOR_IDS, WIRE_CUT_FOR_COPY };

// WIRE_ALLOCATION, WIRE_MONITOR and WIRE_PARK. Then: frames, innermost first, and the object's class. The frames are
// wire_frames; or, if `by_name`, a uint32_t size and so many bytes of frames as in a wire_java_stack.
// Then, with WIRE_VIRTUAL_THREADS: a uint64_t Java thread id and a name, which are 0 and empty unless the thread is
// virtual. `tid` is then its carrier's.
// Then, with WIRE_SPANS: a byte. If it is 1, a wire_span follows, and the names of the span and of its local root.
struct wire_sample {
    struct wire_record record;
    uint64_t time_ns;
    uint32_t tid;
    uint16_t depth;
    uint8_t cut, by_name;
    union {
        struct wire_allocation allocation;
        struct wire_wait wait;
    };
};

// The stack of the later sample that has the same time and thread. Then: its bytes.
struct wire_stack_copy {
    struct wire_record record;
    uint64_t time_ns;
    uint32_t tid, size;
    uint64_t address;    // of the first byte
    uint64_t sp, pc, fp; // HotSpot's JavaFrameAnchor
};

struct wire_pause {
    struct wire_record record;
    uint64_t time_ns, duration_ns;
};

// Then: the slots, each a uint32_t.
struct wire_deaths {
    struct wire_record record;
    uint64_t time_ns;
    uint32_t count, unused;
};

struct wire_chance {
    uint32_t slot;
    float chance; // 0 if the object is no longer tracked
};

// Then: wire_chances, each lower than its object's was.
struct wire_thinned {
    struct wire_record record;
    uint32_t count, unused;
};

// Every object that was dead at `progress` has been reported.
struct wire_swept {
    struct wire_record record;
    uint64_t time_ns;
    struct wire_progress progress;
    // A GC has examined the objects that were allocated before this many pauses.
    uint32_t examined_pauses;
    uint32_t wholly_examined_pauses; // the same for collections of the whole heap
    uint64_t heap_used;
};

enum wire_answer { WIRE_THREAD_RUNNABLE, WIRE_THREAD_WAITING, WIRE_THREAD_UNKNOWN };

// Then for each frame, innermost first: an int32_t line (WIRE_LINE_NATIVE in a native method), a class that is named
// as by Class.getName, and the method's name.
struct wire_java_stack {
    struct wire_record record;
    uint32_t serial, answer;
    uint32_t depth, truncated;
};

#define WIRE_LINE_NATIVE (-2)

enum wire_root {
    WIRE_ROOT_STATIC,
    WIRE_ROOT_STACK,
    WIRE_ROOT_JNI_LOCAL,
    WIRE_ROOT_JNI_GLOBAL,
    WIRE_ROOT_THREAD,
    WIRE_ROOT_MONITOR,
    WIRE_ROOT_CLASS,
    WIRE_ROOT_OTHER,
    WIRE_ROOT_COUNT,
};

// Then: its class, and the field by which the next step refers to it, which is empty for an array's element.
struct wire_step {
    uint32_t object; // the same in all paths
    uint32_t array_index, array_length, skipped;
};

// Then: the steps, the survivor first; and the class whose static field is the root, or one without a name.
struct wire_path {
    struct wire_record record;
    uint32_t slot, root;
    uint32_t length, unused;
};

enum wire_search_end { WIRE_SEARCH_COMPLETE, WIRE_SEARCH_OUT_OF_TIME, WIRE_SEARCH_OUT_OF_MEMORY, WIRE_SEARCH_REFUSED };

struct wire_searched {
    struct wire_record record;
    uint64_t pause_ns;
    uint32_t end, objects;
    uint32_t wanted, reached;        // tracked objects
    uint32_t sites_left_out, unused; // that were reached, and got no path
};

_Static_assert(sizeof(struct wire_sample) == 64 && sizeof(struct wire_swept) == 40, "the layout is a contract");
