#include "report/long_waits.h"

#include <string.h>

#include "base/mem.h"

static uint64_t key_of(const struct event *event)
{
    return 1ULL << 63 | (uint64_t)(event->process ? event->process->info.pid : 0) << 32 | event->thread->info.tid;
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
    if (before && continues_in(before, part)) {
        wait.time_ns = before->time_ns;
        wait.duration_ns += before->duration_ns;
        wait.weight += before->weight;
        wait.wait.queue_ns += before->wait.queue_ns;
    } else if (before) {
        waits->whole.take(waits->whole.context, before);
    }
    free(before);

    if (wait.thread && wait.wait.unfinished)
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
