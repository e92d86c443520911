#include "repository/pins.h"

#include <string.h>
#include <sys/wait.h>

struct ranked {
    const struct incident *incident;
    unsigned rank; // the lowest is served first
};

enum { RANK_REPEAT = 1, RANK_NO_CRASH = 2, RANK_EXPIRED = 4 };

// A supervisor restarts a JVM under the same names, with a new pid and a new container id.
static bool is_same_service(const struct death *a, const struct death *b)
{
    const struct container_info *x = &a->container_info, *y = &b->container_info;
    return death__cause(a) == death__cause(b) && strcmp(a->program.text, b->program.text) == 0 &&
           strcmp(x->pod, y->pod) == 0 && strcmp(x->pod_namespace, y->pod_namespace) == 0 &&
           strcmp(x->container, y->container) == 0;
}

// HotSpot exits with 3 under -XX:+ExitOnOutOfMemoryError. A container's first process ignores its own SIGABRT, and
// glibc's abort can then end in an exit with 127.
static bool is_likely_crash(const struct death *death)
{
    enum death_cause cause = death__cause(death);
    if (cause == DEATH_BY_STATUS)
        return WEXITSTATUS(death->status) == 3 || WEXITSTATUS(death->status) == 127;
    return cause != DEATH_BY_KILL;
}

// A crash loop must not push out other incidents, nor its own first one, which may have set off the rest. Nor must
// failing commands, or services that are killed whenever they are stopped, push out a crash.
static unsigned rank_of(const struct incident *incident, const struct incident_list *incidents, uint64_t oldest_ns)
{
    if (incident->death.time_ns < oldest_ns)
        return RANK_EXPIRED;
    bool has_earlier = false, has_later = false;
    array__each (other, &incidents->all) {
        if (other->death.time_ns >= oldest_ns && is_same_service(&incident->death, &other->death)) {
            has_earlier |= other < incident;
            has_later |= other > incident;
        }
    }
    return (is_likely_crash(&incident->death) ? 0 : RANK_NO_CRASH) + (has_earlier && has_later ? RANK_REPEAT : 0);
}

static int by_rank_then_newest(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->incident < b->incident) - (a->incident > b->incident);
}

// The caller frees the result, which has an item for each incident.
static struct ranked *rank_all(const struct incident_list *incidents, uint64_t oldest_ns)
{
    struct ranked *order = mem_zeroed(incidents->all.count + 1, sizeof(*order));
    for (size_t i = 0; i < incidents->all.count; i++)
        order[i] = (struct ranked){ &incidents->all.items[i], rank_of(&incidents->all.items[i], incidents, oldest_ns) };
    qsort(order, incidents->all.count, sizeof(*order), by_rank_then_newest);
    return order;
}

// Goes back from the death, so that an incident which does not fit keeps its last moments. Returns the bytes it took.
static uint64_t pin_incident(stored_chunk_array *chunks, const struct incident *incident, uint64_t room)
{
    uint64_t taken = 0;
    for (size_t i = chunks->count; i-- > 0;) {
        struct stored_chunk *chunk = &chunks->items[i];
        if (chunk->is_pinned || !incident__overlap_ns(incident, chunk->start_ns, chunk->end_ns))
            continue;
        if (chunk->bytes > room - taken)
            break;
        chunk->is_pinned = true;
        taken += chunk->bytes;
    }
    return taken;
}

uint64_t pins_choose(stored_chunk_array *chunks, const struct incident_list *incidents, struct pin_limits limits)
{
    array__each (chunk, chunks)
        chunk->is_pinned = false;
    uint64_t bytes = 0;
    struct ranked *order = rank_all(incidents, limits.oldest_ns);
    for (size_t i = 0; i < incidents->all.count && order[i].rank != RANK_EXPIRED; i++)
        bytes += pin_incident(chunks, order[i].incident, limits.bytes - bytes);
    free(order);
    return bytes;
}

static bool has_chunk(const stored_chunk_array *chunks, const struct incident *incident)
{
    array__each (chunk, chunks) {
        if (incident__overlap_ns(incident, chunk->start_ns, chunk->end_ns))
            return true;
    }
    return false;
}

static void remove_incident(struct incident_list *incidents, size_t index)
{
    struct incident *incident = &incidents->all.items[index];
    memmove(incident, incident + 1, (--incidents->all.count - index) * sizeof(*incident));
}

bool pins_prune(const stored_chunk_array *chunks, struct incident_list *incidents, struct pin_limits limits,
                uint64_t open_ns)
{
    size_t before = incidents->all.count;
    for (size_t i = before; i-- > 0;) {
        const struct incident *incident = &incidents->all.items[i];
        if (incident__until_ns(incident) <= open_ns && !has_chunk(chunks, incident))
            remove_incident(incidents, i);
    }
    while (incidents->all.count > MAX_INCIDENTS) {
        struct ranked *order = rank_all(incidents, limits.oldest_ns);
        remove_incident(incidents, order[incidents->all.count - 1].incident - incidents->all.items);
        free(order);
    }
    return incidents->all.count < before;
}
