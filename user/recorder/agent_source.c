// The source of allocations, live objects and, without BPF, locks: it keeps a connection to the JVMTI agent for as long
// as the process is a JVM and the recording wants something of the agent.
#include "agent_client/agent_client.h"
#include "attach/agent_file.h"
#include "hotspot/virtual_threads.h"
#include "recorder/tlab_source.h"

#define SPARED "virtual threads and the agent"

struct agent_source {
    struct process_state *process; // whose `agent` this source owns
    struct agent_request request;  // that the connection was made with
    enum agent_state state;
    bool has_failed; // ever; the client may be trying again
    bool has_virtual_threads;
    bool is_outdated; // the request has changed, so the connection is being stopped, and may then be made anew
};

static void *open_agent(struct process_state *process)
{
    // Even if the recording wants no agent now, a pod's annotation may ask for one later.
    struct agent_source *source = mem_new(struct agent_source);
    source->process = process;
    return source;
}

static void disconnect(struct agent_source *source)
{
    agent_client__free(source->process->agent);
    source->process->agent = NULL;
}

static void free_agent(void *source)
{
    disconnect(source);
    free(source);
}

static bool same_request(const struct agent_request *a, const struct agent_request *b)
{
    return a->allocations == b->allocations && a->live == b->live &&
           agent_request__locks(a) == agent_request__locks(b) && a->java_stacks == b->java_stacks &&
           a->allocation_interval == b->allocation_interval && (a->leaves_locks || a->lock_ns == b->lock_ns) &&
           a->live_objects == b->live_objects;
}

static struct agent_request wanted_request(const struct process_state *process)
{
    struct agent_request request = process->config.agent;
    request.leaves_allocations = tlab_source_serves(process);
    return request;
}

// A JVM that weft has launched with the agent has begun a session, even if that has nothing to do.
static bool wants_agent(const struct process_state *process)
{
    if (!process->is_jvm || process->config.is_forked_without_exec || process->ended_ns ||
        !agent_request__any(&process->config.agent))
        return false;
    struct agent_request request = wanted_request(process);
    return agent_request__any(&request) ||
           (request.from_start && address_space__library(target__view(process->target)->space, AGENT_FILE_NAME));
}

// Any JVMTI agent slows every switch of a virtual thread for the rest of the JVM's life. That is for the user to
// choose. Returns false also while it is too early to tell.
static bool may_load_agent(struct agent_source *source)
{
    struct process_state *process = source->process;
    struct jvm *jvm = process_state__jvm(process);
    if (!process->config.agent.spares_virtual_threads ||
        address_space__library(target__view(process->target)->space, AGENT_FILE_NAME)) {
        process_sink__close_gap(process->emitter, SPARED);
        return true;
    }
    if (source->has_virtual_threads || (process->is_preparing && !jvm))
        return false;
    if (!jvm || !jvm->heap || jvm->vm.offsets.release < JDK_CONTINUATIONS)
        return true;

    struct unmounted_states states;
    java_heap__begin(jvm->heap);
    bool is_found = unmounted_states__read(&states, jvm->heap);
    if (!java_heap__end(jvm->heap))
        return false;
    source->has_virtual_threads = is_found;
    if (is_found)
        process_sink__open_gap(
            process->emitter, SPARED, "alloc, live",
            "it has virtual threads, which an agent would slow for good, so weft's is not loaded; to "
            "load it anyway, choose the JVM with -p, --container, --pod or an annotation");
    return !is_found;
}

static void poll_client(struct agent_source *source, uint64_t now_ns)
{
    struct process_state *process = source->process;
    source->is_outdated |= !same_request(&source->request, &process->config.agent);
    bool ending = source->is_outdated || process->ended_ns;
    if (ending)
        agent_client__stop(process->agent);
    if (source->request.allocations || source->request.live)
        agent_client__use_unwinder(process->agent, process_state__reader(process));
    bool had_run = agent_client__has_run(process->agent);
    source->state = agent_client__poll(process->agent, now_ns);

    struct recorder_stats *stats = &process->session->stats;
    stats->agents_connected += agent_client__has_run(process->agent) && !had_run;
    stats->agents_failed += source->state == CLIENT_FAILED && !source->has_failed;
    source->has_failed |= source->state == CLIENT_FAILED;

    if (ending && (source->state == CLIENT_STOPPED || source->state == CLIENT_FAILED)) {
        agent_client__emit_live_objects(process->agent, now_ns, true);
        disconnect(source);
    }
}

static bool is_busy(const void *context)
{
    const struct agent_source *source = context;
    return source->process->agent &&
           (source->state == CLIENT_CONNECTING || source->process->ended_ns || source->is_outdated);
}

static enum poll_urgency poll_agent(void *context, __attribute__((unused)) enum retry retry, uint64_t now_ns)
{
    struct agent_source *source = context;
    struct process_state *process = source->process;
    if (!process->agent && wants_agent(process) && may_load_agent(source)) {
        *source = (struct agent_source){ .process = process, .request = wanted_request(process) };
        process->agent =
            agent_client__new(process->target, process->emitter, &source->request, process->session->attachers);
    }
    if (process->agent)
        poll_client(source, now_ns);

    // A GC may unload the classes that BPF's samples are in, so those samples should be unwound soon.
    if (process->agent && !process->ended_ns &&
        (agent_client__is_filling(process->agent) ||
         (process->session->capture && agent_client__needs_fast_poll(process->agent))))
        return POLL_FAST;
    return is_busy(source) || (wants_agent(process) && !source->has_virtual_threads) ? POLL_NORMAL : POLL_IDLE;
}

static void flush(void *context, uint64_t now_ns, bool end_of_chunk)
{
    const struct agent_source *source = context;
    if (source->process->agent && end_of_chunk)
        agent_client__emit_live_objects(source->process->agent, now_ns, false);
}

const struct source_ops agent_source = {
    .open = open_agent,
    .free = free_agent,
    .poll = poll_agent,
    .is_busy = is_busy,
    .flush = flush,
};
