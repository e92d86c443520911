#include "recorder/memory_guard.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "capture/programs.h"
#include "host/procfs.h"

// The verifier's work, the kernel's types and its symbols, which are all in memory at once during the start.
#define SAMPLING_BYTES (28 * MIB)
#define PROGRAM_BYTES (3 * MIB) // what the kernel keeps for the programs, their maps and the side band
#define FINISHING_BYTES (6 * MIB)
#define GROWTH_PER_SECOND (512 * MIB) // about as fast as a loader reads symbols
#define SHORT_BELOW_BYTES (3 * FINISHING_BYTES)
#define OOM_SCORE_ADJ "/proc/self/oom_score_adj"

struct memory_guard {
    struct cgroup_memory *cgroup;
    uint64_t limit;
    uint64_t kernel_bytes; // charged to the cgroup, but missing from its statistics
    uint64_t spare, due_ns;
    struct buffer first_score;
    bool has_offered;
};

struct memory_guard *memory_guard__new(void)
{
    struct memory_guard *guard = mem_new(struct memory_guard);
    SCOPED_FD self = procfs_open(getpid());
    guard->cgroup = cgroup_memory__open(self);
    file_read_at(AT_FDCWD, OOM_SCORE_ADJ, KIB, &guard->first_score);
    return guard;
}

void memory_guard__free(struct memory_guard *guard)
{
    if (!guard)
        return;
    cgroup_memory__free(guard->cgroup);
    buffer__free(&guard->first_score);
    free(guard);
}

static uint64_t spare_bytes(struct memory_guard *guard)
{
    uint64_t used;
    cgroup_memory__read(guard->cgroup, &used, &guard->limit);
    if (!guard->limit)
        return UINT64_MAX;
    if (used + GROWTH_PER_SECOND > guard->limit)
        used = cgroup_memory__pinned(guard->cgroup) + guard->kernel_bytes;
    return used < guard->limit ? guard->limit - used : 0;
}

// The rings may take half of what is left beside the start's needs. Returns their size in all.
static uint64_t fit_rings(struct sampling *sampling, uint64_t spare)
{
    struct ring_layout usual = programs_ring_layout(sampling), rings = usual;
    bool given = sampling->ring_bytes;
    while (!given && SAMPLING_BYTES + 2 * rings.count * rings.bytes > spare) {
        sampling->ring_bytes = rings.bytes / 2;
        rings = programs_ring_layout(sampling);
        if (rings.bytes > sampling->ring_bytes)
            break;
    }
    if (rings.bytes < usual.bytes && SAMPLING_BYTES + rings.count * rings.bytes <= spare)
        log_info("using rings of %s instead of %s, to stay within the memory limit of weft's cgroup",
                 format_size(rings.bytes).text, format_size(usual.bytes).text);
    return rings.count * rings.bytes;
}

int memory_guard__fit(struct memory_guard *guard, struct sampling *sampling, struct error *error)
{
    uint64_t spare = spare_bytes(guard), needed = 2 * FINISHING_BYTES;
    bool given = sampling->ring_bytes;
    if (sampling__any(sampling)) {
        uint64_t ring_bytes = fit_rings(sampling, spare);
        guard->kernel_bytes = ring_bytes + PROGRAM_BYTES;
        needed = SAMPLING_BYTES + ring_bytes;
    }
    if (needed > spare)
        return error__set(error, ENOMEM,
                          "weft needs %s of memory, and its cgroup has %s left of %s; raise that limit%s",
                          format_size(needed).text, format_size(spare).text, format_size(guard->limit).text,
                          given ? ", or lower --ring-size" : ", or run weft outside it");
    guard->spare = spare - (guard->limit ? guard->kernel_bytes : 0);
    // Left to itself, malloc raises this threshold, and then keeps what large tables have freed.
    if (guard->limit)
        mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    return 0;
}

bool memory_guard__update(struct memory_guard *guard, uint64_t now_ns)
{
    if (now_ns < guard->due_ns)
        return false;
    uint64_t spare = guard->spare = spare_bytes(guard);
    guard->due_ns = now_ns + (spare < GROWTH_PER_SECOND ? spare * SECOND / GROWTH_PER_SECOND : SECOND);
    return true;
}

struct memory_budget memory_guard__budget(const struct memory_guard *guard, size_t used)
{
    size_t room = MIN(guard->spare, 64 * GIB) + used;
    room -= MIN(room, FINISHING_BYTES);
    return (struct memory_budget){
        .tables = room / 2,
        .backlog = room / 8,
        .unwritten = room / 8,
        .is_short = guard->spare < SHORT_BELOW_BYTES,
    };
}

bool memory_guard__has_limit(const struct memory_guard *guard)
{
    return guard->limit;
}

bool memory_guard__is_shared_with(const struct memory_guard *guard, const struct cgroup_memory *cgroup)
{
    return cgroup_memory__contains(guard->cgroup, cgroup);
}

void memory_guard__offer_to_die_first(struct memory_guard *guard, bool offer)
{
    if (offer == guard->has_offered)
        return;
    guard->has_offered = offer;
    const char *score = offer ? "1000" : buffer__text(&guard->first_score);
    SCOPED_FD fd = open(OOM_SCORE_ADJ, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || file_write_all(fd, score, strlen(score)) != 0)
        log_debug("cannot set weft's oom_score_adj: %m");
}

int memory_guard__check(const struct memory_guard *guard, struct error *error)
{
    uint64_t spare = guard->spare;
    if (spare >= FINISHING_BYTES)
        return 0;
    return error__set(error, ENOMEM,
                      "stopped early, since weft's cgroup has only %s of memory left of %s; raise that limit, run weft "
                      "outside it, or record fewer processes",
                      format_size(spare).text, format_size(guard->limit).text);
}
