#include "recorder/headroom.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "capture/programs.h"
#include "host/cgroup.h"
#include "host/procfs.h"

// The verifier's work, the kernel's types and its symbols, which are all in memory at once during the start.
#define SAMPLING_BYTES (28 * MIB)
#define PROGRAM_BYTES (3 * MIB) // what the kernel keeps for the programs, their maps and the side band
#define FINISHING_BYTES (6 * MIB)
#define GROWTH_PER_SECOND (512 * MIB) // about as fast as a loader reads symbols

struct headroom {
    struct cgroup_memory *cgroup;
    uint64_t limit;
    uint64_t kernel_bytes; // charged to the cgroup, but missing from its statistics
    uint64_t due_ns;
};

struct headroom *headroom__new(void)
{
    struct headroom *headroom = mem_new(struct headroom);
    SCOPED_FD self = procfs_open(getpid());
    headroom->cgroup = cgroup_memory__open(self);
    return headroom;
}

void headroom__free(struct headroom *headroom)
{
    if (headroom)
        cgroup_memory__free(headroom->cgroup);
    free(headroom);
}

static uint64_t spare_bytes(struct headroom *headroom)
{
    uint64_t used;
    cgroup_memory__read(headroom->cgroup, &used, &headroom->limit);
    if (!headroom->limit)
        return UINT64_MAX;
    if (used + GROWTH_PER_SECOND > headroom->limit)
        used = cgroup_memory__pinned(headroom->cgroup) + headroom->kernel_bytes;
    return used < headroom->limit ? headroom->limit - used : 0;
}

// A target can outgrow the limit between two checks.
static void offer_to_die_first(void)
{
    SCOPED_FD fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd < 0 || file_write_all(fd, "1000", 4) != 0)
        log_debug("cannot raise weft's oom_score_adj: %m");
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

int headroom__fit(struct headroom *headroom, struct sampling *sampling, struct error *error)
{
    uint64_t spare = spare_bytes(headroom), needed = 2 * FINISHING_BYTES;
    bool given = sampling->ring_bytes;
    if (sampling__any(sampling)) {
        uint64_t ring_bytes = fit_rings(sampling, spare);
        headroom->kernel_bytes = ring_bytes + PROGRAM_BYTES;
        needed = SAMPLING_BYTES + ring_bytes;
    }
    if (needed > spare)
        return error__set(error, ENOMEM,
                          "weft needs %s of memory, and its cgroup has %s left of %s; raise that limit%s",
                          format_size(needed).text, format_size(spare).text, format_size(headroom->limit).text,
                          given ? ", or lower --ring-size" : ", or run weft outside it");
    if (headroom->limit)
        offer_to_die_first();
    return 0;
}

int headroom__check(struct headroom *headroom, uint64_t now_ns, struct error *error)
{
    if (now_ns < headroom->due_ns)
        return 0;
    uint64_t spare = spare_bytes(headroom);
    headroom->due_ns = now_ns + (spare < GROWTH_PER_SECOND ? spare * SECOND / GROWTH_PER_SECOND : SECOND);
    if (spare >= FINISHING_BYTES)
        return 0;
    return error__set(error, ENOMEM,
                      "stopped early, since weft's cgroup has only %s of memory left of %s; raise that limit, run weft "
                      "outside it, or record fewer processes",
                      format_size(spare).text, format_size(headroom->limit).text);
}
