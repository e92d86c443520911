// The JFR types that weft knows, in one table. The writer declares and encodes its types from the table, and the reader
// matches a file's own types against the table by name.
#pragma once

#include "base/buffer.h"
#include "model/event.h"

// Each value is the type's id in the files that weft writes, except for pools; see jfr_schema__file_id. No id may be
// 76, which async-profiler's converter takes for the start of a chunk's magic.
enum jfr_type_id {
    JFR_UNKNOWN,

    JFR_BOOLEAN = 4,
    JFR_CHAR,
    JFR_FLOAT,
    JFR_DOUBLE,
    JFR_BYTE,
    JFR_SHORT,
    JFR_INT,
    JFR_LONG,
    JFR_STRING,
    JFR_STACK_FRAME,

    JFR_THREAD,
    JFR_THREAD_GROUP,
    JFR_PROCESS,
    JFR_CLASS,
    JFR_CLASS_LOADER,
    JFR_PACKAGE,
    JFR_SYMBOL,
    JFR_METHOD,
    JFR_STACK_TRACE,
    JFR_FRAME_TYPE,
    JFR_THREAD_STATE,
    JFR_OLD_OBJECT,
    JFR_REFERENCE,
    JFR_OLD_OBJECT_ARRAY,
    JFR_OLD_OBJECT_FIELD,
    JFR_GC_ROOT,
    JFR_FUNCTION_ADDRESS,
    JFR_POOLS_END,

    JFR_CONTENT_TYPE = 40,
    JFR_LABEL,
    JFR_CATEGORY,
    JFR_TIMESTAMP,
    JFR_TIMESPAN,
    JFR_DATA_AMOUNT,
    JFR_MEMORY_ADDRESS,

    JFR_EXECUTION_SAMPLE = 100,
    JFR_WALL_CLOCK_SAMPLE,
    JFR_ALLOCATION_SAMPLE,
    JFR_OLD_OBJECT_SAMPLE,
    JFR_LIVE_OBJECT,
    JFR_LIVE_SITE,
    JFR_MONITOR_ENTER,
    JFR_THREAD_PARK,
    JFR_OFF_CPU,
    JFR_PERF_SAMPLE,
    JFR_GC_PAUSE,
    JFR_MEMORY,
    JFR_LOSS,
    JFR_SETTING,
    JFR_ACTIVE_SETTING,
    JFR_GAP,
    JFR_CONTEXT,
    JFR_MUTEX_WAIT,
    JFR_LOCK_HOLD,
    JFR_MALLOC,
    JFR_FREE,
    JFR_NATIVE_BLOCK,
    JFR_SAFEPOINT,
    JFR_SAFEPOINT_BEGIN,
    JFR_SAFEPOINT_SYNC,
    JFR_SAFEPOINT_END,
    JFR_VM_OPERATION,

    // Only declared: `jfr view` refuses a view unless the file declares every type that the view mentions.
    JFR_SAFEPOINT_CLEANUP,
    JFR_GC_PAUSE_LEVEL_1,
    JFR_GC_PAUSE_LEVEL_2,
    JFR_GC_PAUSE_LEVEL_3,
    JFR_GC_PAUSE_LEVEL_4,
    JFR_MONITOR_WAIT,
    JFR_THREAD_SLEEP,
    JFR_SOCKET_READ,
    JFR_SOCKET_WRITE,
    JFR_FILE_READ,
    JFR_FILE_WRITE,
    JFR_SHUTDOWN,
    JFR_PINNED,
    JFR_WRITTEN_END,

    // Only read: other tools write these.
    JFR_CPU_TIME_SAMPLE = JFR_WRITTEN_END,
    JFR_CPU_TIME_LOSS,
    JFR_NATIVE_METHOD_SAMPLE,
    JFR_ALLOCATION_IN_TLAB,
    JFR_ALLOCATION_OUTSIDE_TLAB,
    JFR_DATA_LOSS,
    JFR_TYPE_COUNT,
};

enum jfr_sort { JFR_PRIMITIVE, JFR_INLINE, JFR_POOLED, JFR_ANNOTATION, JFR_EVENT, JFR_UNUSED_EVENT };

enum jfr_unit { UNIT_NONE, UNIT_TIME, UNIT_EPOCH_MS, UNIT_SPAN, UNIT_NANOSECONDS, UNIT_BYTES, UNIT_ADDRESS };

// An event, and the values of its record that do not map straight onto one of its members.
struct jfr_record {
    struct event event;
    uint64_t state;        // the id of a ThreadState
    uint64_t object, root; // the ids of an OldObject and of its GC root
    uint64_t object_age_ns;
    uint32_t array_elements;
    uint64_t timeout_ns, until;
    uint64_t setting_owner; // the id of the event type that a jdk.ActiveSetting is for
    uint32_t unknown_int;   // always JFR_NO_INT
    bool at_safepoint;
    uint64_t sampled_ns; // the weight of a sampled lock event, or else 0
    uint64_t appendix_size, appendix_type;
};

#define JFR_MAX_FIELDS 16

struct jfr_field {
    const char *name, *label;
    enum jfr_type_id type;
    enum jfr_unit unit;
    uint16_t offset, size; // for an event: its place in a jfr_record
    bool is_array;
};

struct jfr_type {
    const char *name, *label;
    enum jfr_sort sort;
    enum event_kind kind;                        // of an event
    bool is_auxiliary;                           // its records repeat or add to those of another type
    bool is_simple;                              // readers show its one field in its place
    struct jfr_field fields[JFR_MAX_FIELDS + 1]; // up to one without a name
};

// Indexed by type id. Unused ids have no name.
extern const struct jfr_type jfr_types[JFR_TYPE_COUNT];

// An event's context has two forms. A recording that is known to have contexts appends the fields below to every event
// type that has a stack, which is where Grafana's parser looks for them. Any other recording pays nothing for them, and
// puts a weft.Context record with these fields right before each event that has a context after all. A recording cannot
// change its form midway, because Mission Control takes an event type with other fields for another type.
enum {
    CONTEXT_SPAN_ID,
    CONTEXT_TRACE_ID_HI,
    CONTEXT_TRACE_ID_LO,
    CONTEXT_LABELS,
    CONTEXT_ROOT_SPAN_ID,
    CONTEXT_FIELD_COUNT
};
extern const struct jfr_field jfr_context_fields[CONTEXT_FIELD_COUNT];
// Follows those in an upload to Pyroscope, and is never read back.
extern const struct jfr_field jfr_context_id_field;

// async-profiler's converter takes whatever follows the fields that it knows for the next record. So added fields
// follow these two, which make them look like a record of a type that the converter skips: a size and a type.
extern const struct jfr_field jfr_appendix_fields[2];

// Whether records of the type end in the fields of a context.
bool jfr_schema__has_context(enum jfr_type_id type, bool context_in_events);
// Whether fields that are added to the event type must begin with jfr_appendix_fields. They need not if the type is
// weft's own, or has an appendix already.
bool jfr_schema__needs_appendix(enum jfr_type_id type);

// The type in which weft writes events of `kind`, or JFR_UNKNOWN if the schema lacks one.
enum jfr_type_id jfr_schema__type_of(enum event_kind kind);

// The order of the fields of the types that events refer to.
enum {
    THREAD_OS_NAME,
    THREAD_OS_ID,
    THREAD_JAVA_NAME,
    THREAD_JAVA_ID,
    THREAD_GROUP,
    THREAD_PROCESS,
    THREAD_VIRTUAL,
    THREAD_CARRIER_NAME
};
enum {
    PROCESS_PID,
    PROCESS_SEEN,
    PROCESS_NAME,
    PROCESS_CONTAINER_ID,
    PROCESS_CONTAINER,
    PROCESS_POD,
    PROCESS_NAMESPACE,
    PROCESS_POD_UID
};
enum { GROUP_PARENT, GROUP_NAME, GROUP_PROCESS };
enum { CLASS_LOADER, CLASS_NAME, CLASS_PACKAGE, CLASS_MODIFIERS, CLASS_BUILD_ID };
enum { LOADER_TYPE, LOADER_NAME };
enum { METHOD_TYPE, METHOD_NAME, METHOD_DESCRIPTOR, METHOD_MODIFIERS, METHOD_HIDDEN };
enum { TRACE_TRUNCATED, TRACE_FRAMES };
enum { STACK_FRAME_METHOD, STACK_FRAME_LINE, STACK_FRAME_BCI, STACK_FRAME_TYPE };
enum { OBJECT_ADDRESS, OBJECT_TYPE, OBJECT_DESCRIPTION, OBJECT_REFERRER };
enum { REFERENCE_ARRAY, REFERENCE_FIELD, REFERENCE_OBJECT, REFERENCE_SKIP };
enum { ARRAY_SIZE, ARRAY_INDEX };
enum { ROOT_DESCRIPTION, ROOT_SYSTEM, ROOT_TYPE };

extern const char *const jfr_frame_types[FRAME_KIND_COUNT];
// Indexed by ThreadState id: first the state of a CPU sample, then each enum thread_state at its value plus one.
#define JFR_STATE_OF_CPU_SAMPLE 0
extern const char *const jfr_thread_states[1 + THREAD_STATE_COUNT];
#define JFR_BOOTSTRAP_LOADER "bootstrap"

// The JDK's reader carries a pool's constants over from one chunk to the next, and finds the pool by its type id. In
// recordings that are joined, equal ids would then give wrong stacks. So each writer adds a random `pool_offset` to the
// type ids of its pools. Random ids for the constants themselves would work too, but make a recording of javac half as
// large again.
uint32_t jfr_schema__random_pool_offset(void);

static inline uint32_t jfr_schema__file_id(enum jfr_type_id type, uint32_t pool_offset)
{
    return jfr_types[type].sort == JFR_POOLED ? pool_offset + type : type;
}

// Appends the record that declares every type that weft writes.
void jfr_schema__put_metadata(struct buffer *out, uint32_t pool_offset, bool context_in_events, bool context_ids);
