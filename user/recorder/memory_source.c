// The source of weft.Memory events: a process's resident set, Java heap and cgroup, once a second. For a JVM, as many
// of them as weft can afford also divide the resident set into its parts, which a worker measures.
#include <fcntl.h>
#include <math.h>
#include <sys/param.h>

#include "agent_client/agent_client.h"
#include "agent_client/native_blocks.h"
#include "base/clock.h"
#include "base/file.h"
#include "host/cgroup.h"
#include "host/procfs.h"
#include "host/remote_read.h"
#include "hotspot/memory_areas.h"
#include "recorder/source.h"

// After a division, weft waits this many times the CPU time that it took. A host may have many JVMs. The wait is
// shorter once the resident set has changed notably, so that the last division before an OOM kill is recent, and longer
// while it is flat.
#define REST_IF_ASKED_FOR 500
#define REST_ON_A_HOST 4000
#define HASTE 5
#define NOTABLE_CHANGE 0.02
#define LEAST_CHANGE 0.002
#define MAX_REST_NS (600 * SECOND)

// A division that runs on a worker. It outlives a source that is freed first.
struct division {
    struct memory_gauge *gauge;
    struct memory_areas *areas;
    pid_t pid;
    int proc;
    struct event event;
    bool succeeded;
    uint64_t cpu_ns;
    // With --nativemem: what is resident in glibc's arenas, and what the sampled blocks take of that.
    bool counts_arenas;
    uint64_t arenas;
    struct arena_use arena_use;
};

struct memory_gauge {
    struct process_state *process;
    struct memory_areas *areas; // lent to `running`
    struct division *running;
    uint64_t divided_ns, divided_rss, rest_ns; // of the last division
    uint64_t direct_bytes;
    bool has_baseline, has_sought_baseline;
    double baseline; // what the arenas held beside the sampled blocks when the malloc hooks began
};

static void *open_memory(struct process_state *process)
{
    return mem_copy(&(struct memory_gauge){ .process = process }, sizeof(struct memory_gauge));
}

static void free_memory(void *source)
{
    struct memory_gauge *gauge = source;
    if (gauge->running)
        gauge->running->gauge = NULL;
    else
        memory_areas__free(gauge->areas);
    free(gauge);
}

// Returns NULL until weft can read the JVM.
static struct jvm *jvm_of(struct memory_gauge *gauge)
{
    struct unwinder *reader = process_state__reader(gauge->process);
    return reader ? unwinder__jvm(reader) : NULL;
}

static void read_by_pid(void *context, struct memory_range *ranges, size_t count)
{
    const struct division *division = context;
    for (struct memory_range *range = ranges; range < ranges + count; range++)
        range->ok = remote_read_memory(NULL, division->pid, range, 1) == (ssize_t)range->size;
}

static void divide(void *argument)
{
    struct division *division = argument;
    area_array areas = { 0 };
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    memory_areas__list(division->areas, &(struct memory){ read_by_pid, division }, &areas);
    division->succeeded = resident_divide(division->proc, &areas, division->event.memory.parts,
                                          division->counts_arenas ? &division->arenas : NULL);
    division->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    array__free(&areas);
}

static void split_off(uint64_t parts[PART_COUNT], enum memory_part part, uint64_t bytes)
{
    parts[part] = MIN(bytes, parts[PART_OTHER]);
    parts[PART_OTHER] -= parts[part];
}

// jemalloc and tcmalloc say what they keep, which is believed as far as it is resident. For glibc it is what the arenas
// have grown by beyond the blocks that are in use, less two standard errors so that a leak does not pass for it.
static uint64_t kept_by_malloc(struct memory_gauge *gauge, const struct division *division)
{
    const struct process_state *process = gauge->process;
    uint64_t other = division->event.memory.parts[PART_OTHER];
    if (process->malloc_used_bytes)
        return MIN(process->malloc_free_bytes, other - MIN(process->malloc_used_bytes, other));
    if (!division->counts_arenas)
        return 0;
    double beside = (double)division->arenas - division->arena_use.bytes;
    if (!gauge->has_baseline)
        gauge->baseline = beside;
    gauge->has_baseline = true;
    return (uint64_t)fmin(fmax(beside - gauge->baseline - 2 * division->arena_use.error, 0), (double)other);
}

static void emit_division(struct memory_gauge *gauge, struct division *division)
{
    const struct process_state *process = gauge->process;
    struct event *event = &division->event;
    // The first division reads every class, which later ones need not do.
    uint64_t rest = process->config.asked_for ? REST_IF_ASKED_FOR : REST_ON_A_HOST;
    gauge->rest_ns = MIN(division->cpu_ns * rest / (gauge->divided_ns ? 1 : 10), MAX_REST_NS);
    gauge->divided_ns = event->time_ns;
    gauge->divided_rss = event->memory.rss;
    if (division->succeeded) {
        uint64_t kept = kept_by_malloc(gauge, division);
        // A direct buffer is filled with zeros when it is made, so all of it is resident.
        split_off(event->memory.parts, PART_DIRECT_BUFFERS, gauge->direct_bytes);
        split_off(event->memory.parts, PART_MALLOC_FREE, kept);
        event->memory.rss = 0;
        for (enum memory_part part = 0; part < PART_COUNT; part++)
            event->memory.rss += event->memory.parts[part];
    } else {
        memset(event->memory.parts, 0, sizeof(event->memory.parts));
    }
    process_sink__emit(process->emitter, event);
}

static void end_division(void *argument)
{
    struct division *division = argument;
    struct memory_gauge *gauge = division->gauge;
    if (!gauge) {
        memory_areas__free(division->areas);
    } else {
        gauge->running = NULL;
        // A process that exits meanwhile gives its memory back piece by piece.
        division->succeeded &= target__alive(gauge->process->target) && procfs_resident(division->proc);
        if (!gauge->process->ended_ns)
            emit_division(gauge, division);
    }
    file_close(&division->proc);
    free(division);
}

static bool is_due(const struct memory_gauge *gauge, const struct event *event)
{
    double change = fabs((double)event->memory.rss - (double)gauge->divided_rss), before = (double)gauge->divided_rss;
    uint64_t rest_ns = gauge->rest_ns;
    if (change > NOTABLE_CHANGE * before)
        rest_ns /= HASTE;
    else if (change < LEAST_CHANGE * before && !gauge->process->tracks_malloc)
        rest_ns = MIN(rest_ns * HASTE, MAX_REST_NS);
    return event->time_ns >= gauge->divided_ns + rest_ns;
}

// Returns whether a worker has taken over the event.
static bool start_division(struct memory_gauge *gauge, const struct event *event)
{
    const struct process_state *process = gauge->process;
    if (gauge->running || !is_due(gauge, event) || process->config.is_forked_without_exec)
        return false;
    struct jvm *jvm = jvm_of(gauge);
    if (!jvm || (!gauge->areas && !(gauge->areas = memory_areas__new(jvm))))
        return false;
    jvm__direct_bytes(jvm, &gauge->direct_bytes);

    struct division *division = mem_new(struct division);
    *division = (struct division){ gauge, gauge->areas, target__view(process->target)->pid, .event = *event };
    division->counts_arenas = process->tracks_malloc && !process->malloc_used_bytes;
    if (division->counts_arenas)
        division->arena_use = native_blocks__arena_use(process->native_blocks);
    division->proc = fcntl(target__proc(process->target), F_DUPFD_CLOEXEC, 0);
    if (division->proc >= 0 && workers__submit(process->session->loaders, divide, end_division, division)) {
        gauge->running = division;
        return true;
    }
    file_close(&division->proc);
    free(division);
    return false;
}

static void flush(void *source, uint64_t now_ns, __attribute__((unused)) bool end_of_chunk)
{
    struct memory_gauge *gauge = source;
    struct process_state *process = gauge->process;
    // Reading this for every process of a host would cost more than sampling it.
    if (!(process->is_jvm || process->config.asked_for) || process->config.before_command)
        return;
    struct event event = { .kind = EVENT_MEMORY, .time_ns = now_ns };
    event.memory.rss = procfs_resident(target__proc(process->target));
    if (!event.memory.rss)
        return;
    cgroup_memory__read(process_state__cgroup(process), &event.memory.cgroup_used, &event.memory.cgroup_limit);
    if (process->agent)
        agent_client__heap(process->agent, &event.memory.heap_used, &event.memory.heap_committed);
    if (!start_division(gauge, &event))
        process_sink__emit(process->emitter, &event);
}

// Takes the baseline as soon as the malloc hooks have begun, and not up to a second later.
static enum poll_urgency poll_memory(void *source, __attribute__((unused)) enum retry retry, uint64_t now_ns)
{
    struct memory_gauge *gauge = source;
    const struct process_state *process = gauge->process;
    if (!process->reader)
        jvm_of(gauge); // starts to load libjvm, so that the first flush can divide
    if (!process->tracks_malloc) {
        gauge->has_baseline = gauge->has_sought_baseline = false;
    } else if (!gauge->has_sought_baseline && !gauge->running && !process->ended_ns && jvm_of(gauge)) {
        gauge->has_sought_baseline = true;
        gauge->rest_ns = 0;
        flush(gauge, now_ns, false);
    }
    return POLL_IDLE;
}

const struct source_ops memory_source = {
    .open = open_memory, .free = free_memory, .poll = poll_memory, .flush = flush
};
