#include "report/long_waits.h"

#include <string.h>

#include "base/mem.h"

static uint64_t key_of(const struct event *event)
{
    uint64_t pid = event->process ? event->process->info.pid : 0;
    return (uint64_t)event_kind_has(event->kind, KIND_LOCK) << 63 | pid << 41 | thread__key(event->thread);
}

static bool is_unfinished(const struct event *wait)
{
    return event_kind_has(wait->kind, KIND_LOCK) ? wait->lock.unfinished : wait->wait.unfinished;
}

static void join_parts(struct event *wait, const struct event *before)
{
    wait->time_ns = before->time_ns;
    wait->duration_ns += before->duration_ns;
    wait->weight += before->weight;
    if (!event_kind_has(wait->kind, KIND_LOCK)) {
        wait->wait.queue_ns += before->wait.queue_ns;
    } else if (!wait->lock.holder || (before->lock.deadlocked && !wait->lock.deadlocked)) {
        // A deadlock ends with its process, and is still one.
        wait->lock.holder = before->lock.holder;
        wait->lock.deadlocked = before->lock.deadlocked;
    }
}

static bool continues_in(const struct event *before, const struct event *part)
{
    return event__end_ns(before) == part->time_ns && before->stack == part->stack && before->state == part->state &&
           memcmp(&before->context, &part->context, sizeof(part->context)) == 0;
}

void long_waits__take(struct long_waits *waits, const struct event *part)
{
    struct event wait = *part;
    struct event *before = part->thread ? map__remove(&waits->unfinished, key_of(part)) : NULL;
    if (before && continues_in(before, part))
        join_parts(&wait, before);
    else if (before)
        waits->whole.take(waits->whole.context, before);
    free(before);

    if (wait.thread && is_unfinished(&wait))
        map__put(&waits->unfinished, key_of(&wait), mem_copy(&wait, sizeof(wait)));
    else
        waits->whole.take(waits->whole.context, &wait);
}

void long_waits__flush(struct long_waits *waits)
{
    map__each (slot, &waits->unfinished)
        waits->whole.take(waits->whole.context, slot->value);
    long_waits__free(waits);
}

void long_waits__free(struct long_waits *waits)
{
    map__each (slot, &waits->unfinished)
        free(slot->value);
    map__free(&waits->unfinished);
}
