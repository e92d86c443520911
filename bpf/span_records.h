// What BPF needs in order to find a thread's current OpenTelemetry span, and what it copies of that span. See
// span_walk.h.
#pragma once

#include "oop_format.h"

// A JVM can have several copies of the library: the agent's, and one for each class loader of the application.
#define MAX_STORAGES 4
#define MAX_SPAN_CLASSES 8
#define MAX_SPAN_LAYOUTS 16384

// A static field. `mirror` is the address of the root that holds its java.lang.Class, or 0 if there is no such field.
struct static_field {
    __u64 mirror, offset;
};

// One copy of ThreadLocalContextStorage.
struct context_storage {
    __u64 context_klass; // ArrayBasedContext
    __u32 hash;          // of its ThreadLocal
    __u32 entries;       // the offset of ArrayBasedContext.entries
    struct static_field span_key, root_key;
};

// A class that implements Span. One that does not record has only ids.
struct span_class {
    __u64 klass;
    __u16 ids, name, parent_ids, end_time;
};

// A class that implements SpanContext.
struct ids_class {
    __u64 klass;
    __u16 trace_id, span_id, is_remote, is_valid;
};

// Where a thread's copy of a thread-local variable is.
struct tls_variable {
    __s64 offset; // from the TLS pointer, or if `module` is set, in that module's block
    __u32 module;
    // The C library's dynamic thread vector: where the pointer to it is, relative to the TLS pointer, where its length
    // is, relative to that pointer, and the size of an entry.
    __s8 vector_offset, length_offset;
    __u8 entry_bytes;
    __u8 is_known;
};

// The value of the `span_layouts` map, whose key is a pid. Each array ends at its first Klass* of 0.
struct span_layout {
    struct tls_variable thread_context; // otel_thread_ctx_v1
    __u64 exec_count;                   // as in target_entry

    struct oop_format oops;
    __u64 gc_count; // the address of the number of GCs
    __u64 string_klass;
    __s64 thread_slot;                                                          // 0 unless the rest is known
    __u16 thread_object, thread_object_is_handle, mounted_thread, continuation; // in the JavaThread
    __u16 thread_address, thread_locals, map_table, entry_key, entry_value, key_hash;
    __u16 string_value, string_coder, string_data, array_data;
    // From a carrier to the virtual thread that it runs: Thread.cont, Continuation.target, and a field of that task.
    __u16 carrier_continuation, continuation_task, task_thread;
    __u16 unused[3];
    __u64 task_klass;
    struct context_storage storages[MAX_STORAGES];
    struct span_class span_classes[MAX_SPAN_CLASSES];
    struct ids_class ids_classes[MAX_STORAGES];
};

enum span_state {
    SPAN_NONE,
    SPAN_FOUND,
    SPAN_DOUBTED, // a GC was in the way, or an object was not what it should be
};

#define SPAN_NAME_BYTES 192
#define TRACE_ID_DIGITS 32
#define SPAN_ID_DIGITS 16

// The contents of a String that should hold hexadecimal digits, of one or two bytes each.
struct sampled_id {
    __u32 size;
    __u8 digits[2 * TRACE_ID_DIGITS];
};

struct sampled_name {
    __u16 size, is_utf16;
    __u8 bytes[SPAN_NAME_BYTES];
};

// The start of the record that otel_thread_ctx_v1 points to (OTEP 4947).
struct thread_context {
    __u8 trace_id[16], span_id[8]; // big-endian
    __u8 valid, trace_flags;
    __u16 attributes_size;
    __u8 attributes[96]; // weft looks only for the id of the local root span
};

#define THREAD_CONTEXT_HEADER_BYTES 28

// A thread's current span at the time of a sample. The fields after the first three mean something only if those say
// so.
struct sampled_span {
    __u8 state;              // enum span_state, of the Java heap's span
    __u8 has_thread_context; // `thread_context` was copied
    __u8 is_root;            // the span is a local root
    __u8 is_virtual;
    __u32 gc_stamp;
    __u64 unknown_klass;     // with SPAN_DOUBTED, the class of a context or span that is not in the layout, or 0
    __u64 span, root, trace; // objects; BPF's stack has no room for them
    struct sampled_id trace_id, span_id, root_id; // `root_id` is empty unless the root is known, and is another span
    struct sampled_name name, root_name;
    struct thread_context thread_context;
};

_Static_assert(sizeof(struct span_layout) == 576 && sizeof(struct sampled_span) == 760,
               "no padding, so both compilers agree");

// BPF notes when a wait that the task scan has reported ends, at the thread's id modulo this.
#define REPORTED_END_SLOTS 2048
