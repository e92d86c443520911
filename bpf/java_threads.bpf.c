#include "java_threads.h"

#include "oops.h"

#define MAX_CHUNK_WORDS (1 << 20)

static __always_inline const struct jvm_offsets *offsets_of(__u32 pid, __u32 exec_count)
{
    const struct target_entry *entry = pid_config_of(&(struct record){ .pid = pid, .exec_count = exec_count });
    return entry && entry->jvm_offsets.java.thread_id ? &entry->jvm_offsets : NULL;
}

// Returns false, and leaves the id 0, unless all of it could be read.
static __always_inline bool copy_thread(const struct jvm_offsets *offsets, __u64 object, struct sampled_thread *thread)
{
    const struct java_offsets *java = &offsets->java;
    struct oop_reader reader = { .format = &offsets->oops };
    __u64 name = load_reference(&reader, object, java->thread_name);
    __u64 value = load_reference(&reader, name, java->string_value);
    if (!value)
        return false;
    __u64 size = load_number(&reader, value + offsets->oops.length_offset, sizeof(__u32)) << !java->string_coder;
    thread->encoding = java->string_coder ? load_number(&reader, name + java->string_coder, 1) & 1 : NAME_UTF16;
    thread->name_size = size = clamp_max(size, THREAD_NAME_BYTES);
    __u64 id = load_word(&reader, object + java->thread_id);
    if (bpf_probe_read_user(thread->name, size, (void *)(value + java->string_data)) || reader.failed)
        return false;
    thread->id = id;
    return true;
}

__noinline int copy_java_threads(struct snapshot *snapshot)
{
    const struct jvm_offsets *offsets = snapshot ? offsets_of(snapshot->record.pid, snapshot->record.exec_count) : NULL;
    if (!offsets || !offsets->thread_slot)
        return 0;
    const struct java_offsets *java = &offsets->java;
    struct oop_reader reader = { .format = &offsets->oops };
    __u64 thread = snapshot->jvm.thread;
    if (thread && is_gc_active(&reader))
        return 0;

    // The GC's threads have a smaller structure, where these offsets mean nothing. A JavaThread's object points back.
    __u64 object = load_thread_object(&reader, offsets, thread);
    if (!object || load_word(&reader, object + java->thread_address) != thread) {
        snapshot->flags |= SNAPSHOT_THREADS_READ;
        return 0;
    }
    if (copy_thread(offsets, object, &snapshot->platform))
        snapshot->flags |= SNAPSHOT_THREADS_READ;
    if (!java->chunk_stack || !snapshot->jvm.of_thread[JVM_CONTINUATION_WORD])
        return 0;

    __u64 mounted = load_handle(&reader, thread + java->mounted_thread);
    if (mounted != object && !copy_thread(offsets, mounted, &snapshot->mounted))
        snapshot->flags |= SNAPSHOT_THREADS_DOUBTED;
    if (java->pending_monitor && load_word(&reader, thread + java->pending_monitor))
        snapshot->flags |= SNAPSHOT_ENTERS_MONITOR;
    return 0;
}

__noinline int next_chunk(struct chunk_cursor *cursor)
{
    const struct jvm_offsets *offsets = cursor && cursor->next ? offsets_of(cursor->pid, cursor->exec_count) : NULL;
    if (!offsets)
        return 0;
    const struct java_offsets *java = &offsets->java;
    struct oop_reader reader = { .format = &offsets->oops };
    __u64 chunk = cursor->next;
    __u64 sp = load_number(&reader, chunk + java->chunk_sp, sizeof(__u32));
    __u64 bottom = load_number(&reader, chunk + java->chunk_bottom, sizeof(__u32));
    if (java->chunk_arguments)
        bottom -= load_number(&reader, chunk + java->chunk_arguments, sizeof(__u32));
    if (reader.failed || sp < 2 || bottom > MAX_CHUNK_WORDS)
        return 0;
    cursor->address = chunk + java->chunk_stack + sizeof(__u64) * (sp - 2);
    cursor->size = sp < bottom ? sizeof(__u64) * (bottom - sp + 2) : 0;
    cursor->next = load_reference(&reader, chunk, java->chunk_parent);
    return 1;
}

// Returns the newest chunk of the continuation that the JavaThread is running.
__noinline __u64 first_chunk(const struct jvm_offsets *offsets, __u64 thread)
{
    if (!offsets)
        return 0;
    const struct java_offsets *java = &offsets->java;
    struct oop_reader reader = { .format = &offsets->oops };
    if (!thread || !load_word(&reader, thread + offsets->thread_offsets[JVM_CONTINUATION_WORD]) ||
        is_gc_active(&reader))
        return 0;
    __u64 continuation =
        load_reference(&reader, load_thread_object(&reader, offsets, thread), java->thread_continuation);
    // A nested continuation is the thread's own a moment before it is entered, so its chunks may not be the stack's.
    if (load_reference(&reader, continuation, java->continuation_parent) || reader.failed)
        return 0;
    return load_reference(&reader, continuation, java->continuation_tail);
}

__noinline int find_chunks(const struct sample_params *params, struct chunk_cursor *cursor, __u64 used)
{
    if (!params || !cursor || params->flags & SNAPSHOT_TRUNCATED || params->stack_size > MAX_CHUNK_ROOM)
        return 0;
    *cursor = (struct chunk_cursor){ .pid = params->record.pid, .exec_count = params->record.exec_count };
    const struct jvm_offsets *offsets = offsets_of(cursor->pid, cursor->exec_count);
    if (!offsets || !offsets->java.chunk_stack || !offsets->thread_slot)
        return 0;
    __u64 thread = 0;
    bpf_probe_read_user(&thread, sizeof(thread), (void *)(params->tls + offsets->thread_slot));
    __u64 first = cursor->next = first_chunk(offsets, thread);
    for (int i = 0; i < MAX_CHUNKS && next_chunk(cursor); i++)
        cursor->total += sizeof(__u64) + cursor->size;
    cursor->next = first;
    return cursor->total > sizeof(__u64) &&
           (params->stack_size + cursor->total <= USUAL_CHUNK_ROOM || used + 2 * MAX_CHUNK_ROOM < ring_size / 2);
}
