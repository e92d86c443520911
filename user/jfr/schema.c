// The order of the fields of jdk.* and profiler.* types is fixed: async-profiler's converter reads them by position.
#include "jfr/schema.h"

#include "base/text.h"

// A field of an event, and the member of jfr_record that holds its value.
#define FIELD(name_, label_, type_, unit_, member)   \
    { .name = name_,                                 \
      .label = label_,                               \
      .type = type_,                                 \
      .unit = unit_,                                 \
      .offset = offsetof(struct jfr_record, member), \
      .size = sizeof(((struct jfr_record *)0)->member) }
#define PLAIN(name, label, type, member) FIELD(name, label, type, UNIT_NONE, member)
#define NUMBER(name, label, member) PLAIN(name, label, JFR_LONG, member)
#define BYTES(name, label, member) FIELD(name, label, JFR_LONG, UNIT_BYTES, member)
#define SPAN(name, label, member) FIELD(name, label, JFR_LONG, UNIT_SPAN, member)
#define TIME(name, label, member) FIELD(name, label, JFR_LONG, UNIT_TIME, member)

#define START TIME("startTime", "Start Time", event.time_ns)
#define DURATION SPAN("duration", "Duration", event.duration_ns)
#define THREAD PLAIN("eventThread", "Event Thread", JFR_THREAD, event.thread)
#define SAMPLED_THREAD PLAIN("sampledThread", "Thread", JFR_THREAD, event.thread)
#define STACK PLAIN("stackTrace", "Stack Trace", JFR_STACK_TRACE, event.stack)
#define STATE PLAIN("state", "Thread State", JFR_THREAD_STATE, state)
// An event names its process through a thread group. Given a field of a type that it does not know, Mission Control
// would take the events of each chunk for a separate event type.
#define PROCESS PLAIN("threadGroup", "Process", JFR_THREAD_GROUP, event.process)
#define OBJECT_CLASS PLAIN("objectClass", "Object Class", JFR_CLASS, event.type)
#define ALLOCATION_TIME TIME("allocationTime", "Allocation Time", event.live.allocated_ns)
#define OWNER PLAIN("previousOwner", "Previous Owner", JFR_THREAD, event.lock.holder)
#define LOCK_ID FIELD("address", "Identity of the Object", JFR_LONG, UNIT_ADDRESS, event.lock.id)
#define LOCK_FLAGS                                                              \
    PLAIN("hasHolds", "Holds Are Recorded", JFR_BOOLEAN, event.lock.has_holds), \
        PLAIN("unfinished", "Unfinished", JFR_BOOLEAN, event.lock.unfinished),  \
        PLAIN("deadlocked", "Part of a Deadlock", JFR_BOOLEAN, event.lock.deadlocked)
#define SAMPLED_TIME SPAN("sampledTime", "Sampled Waiting Time", sampled_ns)
#define SAFEPOINT_ID NUMBER("safepointId", "Safepoint Identifier", event.safepoint.id)
#define OPERATION PLAIN("operation", "Operation", JFR_STRING, event.safepoint.operation)
#define PHASE_NAME PLAIN("name", "Name", JFR_STRING, event.name)
#define BLOCK_ID FIELD("address", "Identity of the Block", JFR_LONG, UNIT_ADDRESS, event.native.id)
#define BLOCK_SIZE BYTES("requestedSize", "Requested Size", event.native.size)
#define BLOCK_TIME TIME("allocationTime", "Allocation Time", event.native.allocated_ns)
#define APPENDIX \
    NUMBER("appendixSize", "Appendix Size", appendix_size), NUMBER("appendixType", "Appendix Type", appendix_type)

#define EVENT(name_, label_, kind_, ...)                                                            \
    {                                                                                               \
        .name = name_, .label = label_, .sort = JFR_EVENT, .kind = kind_, .fields = { __VA_ARGS__ } \
    }

#define AUXILIARY(name_, label_, kind_, ...)                                                                \
    {                                                                                                       \
        .name = name_, .label = label_, .sort = JFR_EVENT, .kind = kind_, .is_auxiliary = true, .fields = { \
            __VA_ARGS__                                                                                     \
        }                                                                                                   \
    }

#define UNUSED(name_, label_, ...)                                                                                   \
    {                                                                                                                \
        .name = name_, .label = label_, .sort = JFR_UNUSED_EVENT, .fields = { START, DURATION, THREAD, __VA_ARGS__ } \
    }

// A field of any other type.
#define PART(name_, type_) { .name = name_, .type = type_ }
#define POOLED(name_, ...)                                           \
    {                                                                \
        .name = name_, .sort = JFR_POOLED, .fields = { __VA_ARGS__ } \
    }
#define SIMPLE(name_, field)                                                                        \
    {                                                                                               \
        .name = name_, .sort = JFR_POOLED, .is_simple = true, .fields = { PART(field, JFR_STRING) } \
    }
#define ANNOTATION(name_, ...)                                           \
    {                                                                    \
        .name = name_, .sort = JFR_ANNOTATION, .fields = { __VA_ARGS__ } \
    }

// clang-format off
const struct jfr_type jfr_types[JFR_TYPE_COUNT] = {
    [JFR_BOOLEAN] = { .name = "boolean" },
    [JFR_CHAR] = { .name = "char" },
    [JFR_FLOAT] = { .name = "float" },
    [JFR_DOUBLE] = { .name = "double" },
    [JFR_BYTE] = { .name = "byte" },
    [JFR_SHORT] = { .name = "short" },
    [JFR_INT] = { .name = "int" },
    [JFR_LONG] = { .name = "long" },
    [JFR_STRING] = { .name = "java.lang.String" },

    [JFR_STACK_FRAME] = { .name = "jdk.types.StackFrame", .sort = JFR_INLINE, .fields = {
        PART("method", JFR_METHOD), PART("lineNumber", JFR_INT), PART("bytecodeIndex", JFR_INT),
        PART("type", JFR_FRAME_TYPE) } },
    [JFR_THREAD] = POOLED("java.lang.Thread",
        PART("osName", JFR_STRING), PART("osThreadId", JFR_LONG), PART("javaName", JFR_STRING),
        PART("javaThreadId", JFR_LONG), PART("group", JFR_THREAD_GROUP), PART("process", JFR_PROCESS),
        PART("virtual", JFR_BOOLEAN), PART("carrierName", JFR_SYMBOL)),
    [JFR_THREAD_GROUP] = POOLED("jdk.types.ThreadGroup",
        PART("parent", JFR_THREAD_GROUP), PART("name", JFR_STRING), PART("process", JFR_PROCESS)),
    [JFR_PROCESS] = POOLED("weft.types.Process",
        PART("pid", JFR_LONG), { .name = "firstSeen", .type = JFR_LONG, .unit = UNIT_TIME }, PART("name", JFR_STRING),
        PART("containerId", JFR_STRING), PART("container", JFR_STRING), PART("pod", JFR_STRING),
        PART("namespace", JFR_STRING), PART("podUid", JFR_STRING)),
    [JFR_CLASS] = POOLED("java.lang.Class",
        PART("classLoader", JFR_CLASS_LOADER), PART("name", JFR_SYMBOL), PART("package", JFR_PACKAGE),
        PART("modifiers", JFR_INT), PART("buildId", JFR_SYMBOL)),
    [JFR_CLASS_LOADER] = POOLED("jdk.types.ClassLoader", PART("type", JFR_CLASS), PART("name", JFR_SYMBOL)),
    [JFR_PACKAGE] = POOLED("jdk.types.Package", PART("name", JFR_SYMBOL)),
    [JFR_SYMBOL] = SIMPLE("jdk.types.Symbol", "string"),
    [JFR_METHOD] = POOLED("jdk.types.Method",
        PART("type", JFR_CLASS), PART("name", JFR_SYMBOL), PART("descriptor", JFR_SYMBOL), PART("modifiers", JFR_INT),
        PART("hidden", JFR_BOOLEAN)),
    [JFR_STACK_TRACE] = POOLED("jdk.types.StackTrace",
        PART("truncated", JFR_BOOLEAN), { .name = "frames", .type = JFR_STACK_FRAME, .is_array = true }),
    [JFR_FRAME_TYPE] = SIMPLE("jdk.types.FrameType", "description"),
    [JFR_THREAD_STATE] = SIMPLE("jdk.types.ThreadState", "name"),
    [JFR_OLD_OBJECT] = POOLED("jdk.types.OldObject",
        { .name = "address", .type = JFR_LONG, .unit = UNIT_ADDRESS }, PART("type", JFR_CLASS),
        PART("description", JFR_STRING), PART("referrer", JFR_REFERENCE)),
    [JFR_REFERENCE] = POOLED("jdk.types.Reference",
        PART("array", JFR_OLD_OBJECT_ARRAY), PART("field", JFR_OLD_OBJECT_FIELD), PART("object", JFR_OLD_OBJECT),
        PART("skip", JFR_INT)),
    [JFR_OLD_OBJECT_ARRAY] = POOLED("jdk.types.OldObjectArray", PART("size", JFR_INT), PART("index", JFR_INT)),
    [JFR_OLD_OBJECT_FIELD] = POOLED("jdk.types.OldObjectField", PART("name", JFR_STRING), PART("modifiers", JFR_SHORT)),
    [JFR_GC_ROOT] = POOLED("jdk.types.OldObjectGcRoot",
        PART("description", JFR_STRING), PART("system", JFR_STRING), PART("type", JFR_STRING)),
    // An entry has the id of the Method that it belongs to. It is a pool of its own because a further field in Method
    // or StackFrame breaks async-profiler's converter.
    [JFR_FUNCTION_ADDRESS] = POOLED("weft.types.FunctionAddress",
        { .name = "address", .type = JFR_LONG, .unit = UNIT_ADDRESS }),

    [JFR_CONTENT_TYPE] = { .name = "jdk.jfr.ContentType", .sort = JFR_ANNOTATION },
    [JFR_LABEL] = ANNOTATION("jdk.jfr.Label", PART("value", JFR_STRING)),
    [JFR_CATEGORY] = ANNOTATION("jdk.jfr.Category", { .name = "value", .type = JFR_STRING, .is_array = true }),
    [JFR_TIMESTAMP] = ANNOTATION("jdk.jfr.Timestamp", PART("value", JFR_STRING)),
    [JFR_TIMESPAN] = ANNOTATION("jdk.jfr.Timespan", PART("value", JFR_STRING)),
    [JFR_DATA_AMOUNT] = ANNOTATION("jdk.jfr.DataAmount", PART("value", JFR_STRING)),
    [JFR_MEMORY_ADDRESS] = { .name = "jdk.jfr.MemoryAddress", .sort = JFR_ANNOTATION },

    [JFR_EXECUTION_SAMPLE] = EVENT("jdk.ExecutionSample", "CPU Sample", EVENT_CPU, START, SAMPLED_THREAD, STACK, STATE),
    [JFR_WALL_CLOCK_SAMPLE] = EVENT("profiler.WallClockSample", "Wall Clock Sample", EVENT_WALL,
        START, SAMPLED_THREAD, STACK, STATE,
        PLAIN("samples", "Samples", JFR_INT, event.count),
        SPAN("timeSpan", "Time Span", event.duration_ns)),
    [JFR_ALLOCATION_SAMPLE] = EVENT("jdk.ObjectAllocationSample", "Object Allocation Sample", EVENT_ALLOCATION,
        START, THREAD, STACK, OBJECT_CLASS,
        BYTES("weight", "Sample Weight", event.weight)),
    [JFR_OLD_OBJECT_SAMPLE] = EVENT("jdk.OldObjectSample", "Old Object Sample", EVENT_LIVE,
        START, DURATION, THREAD, STACK, ALLOCATION_TIME,
        BYTES("objectSize", "Object Size", event.live.size),
        SPAN("objectAge", "Object Age", object_age_ns),
        BYTES("lastKnownHeapUsage", "Last Known Heap Usage", event.live.heap_used),
        PLAIN("object", "Object", JFR_OLD_OBJECT, object),
        PLAIN("arrayElements", "Array Elements", JFR_INT, array_elements),
        PLAIN("root", "GC Root", JFR_GC_ROOT, root),
        BYTES("weight", "Sample Weight", event.weight),
        PLAIN("collections", "Collections Survived", JFR_INT, event.live.collections),
        PLAIN("last", "Final Snapshot", JFR_BOOLEAN, event.live.last),
        PROCESS),
    [JFR_LIVE_OBJECT] = AUXILIARY("profiler.LiveObject", "Live Object", EVENT_LIVE,
        START, THREAD, STACK, OBJECT_CLASS,
        BYTES("allocationSize", "Allocation Size", event.live.size),
        ALLOCATION_TIME),
    [JFR_LIVE_SITE] = EVENT("weft.LiveSite", "Live Allocation Site", EVENT_LIVE_SITE,
        START, STACK, OBJECT_CLASS,
        BYTES("weight", "Retained", event.weight),
        NUMBER("samples", "Samples", event.site.samples),
        NUMBER("objects", "Objects", event.site.objects),
        NUMBER("deadSamples", "Samples Found Dead", event.site.dead_samples),
        SPAN("deadLifetime", "Their Lifetimes Added Up", event.site.dead_lifetime_ns),
        PLAIN("wholeHeap", "After a Collection of the Whole Heap", JFR_BOOLEAN, event.site.whole_heap),
        PROCESS),
    // Readers of profiler.Malloc add up the sizes and know of no weight, so the weight is written as the size.
    [JFR_MALLOC] = EVENT("profiler.Malloc", "Native Allocation", EVENT_MALLOC,
        START, THREAD, STACK, BLOCK_ID,
        BYTES("size", "Sample Weight", event.weight),
        APPENDIX, BLOCK_SIZE),
    [JFR_FREE] = EVENT("profiler.Free", "Native Free", EVENT_FREE,
        START, THREAD, STACK, BLOCK_ID, APPENDIX,
        BYTES("weight", "Sample Weight", event.weight),
        BLOCK_SIZE, BLOCK_TIME),
    [JFR_NATIVE_BLOCK] = EVENT("weft.NativeBlock", "Unfreed Native Block", EVENT_NATIVE_BLOCK,
        START, THREAD, STACK, BLOCK_ID,
        BYTES("weight", "Sample Weight", event.weight),
        BLOCK_SIZE, BLOCK_TIME,
        PLAIN("update", "Update Between Snapshots", JFR_BOOLEAN, event.native.is_update)),
    [JFR_MONITOR_ENTER] = EVENT("jdk.JavaMonitorEnter", "Java Monitor Blocked", EVENT_MONITOR,
        START, DURATION, THREAD, STACK,
        PLAIN("monitorClass", "Monitor Class", JFR_CLASS, event.type),
        OWNER, LOCK_ID, APPENDIX, LOCK_FLAGS, SAMPLED_TIME),
    [JFR_THREAD_PARK] = EVENT("jdk.ThreadPark", "Java Thread Park", EVENT_PARK,
        START, DURATION, THREAD, STACK,
        PLAIN("parkedClass", "Class Parked On", JFR_CLASS, event.type),
        FIELD("timeout", "Park Timeout", JFR_LONG, UNIT_NANOSECONDS, timeout_ns),
        FIELD("until", "Park Until", JFR_LONG, UNIT_EPOCH_MS, until),
        LOCK_ID, APPENDIX, OWNER, LOCK_FLAGS, SAMPLED_TIME),
    [JFR_MUTEX_WAIT] = EVENT("weft.MutexWait", "Wait for a pthread Mutex", EVENT_MUTEX,
        START, DURATION, THREAD, STACK, OWNER, LOCK_ID, LOCK_FLAGS),
    [JFR_LOCK_HOLD] = EVENT("weft.LockHold", "Hold of a Contended Lock", EVENT_LOCK_HOLD,
        START, DURATION, THREAD, LOCK_ID,
        SPAN("weight", "Sample Weight", event.weight),
        PLAIN("exact", "Held Throughout", JFR_BOOLEAN, event.lock.is_exact)),
    [JFR_OFF_CPU] = EVENT("weft.OffCpu", "Off CPU", EVENT_OFF_CPU,
        START, DURATION, THREAD, STACK, STATE,
        SPAN("weight", "Sample Weight", event.weight),
        SPAN("queueDelay", "Run Queue Delay", event.wait.queue_ns),
        PLAIN("systemCall", "System Call", JFR_SYMBOL, event.wait.call),
        PLAIN("file", "File or Socket", JFR_SYMBOL, event.wait.file),
        PLAIN("waker", "Woken By", JFR_THREAD, event.wait.waker),
        PLAIN("unfinished", "Unfinished", JFR_BOOLEAN, event.wait.unfinished)),
    [JFR_PINNED] = EVENT("jdk.VirtualThreadPinned", "Virtual Thread Pinned", EVENT_PINNED,
        START, DURATION, THREAD, STACK,
        PLAIN("blockingOperation", "Blocking Operation", JFR_STRING, event.pinned.operation),
        PLAIN("pinnedReason", "Pinned Reason", JFR_STRING, event.pinned.reason),
        PLAIN("carrierThread", "Carrier Thread", JFR_THREAD, event.pinned.carrier),
        SPAN("weight", "Sample Weight", event.weight),
        NUMBER("waitingThreads", "Threads Waiting for a Carrier", event.pinned.waiting)),
    [JFR_PERF_SAMPLE] = EVENT("weft.PerfSample", "Perf Event Sample", EVENT_PERF,
        START, THREAD, STACK,
        PLAIN("event", "Event", JFR_SYMBOL, event.name),
        NUMBER("weight", "Occurrences", event.weight)),
    [JFR_GC_PAUSE] = EVENT("jdk.GCPhasePause", "GC Phase Pause", EVENT_COLLECTION,
        START, DURATION, THREAD,
        NUMBER("gcId", "GC Identifier", event.collection.number),
        PLAIN("name", "Name", JFR_STRING, event.name),
        PROCESS),
    [JFR_MEMORY] = EVENT("weft.Memory", "Memory Use", EVENT_MEMORY,
        START,
        BYTES("rss", "Resident Set", event.memory.rss),
        BYTES("heapUsed", "Heap Used", event.memory.heap_used),
        BYTES("heapCommitted", "Heap Committed", event.memory.heap_committed),
        BYTES("cgroupUsed", "Cgroup Use", event.memory.cgroup_used),
        BYTES("cgroupLimit", "Cgroup Limit", event.memory.cgroup_limit),
        PROCESS,
        BYTES("rssHeap", "Resident: Java Heap", event.memory.parts[PART_HEAP]),
        BYTES("rssMetaspace", "Resident: Metaspace", event.memory.parts[PART_METASPACE]),
        BYTES("rssCodeCache", "Resident: Code Cache", event.memory.parts[PART_CODE_CACHE]),
        BYTES("rssStacks", "Resident: Thread Stacks", event.memory.parts[PART_STACKS]),
        BYTES("rssDirectBuffers", "Resident: Direct Buffers", event.memory.parts[PART_DIRECT_BUFFERS]),
        BYTES("rssMallocFree", "Resident: Freed, but Kept by malloc", event.memory.parts[PART_MALLOC_FREE]),
        BYTES("rssOther", "Resident: Other Anonymous Memory", event.memory.parts[PART_OTHER]),
        BYTES("rssFiles", "Resident: Mapped Files", event.memory.parts[PART_FILES])),
    [JFR_LOSS] = EVENT("weft.Loss", "Loss", EVENT_LOSS,
        START,
        PLAIN("reason", "Reason", JFR_SYMBOL, event.name),
        NUMBER("count", "Count", event.count),
        PLAIN("code", "Code of the Reason", JFR_SYMBOL, event.loss.code),
        PROCESS),
    [JFR_SETTING] = EVENT("weft.Setting", "Setting", EVENT_SETTING,
        START,
        PLAIN("name", "Name", JFR_STRING, event.name),
        PLAIN("value", "Value", JFR_STRING, event.setting.value),
        PROCESS),
    [JFR_ACTIVE_SETTING] = AUXILIARY("jdk.ActiveSetting", "Recording Setting", EVENT_SETTING,
        START,
        NUMBER("id", "Event Id", setting_owner),
        PLAIN("name", "Setting Name", JFR_STRING, event.name),
        PLAIN("value", "Setting Value", JFR_STRING, event.setting.value)),
    [JFR_GAP] = EVENT("weft.Gap", "Gap", EVENT_GAP,
        START,
        PLAIN("description", "Description", JFR_SYMBOL, event.name),
        PLAIN("affects", "Kinds of Event Affected", JFR_SYMBOL, event.gap.affects),
        PROCESS),
    [JFR_CONTEXT] = { .name = "weft.Context", .label = "Context of the Next Event", .sort = JFR_EVENT,
        .is_auxiliary = true, .fields = { START, THREAD } },
    [JFR_SAFEPOINT] = EVENT("weft.Safepoint", "Safepoint", EVENT_SAFEPOINT,
        START, DURATION, THREAD, STACK, SAFEPOINT_ID,
        SPAN("timeToSafepoint", "Time to Safepoint", event.safepoint.reach_ns),
        PLAIN("operation", "Operation", JFR_SYMBOL, event.safepoint.operation),
        PLAIN("cause", "GC Cause", JFR_SYMBOL, event.safepoint.cause),
        PLAIN("totalThreadCount", "Total Threads", JFR_INT, event.safepoint.threads),
        NUMBER("count", "Safepoints", event.count),
        SPAN("timeBefore", "Time Before This Part", event.safepoint.earlier_ns),
        PLAIN("continued", "Continued", JFR_BOOLEAN, event.safepoint.continued),
        PLAIN("unfinished", "Unfinished", JFR_BOOLEAN, event.safepoint.unfinished),
        PROCESS),
    [JFR_SAFEPOINT_BEGIN] = AUXILIARY("jdk.SafepointBegin", "Safepoint Begin", EVENT_SAFEPOINT,
        START, DURATION, SAFEPOINT_ID,
        PLAIN("totalThreadCount", "Total Threads", JFR_INT, event.safepoint.threads),
        PLAIN("jniCriticalThreadCount", "JNI Critical Threads", JFR_INT, unknown_int)),
    [JFR_SAFEPOINT_SYNC] = AUXILIARY("jdk.SafepointStateSynchronization", "Safepoint State Synchronization",
        EVENT_SAFEPOINT, START, DURATION, SAFEPOINT_ID),
    [JFR_SAFEPOINT_END] = AUXILIARY("jdk.SafepointEnd", "Safepoint End", EVENT_SAFEPOINT,
        START, DURATION, SAFEPOINT_ID),
    [JFR_VM_OPERATION] = AUXILIARY("jdk.ExecuteVMOperation", "VM Operation", EVENT_SAFEPOINT,
        START, DURATION, OPERATION,
        PLAIN("safepoint", "At Safepoint", JFR_BOOLEAN, at_safepoint),
        SAFEPOINT_ID),

    [JFR_SAFEPOINT_CLEANUP] = UNUSED("jdk.SafepointCleanup", "Safepoint Cleanup", SAFEPOINT_ID),
    [JFR_GC_PAUSE_LEVEL_1] = UNUSED("jdk.GCPhasePauseLevel1", "GC Phase Pause Level 1", PHASE_NAME),
    [JFR_GC_PAUSE_LEVEL_2] = UNUSED("jdk.GCPhasePauseLevel2", "GC Phase Pause Level 2", PHASE_NAME),
    [JFR_GC_PAUSE_LEVEL_3] = UNUSED("jdk.GCPhasePauseLevel3", "GC Phase Pause Level 3", PHASE_NAME),
    [JFR_GC_PAUSE_LEVEL_4] = UNUSED("jdk.GCPhasePauseLevel4", "GC Phase Pause Level 4", PHASE_NAME),
    [JFR_MONITOR_WAIT] = UNUSED("jdk.JavaMonitorWait", "Java Monitor Wait"),
    [JFR_THREAD_SLEEP] = UNUSED("jdk.ThreadSleep", "Java Thread Sleep"),
    [JFR_SOCKET_READ] = UNUSED("jdk.SocketRead", "Socket Read"),
    [JFR_SOCKET_WRITE] = UNUSED("jdk.SocketWrite", "Socket Write"),
    [JFR_FILE_READ] = UNUSED("jdk.FileRead", "File Read"),
    [JFR_FILE_WRITE] = UNUSED("jdk.FileWrite", "File Write"),
    [JFR_SHUTDOWN] = UNUSED("jdk.Shutdown", "JVM Shutdown", PLAIN("reason", "Reason", JFR_STRING, event.name)),

    [JFR_CPU_TIME_SAMPLE] = EVENT("jdk.CPUTimeSample", NULL, EVENT_CPU,
        START, THREAD, STACK, SPAN("samplingPeriod", NULL, event.weight)),
    [JFR_CPU_TIME_LOSS] = EVENT("jdk.CPUTimeSamplesLost", NULL, EVENT_LOSS,
        START, NUMBER("lostSamples", NULL, event.count)),
    [JFR_NATIVE_METHOD_SAMPLE] = EVENT("jdk.NativeMethodSample", NULL, EVENT_WALL, START, SAMPLED_THREAD, STACK),
    [JFR_ALLOCATION_IN_TLAB] = EVENT("jdk.ObjectAllocationInNewTLAB", NULL, EVENT_ALLOCATION,
        START, THREAD, STACK, OBJECT_CLASS, BYTES("tlabSize", NULL, event.weight)),
    [JFR_ALLOCATION_OUTSIDE_TLAB] = EVENT("jdk.ObjectAllocationOutsideTLAB", NULL, EVENT_ALLOCATION,
        START, THREAD, STACK, OBJECT_CLASS, BYTES("allocationSize", NULL, event.weight)),
    [JFR_DATA_LOSS] = EVENT("jdk.DataLoss", NULL, EVENT_LOSS, START, BYTES("amount", NULL, event.count)),
};
// clang-format on

const struct jfr_field jfr_context_fields[CONTEXT_FIELD_COUNT] = {
    [CONTEXT_SPAN_ID] = { "spanId", "Span Id", .type = JFR_LONG },
    [CONTEXT_TRACE_ID_HI] = { "traceIdHi", "Trace Id, High Half", .type = JFR_LONG },
    [CONTEXT_TRACE_ID_LO] = { "traceIdLo", "Trace Id, Low Half", .type = JFR_LONG },
    [CONTEXT_LABELS] = { "labels", "Labels", .type = JFR_SYMBOL },
    [CONTEXT_ROOT_SPAN_ID] = { "localRootSpanId", "Local Root Span Id", .type = JFR_LONG },
};

const struct jfr_field jfr_context_id_field = { "contextId", "Context Id", .type = JFR_LONG };

const struct jfr_field jfr_appendix_fields[2] = { APPENDIX };

bool jfr_schema__has_context(enum jfr_type_id type, bool context_in_events)
{
    bool has_stack = false;
    for (const struct jfr_field *field = jfr_types[type].fields; field->name; field++)
        has_stack |= field->type == JFR_STACK_TRACE;
    return type == JFR_CONTEXT || (context_in_events && has_stack);
}

bool jfr_schema__needs_appendix(enum jfr_type_id type)
{
    for (const struct jfr_field *field = jfr_types[type].fields; field->name; field++) {
        if (field->offset == offsetof(struct jfr_record, appendix_size))
            return false;
    }
    return !text_starts_with(jfr_types[type].name, "weft.");
}

enum jfr_type_id jfr_schema__type_of(enum event_kind kind)
{
    for (enum jfr_type_id id = 0; id < JFR_WRITTEN_END; id++) {
        if (jfr_types[id].sort == JFR_EVENT && jfr_types[id].kind == kind && !jfr_types[id].is_auxiliary)
            return id;
    }
    return JFR_UNKNOWN;
}

const char *const jfr_frame_types[FRAME_KIND_COUNT] = {
    [FRAME_INTERPRETED] = "Interpreted",
    [FRAME_COMPILED] = "JIT compiled",
    [FRAME_INLINED] = "Inlined",
    [FRAME_NATIVE] = "Native",
    [FRAME_CPP] = "C++",
    [FRAME_KERNEL] = "Kernel",
    [FRAME_C1] = "C1 compiled",
};

const char *const jfr_thread_states[1 + THREAD_STATE_COUNT] = {
    [JFR_STATE_OF_CPU_SAMPLE] = "STATE_DEFAULT",
    [1 + THREAD_RUNNING] = "STATE_RUNNABLE",
    [1 + THREAD_SLEEPING] = "STATE_SLEEPING",
    [1 + THREAD_DISK_WAIT] = "STATE_DISK_WAIT",
    [1 + THREAD_PREEMPTED] = "STATE_PREEMPTED",
    [1 + THREAD_THROTTLED] = "STATE_THROTTLED",
    [1 + THREAD_STOPPED] = "STATE_AT_SAFEPOINT",
    [1 + THREAD_PARKED] = "STATE_UNMOUNTED_PARKED",
    [1 + THREAD_SOCKET] = "STATE_UNMOUNTED_SOCKET",
    [1 + THREAD_MONITOR] = "STATE_UNMOUNTED_MONITOR",
    [1 + THREAD_NO_CARRIER] = "STATE_UNMOUNTED_RUNNABLE",
};
