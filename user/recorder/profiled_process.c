#include "recorder/profiled_process.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/map.h"
#include "host/cgroup.h"
#include "model/frames.h"

// A thread's last samples, and what the agent has to say of it, come after the kernel's report of its exit.
#define THREAD_LINGER_NS (500 * MILLISECOND)
#define MAPPINGS_LINGER_NS (10 * SECOND) // longer than a sample can wait to be unwound

struct open_source {
    const struct source_ops *ops;
    void *state;
};

struct profiled_process {
    struct process_state state;
    ARRAY(struct open_source) sources;
    uint64_t mappings_seen;
    bool name_is_due;          // the program's name is to be read again
    struct map exited_threads; // tid -> when it exited
};

static struct process_info info_of(const struct process_state *process)
{
    struct dictionary *dict = process->session->dict;
    const struct container_info *container = &process->config.container_info;
    return (struct process_info){
        .pid = target__view(process->target)->pid,
        .start_ns = process->config.start_ns,
        .name = dictionary__text(dict, process->config.name.text),
        .container_id = dictionary__text_if_any(dict, container->container_id),
        .container = dictionary__text_if_any(dict, container->container),
        .pod = dictionary__text_if_any(dict, container->pod),
        .pod_namespace = dictionary__text_if_any(dict, container->pod_namespace),
        .pod_uid = dictionary__text_if_any(dict, container->pod_uid),
    };
}

static void update_info(const struct process_state *process)
{
    struct process_info info = info_of(process);
    process_sink__describe(process->emitter, &info);
}

struct profiled_process *profiled_process__new(struct session *session, struct target *target,
                                               const struct process_config *config)
{
    struct profiled_process *profiled = mem_new(struct profiled_process);
    struct process_state *process = &profiled->state;
    *process = (struct process_state){ .session = session, .target = target, .config = *config };
    struct process_info info = info_of(process);
    process->emitter = process_sink__new(session->dict, &info, config->name_in_stacks, session->sink);
    for (const struct source_ops *const *ops = session->sources; *ops; ops++) {
        void *state = (*ops)->open(process);
        if (state)
            array__push(&profiled->sources, (struct open_source){ *ops, state });
    }
    return profiled;
}

void profiled_process__free(struct profiled_process *profiled)
{
    if (!profiled)
        return;
    // Last to first, since the agent's client may still hold samples that it would hand back to the sampler.
    for (size_t i = profiled->sources.count; i-- > 0;) {
        if (profiled->sources.items[i].ops->free)
            profiled->sources.items[i].ops->free(profiled->sources.items[i].state);
    }
    array__free(&profiled->sources);
    unwinder__free(profiled->state.reader);
    process_sink__free(profiled->state.emitter);
    cgroup_memory__free(profiled->state.cgroup);
    map__free(&profiled->exited_threads);
    target__free(profiled->state.target);
    free(profiled);
}

struct target *profiled_process__target(const struct profiled_process *profiled)
{
    return profiled->state.target;
}

const struct process_config *profiled_process__config(const struct profiled_process *profiled)
{
    return &profiled->state.config;
}

bool profiled_process__is_jvm(const struct profiled_process *profiled)
{
    return profiled->state.is_jvm;
}

struct cgroup_memory *process_state__cgroup(struct process_state *process)
{
    if (!process->has_sought_cgroup)
        process->cgroup = cgroup_memory__open(target__proc(process->target));
    process->has_sought_cgroup = true;
    return process->ended_ns ? NULL : process->cgroup;
}

struct unwinder *process_state__reader(struct process_state *process)
{
    if (process->unwinder && !process->session->options.agent.java_stacks)
        return process->unwinder;
    if (!process->is_jvm || process->ended_ns || process->config.is_forked_without_exec)
        return process->reader;
    if (!process->reader)
        process->reader = unwinder__new_reader(process->session->unwind, target__view(process->target));
    unwinder__prepare(process->reader);
    return process->reader;
}

struct cgroup_memory *profiled_process__cgroup(struct profiled_process *profiled)
{
    return process_state__cgroup(&profiled->state);
}

void profiled_process__reconfigure(struct profiled_process *profiled, const struct container_info *container_info,
                                   const struct agent_request *agent)
{
    struct process_state *process = &profiled->state;
    process->config.container_info = *container_info;
    process->config.agent = *agent;
    update_info(process);
    cgroup_memory__free(process->cgroup);
    process->cgroup = NULL;
    process->has_sought_cgroup = false;
}

bool profiled_process__owns(struct profiled_process *profiled, const struct record *record)
{
    struct process_state *process = &profiled->state;
    // The kernel reports an exec a moment before it increments the task's count of them.
    const struct snapshot *snapshot = record__snapshot(record);
    if (!snapshot || snapshot->flags & SNAPSHOT_IN_EXEC)
        return !process->is_identified || process->kernel_start_ns == record->process_start_ns;
    if (!process->is_identified) {
        process->is_identified = true;
        process->kernel_start_ns = record->process_start_ns;
        process->exec_count = record->exec_count;
    }
    return process->kernel_start_ns == record->process_start_ns && process->exec_count == record->exec_count;
}

void profiled_process__take(struct profiled_process *profiled, const struct record *record, const struct thread *waker)
{
    struct process_config *config = &profiled->state.config;
    config->is_forked_without_exec &= record->tid == record->pid; // the report of the new thread may have been lost
    array__each (source, &profiled->sources) {
        if (source->ops->take && !config->before_command)
            source->ops->take(source->state, record, waker);
    }
}

const struct thread *profiled_process__thread(struct profiled_process *profiled, uint32_t tid, const char *os_name)
{
    return process_sink__thread(profiled->state.emitter, tid, os_name);
}

static void forget_thread(const struct process_state *process, uint32_t tid)
{
    process_sink__end_thread(process->emitter, tid);
    target__forget_thread(process->target, (pid_t)tid);
}

void profiled_process__thread_began(struct profiled_process *profiled, uint32_t tid)
{
    struct process_state *process = &profiled->state;
    process->config.is_forked_without_exec = false;
    if (map__remove(&profiled->exited_threads, tid))
        forget_thread(process, tid);
    process->threads_begun++;
    // The agent names threads by their ids in the JVM's own PID namespace, and they may be gone by then.
    if (process->agent)
        target__note_thread(process->target, (pid_t)tid);
}

void profiled_process__thread_ended(struct profiled_process *profiled, uint32_t tid, uint64_t time_ns)
{
    map__put_number(&profiled->exited_threads, tid, time_ns);
}

static void read_name(struct profiled_process *profiled)
{
    struct process_state *process = &profiled->state;
    struct program_name name = target__program_name(process->target);
    profiled->name_is_due = stalls__is_paused(target__view(process->target)->memory_stalls);
    if (name.text[0] && !profiled->name_is_due) {
        process->config.name = name;
        update_info(process);
    }
}

static void detect_jvm(struct profiled_process *profiled)
{
    const struct address_space *space = target__view(profiled->state.target)->space;
    if (profiled->state.is_jvm || profiled->mappings_seen == address_space__changes(space))
        return;
    profiled->mappings_seen = address_space__changes(space);
    if (address_space__library(space, LIBRARY_JVM)) {
        profiled->state.is_jvm = true;
        profiled->name_is_due = true; // at the exec, the arguments that name the main class may not have been in place
    }
}

enum poll_urgency profiled_process__poll(struct profiled_process *profiled, enum retry retry, uint64_t now_ns)
{
    bool is_behind = !target__catch_up(profiled->state.target);
    detect_jvm(profiled);
    if (profiled->name_is_due && !profiled->state.ended_ns)
        read_name(profiled);

    bool awaits_target = !profiled->state.ended_ns && (is_behind || profiled->name_is_due);
    enum poll_urgency urgency = awaits_target ? POLL_NORMAL : POLL_IDLE;
    array__each (source, &profiled->sources) {
        enum poll_urgency wanted = source->ops->poll ? source->ops->poll(source->state, retry, now_ns) : POLL_IDLE;
        urgency = MAX(urgency, wanted);
    }
    return urgency;
}

bool profiled_process__is_busy(const struct profiled_process *profiled)
{
    array__each (source, &profiled->sources) {
        if (source->ops->is_busy && source->ops->is_busy(source->state))
            return true;
    }
    return false;
}

static bool still_lingers(const struct map_slot *exited, void *context)
{
    const struct process_state *process = context;
    if (process->session->now_ns() < exited->number + THREAD_LINGER_NS)
        return true;
    forget_thread(process, exited->key);
    return false;
}

void profiled_process__flush(struct profiled_process *profiled, uint64_t now_ns, bool end_of_chunk)
{
    if (profiled->state.ended_ns)
        return;
    array__each (source, &profiled->sources) {
        if (source->ops->flush)
            source->ops->flush(source->state, now_ns, end_of_chunk);
    }
    map__filter(&profiled->exited_threads, still_lingers, &profiled->state);
    if (now_ns > MAPPINGS_LINGER_NS)
        address_space__forget(target__view(profiled->state.target)->space, now_ns - MAPPINGS_LINGER_NS);
}

void profiled_process__begin_chunk(struct profiled_process *profiled, uint64_t now_ns)
{
    process_sink__repeat_settings(profiled->state.emitter, now_ns);
    if (profiled->state.reader)
        unwinder__trim(profiled->state.reader, profiled->state.session->memory_is_short);
    array__each (source, &profiled->sources) {
        if (source->ops->begin_chunk)
            source->ops->begin_chunk(source->state);
    }
}

void profiled_process__end(struct profiled_process *profiled, uint64_t time_ns)
{
    if (!profiled->state.ended_ns)
        profiled->state.ended_ns = time_ns;
}
