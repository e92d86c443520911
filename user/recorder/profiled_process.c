#include "recorder/profiled_process.h"

#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "host/cgroup.h"
#include "host/procfs.h"
#include "model/frames.h"

// A thread's last samples, and what the agent has to say of it, come after the report of its exit.
#define THREAD_LINGERS_NS (500 * MILLISECOND)
#define MAPPINGS_LINGER_NS (10 * SECOND) // longer than a record can wait
#define NEW_CODE_LASTS_NS (250 * MILLISECOND)

struct profiled_process {
    struct session *session;
    struct target *target;
    struct process_config config;
    struct process_sink *emitter;
    uint64_t ended_ns;

    // NULL without BPF.
    struct unwinder *unwinder;
    struct offcpu_tracker *tracker;
    struct sample_queue *queue;
    struct target_entry entry; // as BPF has it
    bool identified;
    uint64_t process_start_ns;
    uint32_t exec_count;
    bool preparing, has_backlog;

    uint64_t mappings_seen;
    bool is_jvm;
    bool is_behind;               // some of its mappings or files did not answer in time
    bool name_is_due;             // its name is to be read again
    struct map exited_threads;    // tid -> when
    struct cgroup_memory *cgroup; // or NULL
    bool has_sought_cgroup;

    struct agent_client *client;
    enum agent_state agent_state;
    bool agent_has_failed;  // ever; it may be trying again
    bool agent_is_outdated; // it is to be stopped, and replaced if the agent is still wanted
};

static struct process_info info_of(const struct profiled_process *profiled)
{
    struct dictionary *dict = profiled->session->dict;
    const struct container_info *container_info = &profiled->config.container_info;
    return (struct process_info){
        .pid = target__view(profiled->target)->pid,
        .start_ns = profiled->config.start_ns,
        .name = dictionary__text(dict, profiled->config.name.text),
        .container_id = dictionary__text_if_any(dict, container_info->container_id),
        .container = dictionary__text_if_any(dict, container_info->container),
        .pod = dictionary__text_if_any(dict, container_info->pod),
        .pod_namespace = dictionary__text_if_any(dict, container_info->pod_namespace),
    };
}

static void describe(struct profiled_process *profiled)
{
    struct process_info info = info_of(profiled);
    process_sink__describe(profiled->emitter, &info);
}

static void write_pid_config(struct profiled_process *profiled)
{
    if (!capture__set_target(profiled->session->capture, target__view(profiled->target)->pid, &profiled->entry) &&
        profiled->config.needs_entry)
        process_sink__count_loss(profiled->emitter, LOSS_TOO_MANY_PROCESSES, 1);
}

struct profiled_process *profiled_process__new(struct session *session, struct target *target,
                                               const struct process_config *config)
{
    struct profiled_process *profiled = mem_new(struct profiled_process);
    *profiled = (struct profiled_process){ .session = session, .target = target, .config = *config };
    struct process_info info = info_of(profiled);
    profiled->emitter =
        process_sink__new(session->dict, &info, config->name_in_stacks, output_writer__sink(session->output));
    if (!session->capture)
        return profiled;

    profiled->unwinder = unwinder__new(session->unwind, target__view(target), profiled->emitter);
    profiled->tracker = offcpu_tracker__new(&session->options.sampling, profiled->emitter, config->start_ns);
    profiled->queue = sample_queue__new(session, profiled->emitter, profiled->unwinder, profiled->tracker);
    profiled->entry.flags = config->follow ? TARGET_FOLLOW : 0;
    if (config->needs_entry && target__pidfd(target) >= 0)
        write_pid_config(profiled);
    return profiled;
}

void profiled_process__free(struct profiled_process *profiled)
{
    if (!profiled)
        return;
    agent_client__free(profiled->client);
    sample_queue__free(profiled->queue);
    offcpu_tracker__free(profiled->tracker);
    unwinder__free(profiled->unwinder);
    process_sink__free(profiled->emitter);
    cgroup_memory__free(profiled->cgroup);
    map__free(&profiled->exited_threads);
    target__free(profiled->target);
    free(profiled);
}

struct target *profiled_process__target(const struct profiled_process *profiled)
{
    return profiled->target;
}

const struct process_config *profiled_process__config(const struct profiled_process *profiled)
{
    return &profiled->config;
}

bool profiled_process__is_jvm(const struct profiled_process *profiled)
{
    return profiled->is_jvm;
}

static bool same_request(const struct agent_request *a, const struct agent_request *b)
{
    return a->allocations == b->allocations && a->live == b->live && a->locks == b->locks &&
           a->java_stacks == b->java_stacks && a->allocation_interval == b->allocation_interval &&
           a->lock_ns == b->lock_ns && a->live_objects == b->live_objects;
}

void profiled_process__reconfigure(struct profiled_process *profiled, const struct container_info *container_info,
                                   const struct agent_request *agent)
{
    profiled->config.container_info = *container_info;
    describe(profiled);
    cgroup_memory__free(profiled->cgroup);
    profiled->cgroup = NULL;
    profiled->has_sought_cgroup = false;
    if (!same_request(agent, &profiled->config.agent))
        profiled->agent_is_outdated = profiled->client != NULL;
    profiled->config.agent = *agent;
}

bool profiled_process__owns(struct profiled_process *profiled, const struct record *record)
{
    // The kernel reports an exec a moment before it counts it.
    const struct snapshot *snapshot = record__snapshot(record);
    if (!snapshot || snapshot->flags & SNAPSHOT_IN_EXEC)
        return !profiled->identified || profiled->process_start_ns == record->process_start_ns;
    if (!profiled->identified) {
        profiled->identified = true;
        profiled->process_start_ns = record->process_start_ns;
        profiled->exec_count = record->exec_count;
    }
    return profiled->process_start_ns == record->process_start_ns && profiled->exec_count == record->exec_count;
}

void profiled_process__take(struct profiled_process *profiled, const struct record *record, const struct thread *waker)
{
    profiled->config.is_forked_without_exec &=
        record->tid == record->pid; // the report of its thread may have been lost
    if (!profiled->config.before_command)
        sample_queue__add(profiled->queue, record, waker);
}

const struct thread *profiled_process__thread(struct profiled_process *profiled, uint32_t tid, const char *os_name)
{
    return process_sink__thread(profiled->emitter, tid, os_name);
}

static void forget_thread(struct profiled_process *profiled, uint32_t tid)
{
    process_sink__end_thread(profiled->emitter, tid);
    target__forget_thread(profiled->target, (pid_t)tid);
}

void profiled_process__thread_began(struct profiled_process *profiled, uint32_t tid)
{
    profiled->config.is_forked_without_exec = false;
    if (map__remove(&profiled->exited_threads, tid))
        forget_thread(profiled, tid);
    if (profiled->client)
        target__note_thread(profiled->target, (pid_t)tid);
}

void profiled_process__thread_ended(struct profiled_process *profiled, uint32_t tid, uint64_t time_ns)
{
    map__put_number(&profiled->exited_threads, tid, time_ns);
}

static void read_name(struct profiled_process *profiled)
{
    const struct stalls *stalls = target__view(profiled->target)->memory_stalls;
    struct program_name name = target__program_name(profiled->target);
    profiled->name_is_due = stalls__is_paused(stalls);
    if (name.text[0] && !profiled->name_is_due) {
        profiled->config.name = name;
        describe(profiled);
    }
}

static void notice_mappings(struct profiled_process *profiled)
{
    const struct target_view *view = target__view(profiled->target);
    if (profiled->mappings_seen == address_space__changes(view->space))
        return;
    profiled->mappings_seen = address_space__changes(view->space);

    if (!profiled->is_jvm && address_space__library(view->space, LIBRARY_JVM)) {
        profiled->is_jvm = true;
        profiled->name_is_due = true; // at the exec its arguments may not have been in place yet
    }
    if (!profiled->unwinder || profiled->ended_ns)
        return;
    profiled->preparing = profiled->is_jvm;
    capture__place_probes(profiled->session->capture, view);
}

// What the walks have shown makes later snapshots smaller, and lets them carry the JVM's state.
static void update_pid_config(struct profiled_process *profiled)
{
    const struct jvm_offsets *jvm_offsets = unwinder__jvm_offsets(profiled->unwinder);
    uint64_t tls_gap = sample_queue__tls_gap(profiled->queue);
    if (profiled->ended_ns || (!jvm_offsets && !(tls_gap && profiled->identified)))
        return;

    struct target_entry entry = { .flags = profiled->entry.flags | TARGET_HAS_CONFIG, .tls_gap = tls_gap };
    entry.exec_count = profiled->identified ? profiled->exec_count : EXEC_COUNT_PRESENT;
    entry.jvm_offsets = jvm_offsets ? *jvm_offsets : profiled->entry.jvm_offsets;
    if (memcmp(&entry, &profiled->entry, sizeof(entry)) != 0) {
        profiled->entry = entry;
        write_pid_config(profiled);
    }
}

static void note_warming_up(const struct profiled_process *profiled, uint64_t now_ns)
{
    struct warming_jvm *youngest = &profiled->session->warming_jvm;
    uint64_t until_ns = unwinder__new_code_ns(profiled->unwinder) + NEW_CODE_LASTS_NS;
    if (!profiled->ended_ns && until_ns > now_ns &&
        (youngest->until_ns <= now_ns || profiled->process_start_ns >= youngest->start_ns))
        *youngest = (struct warming_jvm){ profiled->process_start_ns, until_ns };
}

static bool wants_agent(const struct profiled_process *profiled)
{
    return profiled->is_jvm && !profiled->config.is_forked_without_exec && !profiled->ended_ns &&
           agent_request__any(&profiled->config.agent);
}

static void poll_agent(struct profiled_process *profiled, uint64_t now_ns)
{
    struct recorder_stats *stats = &profiled->session->stats;
    if (!profiled->client && wants_agent(profiled)) {
        profiled->client = agent_client__new(profiled->target, profiled->emitter, &profiled->config.agent,
                                             profiled->session->attachers);
        profiled->agent_state = CLIENT_CONNECTING;
        profiled->agent_has_failed = false;
    }
    if (!profiled->client)
        return;

    bool ending = profiled->agent_is_outdated || profiled->ended_ns;
    if (ending)
        agent_client__stop(profiled->client);
    bool had_run = agent_client__has_run(profiled->client);
    enum agent_state state = agent_client__poll(profiled->client, now_ns);
    stats->agents_connected += agent_client__has_run(profiled->client) && !had_run;
    stats->agents_failed += state == CLIENT_FAILED && !profiled->agent_has_failed;
    profiled->agent_has_failed |= state == CLIENT_FAILED;
    profiled->agent_state = state;

    if (ending && (state == CLIENT_STOPPED || state == CLIENT_FAILED)) {
        agent_client__emit_live_objects(profiled->client, now_ns, true);
        agent_client__free(profiled->client);
        profiled->client = NULL;
        profiled->agent_is_outdated = false;
    }
}

enum poll_urgency profiled_process__poll(struct profiled_process *profiled, enum retry retry, uint64_t now_ns)
{
    profiled->is_behind = !target__catch_up(profiled->target);
    notice_mappings(profiled);
    if (profiled->name_is_due && !profiled->ended_ns)
        read_name(profiled);
    if (profiled->unwinder) {
        if (profiled->preparing)
            profiled->preparing = !profiled->ended_ns && !unwinder__prepare(profiled->unwinder);
        struct agent_client *supplier = profiled->config.agent.java_stacks ? profiled->client : NULL;
        profiled->has_backlog = sample_queue__walk(profiled->queue, supplier, retry, now_ns);
        update_pid_config(profiled);
        note_warming_up(profiled, now_ns);
        if (profiled->ended_ns && !profiled->has_backlog)
            offcpu_tracker__reset(profiled->tracker, profiled->ended_ns);
    }
    poll_agent(profiled, now_ns);

    if (!profiled->ended_ns &&
        ((profiled->unwinder && unwinder__needs_fast_poll(profiled->unwinder)) ||
         (profiled->unwinder && profiled->client && agent_client__needs_fast_poll(profiled->client))))
        return POLL_FAST;
    bool awaits_answer = !profiled->ended_ns && (profiled->is_behind || profiled->name_is_due);
    return profiled_process__is_busy(profiled) || wants_agent(profiled) || awaits_answer ? POLL_NORMAL : POLL_IDLE;
}

bool profiled_process__is_busy(const struct profiled_process *profiled)
{
    return profiled->preparing || profiled->has_backlog ||
           (profiled->client &&
            (profiled->agent_state == CLIENT_CONNECTING || profiled->ended_ns || profiled->agent_is_outdated));
}

struct cgroup_memory *profiled_process__cgroup(struct profiled_process *profiled)
{
    if (!profiled->has_sought_cgroup)
        profiled->cgroup = cgroup_memory__open(target__proc(profiled->target));
    profiled->has_sought_cgroup = true;
    return profiled->ended_ns ? NULL : profiled->cgroup;
}

static void emit_memory(struct profiled_process *profiled, uint64_t now_ns)
{
    struct event event = { .kind = EVENT_MEMORY, .time_ns = now_ns };
    event.memory.rss = procfs_resident(target__proc(profiled->target));
    if (!event.memory.rss)
        return;
    cgroup_memory__read(profiled_process__cgroup(profiled), &event.memory.cgroup_used, &event.memory.cgroup_limit);
    if (profiled->client)
        agent_client__heap(profiled->client, &event.memory.heap_used, &event.memory.heap_committed);
    process_sink__emit(profiled->emitter, &event);
}

static bool still_lingers(const struct map_slot *exited, void *context)
{
    if (clock_now_ns() < exited->number + THREAD_LINGERS_NS)
        return true;
    forget_thread(context, exited->key);
    return false;
}

void profiled_process__flush(struct profiled_process *profiled, uint64_t now_ns, bool end_of_chunk)
{
    if (profiled->ended_ns)
        return;
    // Reading this for every process of a host would cost more than sampling it.
    if ((profiled->is_jvm || profiled->config.asked_for) && !profiled->config.before_command)
        emit_memory(profiled, now_ns);
    if (profiled->tracker)
        offcpu_tracker__flush(profiled->tracker, now_ns, end_of_chunk);
    if (profiled->client && end_of_chunk)
        agent_client__emit_live_objects(profiled->client, now_ns, false);

    map__filter(&profiled->exited_threads, still_lingers, profiled);
    if (now_ns > MAPPINGS_LINGER_NS)
        address_space__forget(target__view(profiled->target)->space, now_ns - MAPPINGS_LINGER_NS);
}

void profiled_process__begin_chunk(struct profiled_process *profiled, uint64_t now_ns)
{
    process_sink__repeat_settings(profiled->emitter, now_ns);
    if (profiled->unwinder)
        unwinder__trim(profiled->unwinder, profiled->session->memory_is_short);
}

void profiled_process__forget_blocked_threads(struct profiled_process *profiled, uint64_t now_ns)
{
    if (profiled->tracker && !profiled->ended_ns)
        offcpu_tracker__reset(profiled->tracker, now_ns);
}

void profiled_process__end(struct profiled_process *profiled, uint64_t time_ns)
{
    if (!profiled->ended_ns)
        profiled->ended_ns = time_ns;
}
