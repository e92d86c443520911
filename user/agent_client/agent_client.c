// The life of the connection to a JVM's agent: find or attach the agent, take turns with other recordings, start and
// stop sessions, and retry after failures that may pass. session_reader.c reads what the agent sends.
#include "agent_client/agent_client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "agent_client/diagnostics.h"
#include "agent_client/session_reader.h"
#include "attach/attach.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "host/procfs.h"
#include "host/remote_read.h"

#define FIRST_DESCRIPTORS 64 // an agent that was loaded at the JVM's start has one of these
#define CONNECT_TIMEOUT (60 * SECOND)
#define BEGIN_TIMEOUT (30 * SECOND)
#define STOP_TIMEOUT (10 * SECOND)
#define FULL_GC_TIMEOUT (60 * SECOND)
#define MIN_RETRY_GAP (2 * SECOND)
#define MAX_RETRY_GAP (60 * SECOND)
#define BUSY_RETRY_GAP (250 * MILLISECOND)
#define HANDOVER_TIMEOUT (5 * SECOND)

// An attach that runs on a worker. The job outlives a client that is freed first.
struct attach_job {
    struct agent_client *client;
    atomic_bool cancelled;
    pid_t pid;
    int pidfd;
    struct channel_set channels;
    struct attach_check check;
};

struct agent_client {
    struct target *target;
    struct workers *attachers;
    struct decoder_context decoding;
    enum agent_state state;
    uint64_t deadline_ns; // of the step under way
    struct attach_job *job;
    char *attach_refusal; // why this weft's own agent could not be loaded beside one of another build, or NULL
    uint64_t first_seen_ns, attempt_started_ns, next_attach_ns;
    uint64_t retry_ns, retry_gap_ns; // after a failure that may pass; otherwise 0
    bool has_yielded;                // to another recording, which still has the agent

    struct channel_set channels; // locked while the connection is open; kept unlocked while waiting for a turn
    struct connection connection;
    struct session_reader reader;
    bool has_run, has_warned_of_restart;
};

static pid_t outer_tid(void *target, pid_t inner_tid)
{
    return target__outer_tid(target, inner_tid);
}

static void forget_tid(void *target, pid_t tid)
{
    target__forget_thread(target, tid);
}

// Keeps the channels open, for a client that will wait for its turn.
// The kinds of event that are missing while the agent does not run.
static const char *affected_kinds(const struct agent_client *client)
{
    return client->decoding.request.leaves_locks ? AFFECTS_HEAP_EVENTS : AFFECTS_AGENT_EVENTS;
}

static void release_agent(struct agent_client *client, enum agent_state state)
{
    if (client->job) {
        client->job->client = NULL;
        client->job->cancelled = true;
        client->job = NULL;
    }
    if (client->connection.state != CONNECTION_CLOSED) {
        connection__close(&client->connection);
        channel_set__unlock(&client->channels);
    }
    session_reader__end(&client->reader);
    client->state = state;
}

static void disconnect(struct agent_client *client, enum agent_state state)
{
    release_agent(client, state);
    channel_set__close(&client->channels);
}

static void fail(struct agent_client *client, const char *finding, const char *remedy)
{
    diagnose_no_agent(client->decoding.emitter, affected_kinds(client), finding, remedy);
    disconnect(client, CLIENT_FAILED);
}

static void retry_after(struct agent_client *client, uint64_t gap_ns)
{
    client->retry_gap_ns = gap_ns;
    client->retry_ns = clock_now_ns() + gap_ns;
}

// Only for failures in which the JVM was sent no signal, so that trying again does it no harm.
static void fail_and_retry(struct agent_client *client, const char *finding, const char *remedy)
{
    if (!client->retry_gap_ns)
        diagnose_no_agent(client->decoding.emitter, affected_kinds(client), finding, remedy);
    disconnect(client, CLIENT_FAILED);
    retry_after(client, MIN(MAX(2 * client->retry_gap_ns, MIN_RETRY_GAP), MAX_RETRY_GAP));
}

static void request_session(struct agent_client *client)
{
    client->deadline_ns = clock_now_ns() + BEGIN_TIMEOUT;
    if (channel_set__stop_others(&client->channels, client->connection.channel))
        connection__begin(&client->connection, &client->decoding.request);
}

static void wait_for_turn(struct agent_client *client, uint32_t holder)
{
    bool handover_due = !client->decoding.request.yields && !channel_set__is_taken(&client->channels);
    if (handover_due && clock_now_ns() < client->attempt_started_ns + HANDOVER_TIMEOUT)
        return;
    char finding[80];
    snprintf(finding, sizeof(finding), "another recording is using its agent (pid %u)", holder);
    if (!client->retry_gap_ns)
        diagnose_no_agent(client->decoding.emitter, affected_kinds(client), finding,
                          "it is taken over when that one has ended");
    release_agent(client, client->has_yielded ? CLIENT_STOPPED : CLIENT_FAILED);
    retry_after(client, BUSY_RETRY_GAP);
}

static void claim_agent(struct agent_client *client)
{
    uint32_t holder = 0, features = connection__request(&client->decoding.request).features;
    int err = channel_set__lock(&client->channels, client->decoding.request.yields, &holder);
    if (err == -EBUSY)
        wait_for_turn(client, holder);
    if (err)
        return;
    client->decoding.clock_offset_ns =
        procfs_clock_offset_ns(target__proc(client->target)) - procfs_own_clock_offset_ns();
    connection__open(&client->connection, channel_set__choose(&client->channels, features));
    request_session(client);
}

static void run_attach_job(void *argument)
{
    struct attach_job *job = argument;
    if (!job->cancelled)
        attach(job->pid, job->pidfd, &job->cancelled, &job->channels, &job->check);
}

// An agent of another build is used only once it is certain that this weft's own cannot be loaded.
static void take_attach_result(struct agent_client *client, struct attach_job *job)
{
    // A JVM that is slow to start is asked less and less often.
    uint64_t now_ns = clock_now_ns();
    client->next_attach_ns = now_ns + (now_ns - client->attempt_started_ns) / 4;
    bool has_own = channel_set__has_own(&job->channels);
    if (!has_own && job->check.may_pass) {
        fail_and_retry(client, job->check.finding, job->check.remedy);
    } else if (!has_own && job->check.attach_status == ATTACH_TOO_EARLY && now_ns <= client->deadline_ns) {
        return;
    } else if (job->channels.count == 0) {
        fail(client, job->check.finding, job->check.remedy);
    } else {
        free(client->attach_refusal);
        client->attach_refusal = has_own ? NULL : mem_string(job->check.finding);
        channel_set__close(&client->channels);
        client->channels = job->channels;
        job->channels.count = 0;
        claim_agent(client);
    }
}

static void end_attach_job(void *argument)
{
    struct attach_job *job = argument;
    struct agent_client *client = job->client;
    if (client)
        client->job = NULL;
    if (client && client->connection.state == CONNECTION_CLOSED)
        take_attach_result(client, job);
    channel_set__close(&job->channels);
    file_close(&job->pidfd);
    free(job);
}

static void start_attach_job(struct agent_client *client)
{
    struct attach_job *job = mem_new(struct attach_job);
    *job = (struct attach_job){ .client = client, .pid = target__view(client->target)->pid };
    job->pidfd = fcntl(target__pidfd(client->target), F_DUPFD_CLOEXEC, 0);
    if (job->pidfd >= 0 && workers__submit(client->attachers, run_attach_job, end_attach_job, job)) {
        client->job = job;
    } else {
        file_close(&job->pidfd);
        free(job);
    }
}

// A JVM can have very many descriptors, so the main thread looks only at the first ones, and a worker at all.
static void find_agent(struct agent_client *client, uint64_t now_ns)
{
    struct channel_set *channels = &client->channels;
    if (channels->count == 0) {
        channel_set__find(channels, target__proc(client->target), FIRST_DESCRIPTORS);
        if (!channel_set__has_own(channels))
            channel_set__close(channels);
    }
    if (channels->count > 0 && channel_set__is_complete(channels))
        claim_agent(client);
    else if (!client->job && now_ns >= client->next_attach_ns)
        start_attach_job(client);
}

struct agent_client *agent_client__new(struct target *target, struct process_sink *emitter,
                                       const struct agent_request *request, struct workers *attachers)
{
    struct agent_client *client = mem_new(struct agent_client);
    client->target = target;
    client->attachers = attachers;
    client->decoding = (struct decoder_context){ .emitter = emitter,
                                                 .request = *request,
                                                 .memory = target__view(target)->memory,
                                                 .outer_tid = outer_tid,
                                                 .forget_tid = forget_tid,
                                                 .context = target };
    client->decoding.request.allocation_interval = connection__request(request).allocation_interval;
    session_reader__init(&client->reader, &client->decoding, target__view(target));
    client->first_seen_ns = client->attempt_started_ns = clock_now_ns();
    client->deadline_ns = client->first_seen_ns + CONNECT_TIMEOUT;
    find_agent(client, client->first_seen_ns);
    return client;
}

void agent_client__free(struct agent_client *client)
{
    if (!client)
        return;
    disconnect(client, CLIENT_STOPPED);
    session_reader__destroy(&client->reader);
    free(client->attach_refusal);
    free(client);
}

// Without BPF nothing reports the libraries that a JVM loads, so its maps are read afresh.
static bool has_async_profiler(const struct agent_client *client)
{
    struct buffer maps = { 0 };
    remote_read_proc(target__view(client->target)->memory_stalls, target__proc(client->target), "maps", 64 * MIB,
                     &maps);
    bool is_loaded = strstr(buffer__text(&maps), "libasyncProfiler");
    buffer__free(&maps);
    return is_loaded;
}

static void report_start(struct agent_client *client)
{
    const struct channel *channel = client->connection.channel;
    struct session_start start = {
        .asked = connection__request(&client->decoding.request).features,
        .implemented = channel->header->features,
        .granted = channel->header->granted,
        .sampler_error = channel->header->sampler_error,
        .attach_refusal = channel__is_own(channel) ? NULL : client->attach_refusal,
    };
    if (client->decoding.request.leaves_allocations)
        start.asked &= ~WIRE_ALLOCATIONS;
    if (start.granted & WIRE_PARKS && has_async_profiler(client))
        diagnose_shared_park_hook(client->decoding.emitter);
    diagnose_started(client->decoding.emitter, &start);
    if (client->decoding.request.from_start && !connection__began_with_jvm(&client->connection))
        diagnose_late_start(client->decoding.emitter, affected_kinds(client), clock_now_ns() - client->first_seen_ns);
}

static void on_session_begun(struct agent_client *client)
{
    const struct wire_header *header = client->connection.channel->header;
    if (client->retry_gap_ns)
        log_info("pid %d: the agent is running now", target__view(client->target)->pid);
    client->retry_gap_ns = 0;
    client->has_run = true;
    client->has_yielded = false;
    if (client->reader.decoder) {
        // Only once, since a hostile process can restart its session at every poll.
        if (!client->has_warned_of_restart)
            diagnose_restarted(client->decoding.emitter, affected_kinds(client));
        client->has_warned_of_restart = true;
    } else if (header->ending != WIRE_NO_MEMORY && header->ending != WIRE_UNFIT_JVM) {
        report_start(client);
    }
    session_reader__begin(&client->reader, header);
    if (client->state == CLIENT_CONNECTING)
        client->state = CLIENT_RUNNING;
}

static void end_session(struct agent_client *client, enum wire_ending ending, bool target_gone)
{
    if (ending == WIRE_NO_MEMORY) {
        fail(client, "the JVM had no memory for it", "");
    } else if (ending == WIRE_UNFIT_JVM) {
        fail(client, "the JVM lacks methods of Thread or Runtime that it needs", "");
    } else if (ending == WIRE_WEFT_LOST && client->state == CLIENT_RUNNING && !target_gone) {
        client->connection.state = CONNECTION_OPEN;
        request_session(client);
    } else {
        diagnose_unsampled(client->decoding.emitter, client->connection.channel->header->unsampled_bytes & INT64_MAX,
                           client->decoding.request.allocation_interval);
        diagnose_survivors(client->decoding.emitter,
                           live_objects__summary(decoder__live_objects(client->reader.decoder)));
        disconnect(client, CLIENT_STOPPED);
    }
}

// Takes no final heap snapshot, which could pause the JVM and would keep the other recording waiting.
static void yield_agent(struct agent_client *client, uint64_t now_ns)
{
    agent_client__emit_live_objects(client, now_ns, true);
    session_reader__forget(&client->reader);
    diagnose_no_agent(client->decoding.emitter, affected_kinds(client), "another recording has taken it over",
                      "it is taken back when that one has ended");
    client->has_yielded = true;
    release_agent(client, CLIENT_STOPPED);
    retry_after(client, BUSY_RETRY_GAP);
}

static void poll_session(struct agent_client *client, uint64_t now_ns, bool target_gone)
{
    // Read before draining: once the session has ended, all that it wrote is in the ring.
    struct wire_header *header = client->connection.channel->header;
    enum wire_ending ending = header->ending;
    bool over = ending != WIRE_RUNNING || target_gone;
    int left = session_reader__drain(&client->reader, &client->connection, over);
    bool overdue = client->state == CLIENT_STOPPING && now_ns > client->deadline_ns;
    bool wanted =
        client->decoding.request.yields && client->state == CLIENT_RUNNING && channel_set__is_wanted(&client->channels);
    session_reader__read_counters(&client->reader, header, now_ns, over || overdue || wanted);
    if (left < 0) {
        fail(client, "what it sent is malformed", "something in the JVM is writing over its memory");
    } else if (over || overdue) {
        if (!over)
            diagnose_overdue(client->decoding.emitter);
        process_sink__count_loss(client->decoding.emitter, LOSS_AGENT_UNREAD, left > 0);
        end_session(client, ending, target_gone);
    } else if (wanted) {
        yield_agent(client, now_ns);
    }
}

static bool is_gone(const struct agent_client *client)
{
    return target__view(client->target)->ended_ns || !target__alive(client->target);
}

enum agent_state agent_client__poll(struct agent_client *client, uint64_t now_ns)
{
    struct connection *connection = &client->connection;
    if (client->retry_ns && now_ns >= client->retry_ns && target__alive(client->target)) {
        client->retry_ns = client->next_attach_ns = 0;
        client->state = CLIENT_CONNECTING;
        client->attempt_started_ns = now_ns;
        client->deadline_ns = now_ns + CONNECT_TIMEOUT;
    }
    if (client->state == CLIENT_STOPPED || client->state == CLIENT_FAILED)
        return client->state;
    bool target_gone = is_gone(client);
    if (connection->state == CONNECTION_CLOSED && !target_gone)
        find_agent(client, now_ns);
    else if (connection->state == CONNECTION_OPEN && channel_set__stop_others(&client->channels, connection->channel))
        connection__begin(connection, &client->decoding.request);
    if (connection->state == CONNECTION_REQUESTED || connection->state == CONNECTION_BEGUN)
        connection->channel->header->heartbeat++;
    if (connection__poll_begun(connection))
        on_session_begun(client);

    if (connection->state == CONNECTION_BEGUN)
        poll_session(client, now_ns, target_gone);
    else if (target_gone && client->state != CLIENT_FAILED)
        fail(client, "the JVM ended before the agent had started", "");
    else if (connection->state != CONNECTION_CLOSED && now_ns > client->deadline_ns)
        fail_and_retry(client, "it is loaded, but does not answer", "the JVM may be stopped or frozen");
    return client->state;
}

bool agent_client__has_run(const struct agent_client *client)
{
    return client->has_run;
}

bool agent_client__needs_fast_poll(const struct agent_client *client)
{
    return client->connection.state == CONNECTION_BEGUN && client->reader.polled_ns < client->reader.fast_poll_until_ns;
}

bool agent_client__is_filling(const struct agent_client *client)
{
    return client->connection.state == CONNECTION_BEGUN && client->reader.is_filling;
}

void agent_client__use_unwinder(struct agent_client *client, struct unwinder *unwinder)
{
    client->decoding.unwinder = unwinder;
}

void agent_client__heap(const struct agent_client *client, uint64_t *used, uint64_t *committed)
{
    *used = client->reader.heap_used;
    *committed = client->reader.heap_committed;
}

void agent_client__emit_live_objects(struct agent_client *client, uint64_t now_ns, bool last)
{
    if (client->reader.decoder)
        live_objects__emit(decoder__live_objects(client->reader.decoder), now_ns, client->reader.heap_used, last);
}

void agent_client__stop(struct agent_client *client)
{
    const struct agent_request *request = &client->decoding.request;
    client->retry_ns = 0;
    if (client->connection.state == CONNECTION_CLOSED)
        channel_set__close(&client->channels);
    if (client->retry_gap_ns && client->state == CLIENT_CONNECTING)
        disconnect(client, client->has_yielded ? CLIENT_STOPPED : CLIENT_FAILED);
    if (client->state != CLIENT_CONNECTING && client->state != CLIENT_RUNNING)
        return;
    if (client->connection.state == CONNECTION_CLOSED || client->connection.state == CONNECTION_OPEN) {
        if (!is_gone(client)) // otherwise the next poll reports that
            fail(client, "the recording ended before it was loaded", "record for longer");
        return;
    }
    client->state = CLIENT_STOPPING;
    client->deadline_ns = clock_now_ns() + STOP_TIMEOUT;
    if (request->live)
        client->deadline_ns += (request->live_gc ? FULL_GC_TIMEOUT : 0) + 2 * request->live_roots_ns;
    connection__stop(&client->connection);
}

void agent_client__complete_sample(struct agent_client *client, const struct event *sample,
                                   const struct snapshot *snapshot, struct event_sink sink)
{
    struct session_reader *reader = &client->reader;
    bool answering = client->connection.state == CONNECTION_BEGUN && reader->stack_requests &&
                     client->state == CLIENT_RUNNING && sample->thread && sample->stack;
    uint32_t tid = answering ? java_threads__inner_tid(decoder__threads(reader->decoder), sample->thread->info.tid) : 0;
    if (!tid) {
        sink.take(sink.context, sample);
        return;
    }
    uint32_t serial = stack_requests__add(reader->stack_requests, sample, snapshot, sink);
    if (serial)
        connection__request_stack(&client->connection, (struct wire_stack_request){ .serial = serial, .tid = tid });
}
