#include "recorder/lock_reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/text.h"
#include "hotspot/locks.h"
#include "hotspot/thread_containers.h"
#include "hotspot/virtual_threads.h"
#include "recorder/thread_names.h"

// A search for an owner reads every thread. These limit how many there are, and how many answers are remembered.
#define SEARCHES_PER_STEP 32
#define MAX_KNOWN_IDS 16384
#define NO_THREAD UINT64_MAX // in a map, for an owner that has ended or is a virtual thread

// Some offsets are missing while the JVM starts, and others until it first uses a lock. They are looked for again at
// this interval, and the threads are examined again after a fraction of the time so far.
#define RETRY_NS (20 * MILLISECOND)
#define EXAMINATIONS_PER_AGE 8
#define STARTING_NS (2 * SECOND)
#define MAX_KNOWN_CLASSES 1024

#define AGENT_ADVICE "--java-stacks=agent has the agent record them"

struct lock_reader {
    struct process_state *process;
    struct lock_config config;
    bool is_configured;
    uint64_t first_try_ns, next_try_ns, next_examination_ns;
    struct map tids_by_id;
    // An address can be reused, so these two last for one step.
    struct map tids_by_address, types_by_klass;
    struct map virtual_threads; // by id, or NO_THREAD; they are not referenced, so these too last for one step
    struct map last_types;      // the same, referenced and kept for the last waits of a JVM that has exited
    unsigned searches;
    struct owner_search anonymous;
};

struct lock_reader *lock_reader__new(struct process_state *process)
{
    struct lock_reader *reader = mem_new(struct lock_reader);
    reader->process = process;
    reader->anonymous.limit = SEARCHES_PER_STEP;
    return reader;
}

static void forget_types(struct lock_reader *reader)
{
    map__each (slot, &reader->last_types)
        dictionary_unref(slot->value);
    map__free(&reader->last_types);
}

void lock_reader__free(struct lock_reader *reader)
{
    if (!reader)
        return;
    map__free(&reader->tids_by_id);
    map__free(&reader->anonymous.threads_by_monitor);
    map__free(&reader->tids_by_address);
    map__free(&reader->types_by_klass);
    map__free(&reader->virtual_threads);
    forget_types(reader);
    free(reader);
}

static struct jvm *readable_jvm(const struct lock_reader *reader)
{
    struct jvm *jvm = process_state__jvm(reader->process);
    return jvm && jvm_locks__are_readable(jvm) ? jvm : NULL;
}

static void configure(struct lock_reader *reader, struct jvm *jvm, uint64_t now_ns)
{
    reader->first_try_ns = reader->first_try_ns ? reader->first_try_ns : now_ns;
    if (!reader->is_configured && now_ns >= reader->next_try_ns) {
        bool examines = now_ns >= reader->next_examination_ns;
        if (examines)
            reader->next_examination_ns = now_ns + (now_ns - reader->first_try_ns) / EXAMINATIONS_PER_AGE;
        reader->next_try_ns = now_ns + RETRY_NS;
        reader->is_configured = jvm_locks__configure(jvm, &reader->config, examines);
    }
}

bool lock_reader__poll(struct lock_reader *reader, bool is_prepared, uint64_t now_ns)
{
    const struct process_state *process = reader->process;
    map__clear(&reader->tids_by_address);
    map__clear(&reader->types_by_klass);
    map__clear(&reader->virtual_threads);
    if (reader->tids_by_id.count > MAX_KNOWN_IDS)
        map__clear(&reader->tids_by_id);
    if (reader->anonymous.threads_by_monitor.count > MAX_KNOWN_IDS)
        map__clear(&reader->anonymous.threads_by_monitor);
    reader->searches = reader->anonymous.count = 0;

    const struct agent_request *request = &process->config.agent;
    reader->config.threshold_ns = request->locks ? MAX(request->lock_ns, 1) : 0;
    if (!request->locks || process->ended_ns)
        return false;
    struct jvm *jvm = readable_jvm(reader);
    reader->config.is_jvm = process->is_jvm && (jvm || !is_prepared || reader->first_try_ns);
    if (jvm) {
        configure(reader, jvm, now_ns);
    } else if (process->is_jvm && !reader->config.is_jvm && !process->config.is_forked_without_exec) {
        process_sink__open_gap(process->emitter, "locks", event_kind_name(EVENT_MONITOR),
                               "weft cannot read this JVM's locks, so monitors and parks are missing; " AGENT_ADVICE);
    }
    return jvm && !reader->config.statistics && now_ns < reader->first_try_ns + STARTING_NS;
}

const struct lock_config *lock_reader__config(const struct lock_reader *reader)
{
    return &reader->config;
}

static bool read_mutex(const struct lock_reader *reader, uint64_t address, struct glibc_mutex *mutex)
{
    return address && memory__read(&target__view(reader->process->target)->memory, address, mutex, sizeof(*mutex)) &&
           may_be_mutex(mutex);
}

// Every waiter that resumes makes BPF open a hold, so if there is none, the lock has not changed hands during the wait.
static void begin_hold(const struct lock_reader *reader, const struct lock_wait *wait, uint64_t owner)
{
    const struct target_view *view = target__view(reader->process->target);
    // BPF compares the owner with the monitor's own word, which may be anonymous.
    if (wait->kind == LOCK_MONITOR &&
        memory__read(&view->memory, wait->address + reader->config.monitor_owner, &owner, WORD))
        owner = monitor_owner(owner);
    if (owner)
        capture__begin_hold(reader->process->session->capture, view->pid, wait->address,
                            &(struct open_hold){ wait->since_ns, owner, .has_owners = true });
}

// Whether the kernel shows the thread running, or blocked with another stack pointer.
static bool has_moved_on(const struct lock_reader *reader, uint32_t tid, uint64_t sp)
{
    char path[32], expected[32];
    snprintf(path, sizeof(path), "task/%u/syscall", tid);
    snprintf(expected, sizeof(expected), " 0x%" PRIx64 " ", sp);
    struct buffer call = { 0 };
    bool has_moved =
        target__read_proc(reader->process->target, path, &call) == 0 && !strstr(buffer__text(&call), expected);
    buffer__free(&call);
    return has_moved;
}

void lock_reader__classify(struct lock_reader *reader, uint32_t tid, struct lock_wait *wait, uint64_t tls, uint64_t sp)
{
    struct lock_wait found = *wait;
    struct glibc_mutex mutex;
    uint64_t owner = 0;
    found.kind = LOCK_NONE;
    if (reader->config.is_jvm) {
        struct jvm *jvm = readable_jvm(reader);
        if (!jvm || !reader->config.pending_monitor)
            return;
        found.java_thread = jvm_locks__java_thread(jvm, tls, sp);
        if (found.java_thread && !jvm_locks__read_wait(jvm, &reader->config, &reader->anonymous, &found, &owner))
            return;
    }
    if (found.kind == LOCK_NONE && read_mutex(reader, wait->address, &mutex)) {
        owner = mutex_owner(&mutex);
        found.kind = LOCK_MUTEX;
        found.address = wait->address;
    }
    // The thread is read some time after its stack was taken, and may be in another wait by then.
    if (found.kind != LOCK_NONE && has_moved_on(reader, tid, sp))
        return;
    found.first_address = found.address;
    *wait = found;
    if (found.kind >= LOCK_MONITOR)
        begin_hold(reader, wait, owner);
}

// The thread is looked at after the owner, so if it still sleeps, that owner is not the thread having just got the
// mutex.
static enum wait_status check_mutex(const struct lock_reader *reader, uint32_t tid, uint64_t address, uint64_t *owner)
{
    struct glibc_mutex mutex;
    char path[32], expected[48];
    snprintf(path, sizeof(path), "task/%u/syscall", tid);
    snprintf(expected, sizeof(expected), "%d 0x%" PRIx64 " ", SYS_futex, address);
    struct buffer call = { 0 };
    enum wait_status status = STATUS_UNREAD;
    if (read_mutex(reader, address, &mutex) && target__read_proc(reader->process->target, path, &call) == 0) {
        *owner = mutex_owner(&mutex);
        status = text_starts_with(buffer__text(&call), expected) ? STATUS_SAME_LOCK : STATUS_ENDED;
    }
    buffer__free(&call);
    return status;
}

enum wait_status lock_reader__check(struct lock_reader *reader, uint32_t tid, struct lock_wait *wait, uint64_t *owner)
{
    if (wait->kind == LOCK_MUTEX)
        return check_mutex(reader, tid, wait->address, owner);
    struct jvm *jvm = readable_jvm(reader);
    struct lock_wait now = *wait;
    if (!jvm || !jvm_locks__read_wait(jvm, &reader->config, &reader->anonymous, &now, owner))
        return STATUS_UNREAD;
    // A synchronizer may have moved, and the same GC has then emptied the thread's TLAB.
    bool is_monitor = wait->kind == LOCK_MONITOR;
    if (now.kind != wait->kind || (is_monitor ? now.address != wait->address : now.klass != wait->klass) ||
        (now.attempt && wait->attempt && now.attempt != wait->attempt))
        return STATUS_ENDED;
    wait->klass = now.klass;
    return (is_monitor ? reader->config.statistics : reader->config.tlab_top) ? STATUS_SAME_WAIT : STATUS_SAME_LOCK;
}

// A holder may never have been sampled, and then only /proc has its name. That also proves that it is a thread of this
// process.
static uint32_t name_thread(const struct lock_reader *reader, uint32_t inner_tid)
{
    struct target *target = reader->process->target;
    uint32_t tid = inner_tid ? target__outer_tid(target, (pid_t)inner_tid) : 0;
    char path[32];
    snprintf(path, sizeof(path), "task/%u/comm", tid);
    struct buffer name = { 0 };
    if (tid && target__read_proc(target, path, &name) == 0 && name.size) {
        name.size--; // the newline
        process_sink__thread(reader->process->emitter, tid, buffer__text(&name));
    } else {
        tid = 0;
    }
    buffer__free(&name);
    return tid;
}

// The owners of mutexes are small numbers, so they cannot be taken for addresses.
static struct map *tids_of(struct lock_reader *reader, enum lock_kind kind)
{
    return lock_config__has_ids(&reader->config, kind) ? &reader->tids_by_id : &reader->tids_by_address;
}

// The thread is given without a carrier, since it may have had several while it held the lock.
static const struct thread *virtual_owner(struct lock_reader *reader, uint64_t java_id)
{
    struct jvm *jvm = readable_jvm(reader);
    uint64_t known = map__number(&reader->virtual_threads, java_id);
    if (known || !jvm || !jvm->jvm_offsets.java.chunk_stack || reader->virtual_threads.count >= SEARCHES_PER_STEP)
        return known == NO_THREAD ? NULL : map__get(&reader->virtual_threads, java_id);
    struct sampled_thread found;
    java_heap__begin(jvm->heap);
    sampled_thread__read(&found, jvm->heap, thread_containers_find(jvm->heap, java_id));
    if (!java_heap__end(jvm->heap) || !found.id) {
        map__put_number(&reader->virtual_threads, java_id, NO_THREAD);
        return NULL;
    }
    char name[THREAD_NAME_CAPACITY];
    const struct thread *thread = process_sink__virtual_thread(
        reader->process->emitter, NULL, dictionary__text(jvm->vm.dict, sampled_thread__name(&found, name)), java_id);
    map__put(&reader->virtual_threads, java_id, thread);
    return thread;
}

const struct thread *lock_reader__owner(struct lock_reader *reader, enum lock_kind kind, uint64_t owner)
{
    uint64_t tid = owner ? map__number(tids_of(reader, kind), owner) : NO_THREAD;
    if (!tid) {
        uint32_t inner_tid = owner;
        struct jvm *jvm = readable_jvm(reader);
        if (kind != LOCK_MUTEX &&
            (!jvm || reader->searches++ >= SEARCHES_PER_STEP ||
             !jvm_locks__owner_tid(jvm, lock_config__has_ids(&reader->config, kind), owner, &inner_tid)))
            return NULL;
        tid = name_thread(reader, inner_tid);
        map__put_number(tids_of(reader, kind), owner, tid = tid ? tid : NO_THREAD);
    }
    if (tid == NO_THREAD && owner && lock_config__has_ids(&reader->config, kind))
        return virtual_owner(reader, owner);
    return tid == NO_THREAD ? NULL : process_sink__thread(reader->process->emitter, tid, NULL);
}

const struct thread *lock_reader__holder(struct lock_reader *reader, const struct lock_record *record)
{
    const struct lock_hold *hold = &record->hold;
    if (!hold->is_current || !record->record.tid)
        return lock_reader__owner(reader, hold->kind, hold->owner);
    map__put_number(tids_of(reader, hold->kind), hold->owner, record->record.tid);
    return process_sink__thread(reader->process->emitter, record->record.tid, hold->thread_name);
}

const struct type *lock_reader__class(struct lock_reader *reader, uint64_t klass)
{
    const struct type *type = map__get(&reader->types_by_klass, klass);
    struct jvm *jvm = readable_jvm(reader);
    if (type || !klass || !jvm)
        return type;
    if (!(type = jvm_locks__class(jvm, klass)))
        return target__alive(reader->process->target) ? NULL : map__get(&reader->last_types, klass);
    if (reader->last_types.count == MAX_KNOWN_CLASSES)
        forget_types(reader);
    dictionary_ref(type);
    dictionary_unref(map__get(&reader->last_types, klass));
    map__put(&reader->last_types, klass, type);
    map__put(&reader->types_by_klass, klass, type);
    return type;
}
