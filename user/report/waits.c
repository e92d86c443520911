#include "report/waits.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "report/frame_names.h"
#include "report/ranking.h"

#define PRECISION_BITS 6

uint32_t duration_class(uint64_t ns)
{
    int shift = ns >> PRECISION_BITS ? 63 - __builtin_clzll(ns) - PRECISION_BITS : 0;
    return ((uint32_t)shift << PRECISION_BITS) + (uint32_t)(ns >> shift);
}

static void add_duration(struct wait_group *group, uint64_t ns, double count)
{
    uint32_t key = duration_class(ns);
    size_t low = 0, high = group->durations.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (group->durations.items[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    array__reserve(&group->durations, 1);
    struct duration_bucket *bucket = &group->durations.items[low];
    if (low == group->durations.count || bucket->key != key) {
        memmove(bucket + 1, bucket, (group->durations.count++ - low) * sizeof(*bucket));
        *bucket = (struct duration_bucket){ .key = key };
    }
    bucket->count += count;
    bucket->sum_ns += count * (double)ns;
    group->count += count;
}

// One line of code has a different frame for each way in which it is compiled. The first frame seen stands for them
// all.
static const struct frame *site_of(struct waits *waits, const struct stack *stack)
{
    const struct frame *site = map__get(&waits->sites, (uintptr_t)stack);
    if (site)
        return site;
    site = stack->frames[stack_call_site(stack)];
    uint64_t place = 1ULL << 63 | (uint64_t)site->method->entry.id << 32 | site->line; // no pointer is that high
    if (map__get(&waits->sites, place))
        site = map__get(&waits->sites, place);
    map__put(&waits->sites, place, site);
    map__put(&waits->sites, (uintptr_t)stack, site);
    return site;
}

static void add_lock_wait(struct wait_group *group, const struct event *event)
{
    group->unfinished += event->lock.unfinished;
    group->has_holds |= event->lock.has_holds && !event_is_condition_wait(event);
    if (!event->lock.has_holds && event->lock.holder)
        totals_add(group->is_sampled ? &group->others : &group->named_holders, event->lock.holder, event->weight);
}

// Whether a lock was contended is told by its class, which works for any recorder's files. A class that weft does not
// know counts as a lock if it had an owner. A semaphore has none, but its permits are contended just the same.
bool event_is_condition_wait(const struct event *event)
{
    if (event->kind != EVENT_PARK || event->lock.holder)
        return false;
    const char *name = event->type ? event->type->name->text : "";
    return !strstr(name, "ReentrantLock$") && !strstr(name, "ReentrantReadWriteLock$") &&
           !strstr(name, "StampedLock") && !strstr(name, "Semaphore$");
}

double event_wait_count(const struct event *event)
{
    return event->duration_ns && event->weight > event->duration_ns ? (double)event->weight / (double)event->duration_ns
                                                                    : 1;
}

uint64_t event_queue_weight(const struct event *event)
{
    return event->duration_ns
               ? (unsigned __int128)event->weight * MIN(event->wait.queue_ns, event->duration_ns) / event->duration_ns
               : 0;
}

// The length of "tcp" or "pipe" at the start of a descriptor's text; 0 for a file.
static size_t protocol_length(const struct symbol *file)
{
    static const char *const protocols[] = { "tcp ", "udp ", "ip ", "unix:[", "socket:[", "pipe:[" };
    for (size_t i = 0; file && i < COUNT_OF(protocols); i++) {
        if (text_starts_with(file->text, protocols[i]))
            return strcspn(protocols[i], " :");
    }
    return 0;
}

const struct frame *stable_scheduler_reason(struct dictionary *dict, const struct event *wait)
{
    const struct symbol *file = wait->wait.file;
    size_t length = protocol_length(file);
    if (file)
        file = length ? dictionary__symbol(dict, file->text, length) : dictionary__group_name(dict, file->text);
    return scheduler_reason(dict, "", wait, file ? file->text : NULL);
}

// What the reasons of one group share: a server has a socket for each client.
static const struct frame *group_reason(struct waits *waits, const struct event *event, const struct frame *reason)
{
    size_t length = event_kind_has(event->kind, KIND_SCHEDULER) ? protocol_length(event->wait.file) : 0;
    const struct frame *shared = length ? map__get(&waits->reasons, (uintptr_t)reason) : reason;
    if (!shared)
        map__put(&waits->reasons, (uintptr_t)reason, shared = stable_scheduler_reason(waits->dict, event));
    return shared;
}

static void append_shared(struct buffer *out, const char *one, size_t length, const char *other, size_t other_length)
{
    bool is_same = length == other_length && memcmp(one, other, length) == 0;
    buffer__append(out, is_same ? one : "*", is_same ? length : 1);
}

// Both are words such as "tcp", "10.0.0.1:5432" and "->". Puts a * for each host, port or inode that differs.
static const struct symbol *shared_descriptor(struct dictionary *dict, const char *one, const char *other)
{
    struct buffer text = { 0 };
    while (*one && *other) {
        size_t length = strcspn(one, " "), other_length = strcspn(other, " ");
        const char *port = memrchr(one, ':', length), *other_port = memrchr(other, ':', other_length);
        if (port && other_port) {
            append_shared(&text, one, port - one, other, other_port - other);
            buffer__append(&text, ":", 1);
            append_shared(&text, port + 1, one + length - port - 1, other_port + 1,
                          other + other_length - other_port - 1);
        } else {
            append_shared(&text, one, length, other, other_length);
        }
        one += length + (one[length] == ' ');
        other += other_length + (other[other_length] == ' ');
        buffer__append(&text, " ", *one && *other);
    }
    const struct symbol *shared = dictionary__text(dict, buffer__text(&text));
    buffer__free(&text);
    return shared;
}

struct wait_group *waits__add(struct waits *waits, const struct event *event, const struct stack *stack,
                              const struct frame *reason, bool is_idle)
{
    const struct frame *site = site_of(waits, stack);
    bool is_sampled = event_kind_has(event->kind, KIND_LOCK) && event->lock.is_sampled;
    uint64_t key =
        (uint64_t)site->entry.id << 32 | group_reason(waits, event, reason)->entry.id << 2 | is_sampled << 1 | is_idle;
    struct wait_group *group = map__get(&waits->by_key, key);
    if (!group) {
        group = mem_new(struct wait_group);
        *group = (struct wait_group){ .site = site, .reason = reason, .is_idle = is_idle, .is_sampled = is_sampled };
        map__put(&waits->by_key, key, group);
        array__push(&waits->groups, group);
    }

    add_duration(group, event->duration_ns, event_wait_count(event));
    group->total_ns += event->weight;
    bool is_scheduler_wait = event_kind_has(event->kind, KIND_SCHEDULER);
    if (is_scheduler_wait)
        group->queue_ns += event_queue_weight(event);
    if (is_scheduler_wait && event->wait.file && event->wait.file != group->file)
        group->file =
            group->file ? shared_descriptor(waits->dict, group->file->text, event->wait.file->text) : event->wait.file;
    if (event->duration_ns >= group->slowest.duration_ns) {
        group->slowest = *event;
        group->slowest.stack = stack;
    }
    if (is_scheduler_wait && event->wait.waker)
        totals_add(&group->others, event->wait.waker, event->weight);
    if (event_kind_has(event->kind, KIND_LOCK))
        add_lock_wait(group, event);
    return group;
}

static int by_total(const void *one, const void *other)
{
    const struct wait_group *a = *(struct wait_group *const *)one, *b = *(struct wait_group *const *)other;
    return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns);
}

bool wait_group__is_woken(const struct wait_group *group)
{
    const struct event *wait = &group->slowest;
    return event_kind_has(wait->kind, KIND_SCHEDULER) &&
           (wait->state == THREAD_SLEEPING || wait->state == THREAD_DISK_WAIT);
}

void waits__finish(struct waits *waits)
{
    array__each (entry, &waits->groups) {
        struct wait_group *group = *entry;
        const struct event *wait = &group->slowest;
        if (!wait_group__is_woken(group) && !group->file)
            continue;
        // Otherwise the disk, or the other end of a socket, would be blamed for a lack of CPUs.
        bool was_mostly_ready = wait_group__is_woken(group) && group->queue_ns > group->total_ns / 2;
        group->reason = scheduler_reason(waits->dict, was_mostly_ready ? "run queue, after " : "", wait,
                                         group->file ? group->file->text : NULL);
    }
    qsort((void *)waits->groups.items, waits->groups.count, sizeof(*waits->groups.items), by_total);
}

void waits__free(struct waits *waits)
{
    if (!waits)
        return;
    array__each (group, &waits->groups) {
        array__free(&(*group)->durations);
        map__free(&(*group)->others);
        map__free(&(*group)->activity);
        map__free(&(*group)->named_holders);
        free(*group);
    }
    array__free(&waits->groups);
    map__free(&waits->by_key);
    map__free(&waits->sites);
    map__free(&waits->reasons);
    free(waits);
}

uint64_t wait_group__percentile(const struct wait_group *group, double share)
{
    double seen = 0;
    array__each (bucket, &group->durations) {
        double mean = bucket->sum_ns / bucket->count;
        if ((seen += bucket->count) >= share * group->count && mean < (double)group->slowest.duration_ns)
            return (uint64_t)(mean + 0.5);
        if (seen >= share * group->count)
            break;
    }
    return group->slowest.duration_ns;
}
