#include "recorder/thread_names.h"

#include <sys/param.h>

#include "base/clock.h"
#include "capture/bpf_support.h"
#include "hotspot/thread_list.h"
#include "hotspot/virtual_threads.h"

// Scans take at most a five-hundredth of the time, except for a JVM's first one.
#define MIN_INTERVAL_NS (10 * MILLISECOND)
#define INTERVAL_PER_COST 500
#define MAX_INTERVAL_NS SECOND
#define MAX_THREADS_PER_SCAN 4096

struct thread_names {
    struct target *target;
    struct process_sink *sink;
    struct map scanned; // the Java ids of threads that a scan has named
    uint64_t due_ns;
};

struct found_thread {
    uint32_t inner_tid;
    struct sampled_thread java;
};

struct thread_names *thread_names__new(struct target *target, struct process_sink *sink)
{
    struct thread_names *names = mem_new(struct thread_names);
    *names = (struct thread_names){ .target = target, .sink = sink };
    return names;
}

void thread_names__free(struct thread_names *names)
{
    if (names)
        map__free(&names->scanned);
    free(names);
}

char *sampled_thread__name(const struct sampled_thread *thread, char into[THREAD_NAME_CAPACITY])
{
    size_t size = MIN(thread->name_size, THREAD_NAME_BYTES);
    if (thread->encoding != NAME_UTF8)
        return java_string_to_utf8(thread->name, size, thread->encoding == NAME_UTF16, into, THREAD_NAME_CAPACITY);
    *(char *)mempcpy(into, thread->name, size) = '\0';
    return into;
}

static const struct symbol *name_of(const struct thread_names *names, const struct sampled_thread *thread)
{
    char text[THREAD_NAME_CAPACITY];
    return dictionary__text(process_sink__dictionary(names->sink), sampled_thread__name(thread, text));
}

static void add_found(struct thread_names *names, const struct found_thread *found)
{
    map__put_number(&names->scanned, found->java.id, 1);
    pid_t tid = found->inner_tid ? target__outer_tid(names->target, (pid_t)found->inner_tid) : 0;
    if (tid > 0 && process_sink__has_room(names->sink))
        process_sink__java_thread(names->sink, tid, name_of(names, &found->java), found->java.id);
}

bool thread_names__scan(struct thread_names *names, struct jvm *jvm)
{
    uint64_t start_ns = clock_now_ns();
    if (!jvm || !jvm->heap)
        return true;
    if (start_ns < names->due_ns || !jvm->jvm_offsets.java.thread_id)
        return false;

    struct java_heap *heap = jvm->heap;
    thread_addresses addresses = { 0 };
    ARRAY(struct found_thread) found = { 0 };
    java_heap__begin(heap);
    thread_list__addresses(heap, &addresses);
    if (names->scanned.count > 2 * addresses.count + MAX_THREADS_PER_SCAN)
        map__clear(&names->scanned);
    // From the newest thread to the first that is known. A linked list starts with the newest, and an array ends with
    // it.
    bool is_linked = java_heap__layout(heap)->thread_next >= 0;
    for (size_t i = 0; i < addresses.count && found.count < MAX_THREADS_PER_SCAN && !java_heap__has_doubt(heap); i++) {
        struct listed_thread thread;
        if (!thread_list__at(heap, addresses.items[is_linked ? i : addresses.count - 1 - i], &thread) ||
            !thread.java_id)
            continue;
        if (map__number(&names->scanned, thread.java_id))
            break;
        array__push(&found, (struct found_thread){ .inner_tid = thread.inner_tid });
        sampled_thread__read(&found.items[found.count - 1].java, heap, thread.object);
    }
    bool is_sure = java_heap__end(heap), is_first = names->scanned.count == 0;
    for (size_t i = 0; is_sure && i < found.count; i++)
        add_found(names, &found.items[i]);
    array__free(&addresses);
    array__free(&found);
    uint64_t interval_ns = is_first && is_sure ? 0 : INTERVAL_PER_COST * (clock_now_ns() - start_ns);
    names->due_ns = start_ns + MIN(MAX(interval_ns, MIN_INTERVAL_NS), MAX_INTERVAL_NS);
    return is_sure;
}

// Reads the thread of a snapshot without a name. By now the JavaThread may be another's, so the tid must match.
static bool read_late(struct thread_names *names, struct java_heap *heap, const struct snapshot *snapshot,
                      struct sampled_thread *java)
{
    struct listed_thread thread;
    java_heap__begin(heap);
    bool is_found = thread_list__at(heap, snapshot->jvm.thread, &thread);
    if (is_found)
        sampled_thread__read(java, heap, thread.object);
    return is_found && java_heap__end(heap) &&
           target__outer_tid(names->target, (pid_t)thread.inner_tid) == (pid_t)snapshot->record.tid;
}

static const struct thread *platform_thread(struct thread_names *names, struct jvm *jvm, const struct thread *thread,
                                            const struct snapshot *snapshot)
{
    const struct sampled_thread *java = snapshot && snapshot->platform.id ? &snapshot->platform : NULL;
    bool is_unread = snapshot && !(snapshot->flags & SNAPSHOT_THREADS_READ) && jvm && jvm->heap;
    // A thread that the task scan has found blocked may have been renamed since its last sample.
    struct sampled_thread late;
    if (is_unread && snapshot->record.type == RECORD_WAIT_ONGOING && read_late(names, jvm->heap, snapshot, &late))
        java = &late;
    if (java)
        return process_sink__rename(names->sink, thread, name_of(names, java), java->id);
    if (thread->info.java_name)
        return thread;

    if (is_unread)
        thread_names__scan(names, jvm);
    const struct thread *now = process_sink__find_thread(names->sink, thread->info.tid);
    return now && now->info.java_name ? now : thread;
}

const struct thread *thread_names__of(struct thread_names *names, struct jvm *jvm, const struct thread *thread,
                                      const struct snapshot *snapshot)
{
    thread = platform_thread(names, jvm, thread, snapshot);
    // During a GC pause BPF reads no thread at all. The task scan's snapshots are counted when they are completed.
    bool is_unread = snapshot && !(snapshot->flags & SNAPSHOT_THREADS_READ) && !snapshot->mounted.id &&
                     snapshot->record.type != RECORD_WAIT_ONGOING && snapshot_has_continuation(snapshot) && jvm &&
                     jvm->heap && kernel_has_task_helpers();
    if (is_unread || (snapshot && snapshot->flags & SNAPSHOT_THREADS_DOUBTED))
        process_sink__count_loss(names->sink, LOSS_JAVA_OBJECT, 1);
    if (!snapshot || !snapshot->mounted.id)
        return thread;
    return process_sink__virtual_thread(names->sink, thread, name_of(names, &snapshot->mounted), snapshot->mounted.id);
}
