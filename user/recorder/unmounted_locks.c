#include "recorder/unmounted_locks.h"

#include <sys/param.h>

#include "hotspot/thread_list.h"
#include "recorder/thread_names.h"

void sampled_lock__read(struct sampled_lock *copy, struct jvm *jvm, const struct awaited_lock *lock, uint64_t holder)
{
    struct java_heap *heap = jvm->heap;
    const struct java_class *class = java_heap__class_of(heap, lock->object);
    *copy = (struct sampled_lock){ .kind = class ? lock->kind : LOCK_NONE, .address = lock->address };
    if (!class)
        return;
    copy->type = dictionary__type(jvm->vm.dict, dictionary__text(jvm->vm.dict, class->name),
                                  class->is_boot ? TYPE_BOOTSTRAP : TYPE_APPLICATION);
    if (!holder)
        return;
    struct listed_thread platform;
    sampled_thread__read(&copy->holder, heap, holder);
    copy->has_virtual_holder = is_virtual_thread(heap, holder);
    thread_list__of_object(heap, platform_thread_of(heap, holder), &platform);
    copy->holder_inner_tid = platform.inner_tid;
}

static const struct thread *holder_of(const struct sampled_lock *lock, struct process_state *process, bool with_carrier)
{
    struct process_sink *sink = process->emitter;
    char text[THREAD_NAME_CAPACITY];
    const struct symbol *name =
        dictionary__text(process_sink__dictionary(sink), sampled_thread__name(&lock->holder, text));
    bool wants_tid = lock->holder_inner_tid && (with_carrier || !lock->has_virtual_holder);
    pid_t tid = wants_tid ? target__outer_tid(process->target, (pid_t)lock->holder_inner_tid) : 0;
    if (lock->has_virtual_holder)
        return process_sink__virtual_thread(sink, tid > 0 ? process_sink__thread(sink, tid, NULL) : NULL, name,
                                            lock->holder.id);
    return tid > 0 ? process_sink__java_thread(sink, tid, name, lock->holder.id) : NULL;
}

struct event sampled_lock__event(const struct sampled_lock *lock, struct process_state *process, bool with_carrier)
{
    return (struct event){ .kind = lock->kind == LOCK_MONITOR ? EVENT_MONITOR : EVENT_PARK,
                           .type = lock->type,
                           .lock = { .holder = lock->holder.id ? holder_of(lock, process, with_carrier) : NULL,
                                     .id = lock->address,
                                     .is_sampled = true } };
}

void lock_event__ref(const struct event *event)
{
    dictionary_ref(event->thread);
    dictionary_ref(event->stack);
    dictionary_ref(event->type);
    dictionary_ref(event->context.labels);
    dictionary_ref(event->lock.holder);
}

void lock_event__unref(const struct event *event)
{
    dictionary_unref(event->thread);
    dictionary_unref(event->stack);
    dictionary_unref(event->type);
    dictionary_unref(event->context.labels);
    dictionary_unref(event->lock.holder);
}

static bool is_alike(const struct event *a, const struct event *b)
{
    return a->kind == b->kind && a->thread == b->thread && a->stack == b->stack && a->type == b->type &&
           a->lock.holder == b->lock.holder && event_context__equals(&a->context, &b->context);
}

void lock_samples__add(struct lock_samples *samples, const struct event *event)
{
    uint64_t key = ((uint64_t)event->thread->entry.id << 32 | event->stack->entry.id) * map_multiplier;
    key += (uintptr_t)event->lock.holder + event->context.span_id;
    struct event *sum;
    while ((sum = map__get(&samples->pending, key)) && !is_alike(sum, event))
        key++;
    if (!sum) {
        map__put(&samples->pending, key, mem_copy(event, sizeof(*event)));
        lock_event__ref(event);
        return;
    }
    sum->duration_ns = event__end_ns(event) - sum->time_ns;
    sum->weight += event->weight;
    if (sum->lock.id != event->lock.id)
        sum->lock.id = 0;
}

void lock_samples__flush(struct lock_samples *samples, struct process_sink *sink)
{
    map__each (slot, &samples->pending) {
        struct event *sum = slot->value;
        sum->duration_ns = MIN(sum->duration_ns, sum->weight); // other tools add up the durations
        if (sink)
            process_sink__emit(sink, sum);
        lock_event__unref(sum);
        free(sum);
    }
    map__free(&samples->pending);
}
