// The source of weft.Memory events: a process's resident set, Java heap and cgroup, once a second.
#include "agent_client/agent_client.h"
#include "host/cgroup.h"
#include "host/procfs.h"
#include "recorder/source.h"

static void *open_memory(struct process_state *process)
{
    return process;
}

static void flush(void *source, uint64_t now_ns, __attribute__((unused)) bool end_of_chunk)
{
    struct process_state *process = source;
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
    process_sink__emit(process->emitter, &event);
}

const struct source_ops memory_source = { .open = open_memory, .flush = flush };
