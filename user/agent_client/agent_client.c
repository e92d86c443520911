#include "agent_client/agent_client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "agent_client/diagnostics.h"
#include "agent_client/stack_requests.h"
#include "attach/attach.h"
#include "attach/connection.h"
#include "base/clock.h"
#include "base/file.h"
#include "host/procfs.h"

#define FIRST_DESCRIPTORS 64 // an agent that came with the JVM has one of these
#define CONNECT_TIMEOUT (60 * SECOND)
#define BEGIN_TIMEOUT (30 * SECOND)
#define STOP_TIMEOUT (10 * SECOND)
#define FULL_COLLECTION_TIMEOUT (60 * SECOND)
#define FIRST_RETRY (2 * SECOND)
#define SLOWEST_RETRY (60 * SECOND)
#define TURN_RETRY (250 * MILLISECOND)
#define HANDOVER_TIMEOUT (5 * SECOND)
#define FAST_POLL_NS (200 * MILLISECOND)

// An agent may take only so much of the collector's thread, and add to the profile only so fast. What is beyond that
// stays in the ring, where the agent drops it and counts.
#define DRAIN_TIME (10 * MILLISECOND)
#define LAST_DRAIN_TIME SECOND
#define GROWTH_BYTES_AT_ONCE (128.0 * MIB)
#define GROWTH_BYTES_PER_SECOND (4.0 * MIB)
#define BYTES_PER_ENTRY 64

// It outlives a link that is freed first.
struct attach_job {
    struct agent_client *client;
    atomic_bool cancelled;
    pid_t pid;
    int pidfd, channel;
    struct attach_check check;
};

struct agent_client {
    struct target *target;
    struct workers *attachers;
    struct decoder_context decoding;
    enum agent_state state;
    uint64_t deadline_ns; // of the step under way
    struct attach_job *job;
    uint64_t first_seen_ns, born_ns, next_attach_ns;
    uint64_t retry_ns, retry_gap_ns; // after a failure that may pass; else 0
    int awaited;                     // the channel while another recording has it; else -1
    bool is_lent;

    struct connection connection;
    bool begun;   // the agent has begun the session
    bool has_run; // this session, or an earlier one
    bool restarted;
    uint32_t granted;
    struct decoder *decoder;
    struct stack_requests *stack_requests;
    void *record;
    double growth_bytes;
    uint64_t polled_ns, counted_ns, fast_poll_until_ns, pause_started_ns;
    uint64_t losses[WIRE_LOSS_COUNT];
    uint64_t heap_used, heap_committed;
};

static pid_t outer_tid(void *target, pid_t inner_tid)
{
    return target__outer_tid(target, inner_tid);
}

static void forget_tid(void *target, pid_t tid)
{
    target__forget_thread(target, tid);
}

static void disconnect(struct agent_client *client, enum agent_state state)
{
    if (client->job) {
        client->job->client = NULL;
        client->job->cancelled = true;
        client->job = NULL;
    }
    connection__close(&client->connection);
    file_close(&client->awaited);
    stack_requests__free(client->stack_requests);
    client->stack_requests = NULL;
    client->begun = false;
    client->state = state;
}

static void fail(struct agent_client *client, const char *finding, const char *remedy)
{
    diagnose_no_agent(client->decoding.emitter, finding, remedy);
    disconnect(client, CLIENT_FAILED);
}

// Only for failures in which the JVM has got no signal, so that trying again does it no harm.
static void fail_for_now(struct agent_client *client, const char *finding, const char *remedy)
{
    if (!client->retry_gap_ns)
        diagnose_no_agent(client->decoding.emitter, finding, remedy);
    disconnect(client, CLIENT_FAILED);
    client->retry_gap_ns = MIN(MAX(2 * client->retry_gap_ns, FIRST_RETRY), SLOWEST_RETRY);
    client->retry_ns = clock_now_ns() + client->retry_gap_ns;
}

static void begin_session(struct agent_client *client)
{
    client->begun = false;
    client->deadline_ns = clock_now_ns() + BEGIN_TIMEOUT;
    connection__begin(&client->connection, &client->decoding.request);
}

static void wait_for_turn(struct agent_client *client, int channel)
{
    client->awaited = channel;
    client->retry_gap_ns = TURN_RETRY;
    client->retry_ns = clock_now_ns() + TURN_RETRY;
}

static void find_busy(struct agent_client *client, int channel, uint32_t holder)
{
    bool is_coming = !client->decoding.request.yields && !connection__is_taken(channel);
    if (is_coming && clock_now_ns() < client->born_ns + HANDOVER_TIMEOUT) {
        client->awaited = channel;
        return;
    }
    char finding[80];
    snprintf(finding, sizeof(finding), "another recording is using its agent (pid %u)", holder);
    if (client->is_lent)
        disconnect(client, CLIENT_STOPPED);
    else
        fail_for_now(client, finding, "it is taken over when that one has ended");
    wait_for_turn(client, channel);
}

static void connect_to(struct agent_client *client, int channel)
{
    uint32_t holder = 0;
    file_close(&client->awaited);
    int err = connection__open(&client->connection, channel, client->decoding.request.yields, &holder);
    if (!err) {
        client->decoding.clock_offset_ns =
            procfs_clock_offset_ns(target__proc(client->target)) - procfs_own_clock_offset_ns();
        begin_session(client);
    } else if (err == -EBUSY) {
        find_busy(client, channel, holder);
    } else if (err != -EAGAIN) {
        fail(client, "its channel cannot be mapped", "");
    }
}

static void run_attach_job(void *argument)
{
    struct attach_job *job = argument;
    job->channel = job->cancelled ? -1 : attach(job->pid, job->pidfd, &job->cancelled, &job->check);
}

static void end_attach_job(void *argument)
{
    struct attach_job *job = argument;
    struct agent_client *client = job->client;
    if (client)
        client->job = NULL;
    if (client && !client->connection.header) {
        // A JVM that is slow to start is asked less and less often.
        uint64_t now_ns = clock_now_ns();
        client->next_attach_ns = now_ns + (now_ns - client->born_ns) / 4;
        if (job->channel >= 0) {
            connect_to(client, job->channel);
            job->channel = -1;
        } else if (job->check.may_pass) {
            fail_for_now(client, job->check.finding, job->check.remedy);
        } else if (job->check.attach_status != ATTACH_TOO_EARLY || now_ns > client->deadline_ns) {
            fail(client, job->check.finding, job->check.remedy);
        }
    }
    file_close(&job->channel);
    file_close(&job->pidfd);
    free(job);
}

static void start_attach_job(struct agent_client *client, uint64_t now_ns)
{
    int channel =
        client->awaited >= 0 ? client->awaited : connection__find(target__proc(client->target), FIRST_DESCRIPTORS);
    client->awaited = -1;
    if (channel >= 0)
        connect_to(client, channel);
    if (channel >= 0 || client->job || now_ns < client->next_attach_ns)
        return;

    struct attach_job *job = mem_new(struct attach_job);
    *job = (struct attach_job){ .client = client, .pid = target__view(client->target)->pid, .channel = -1 };
    job->pidfd = fcntl(target__pidfd(client->target), F_DUPFD_CLOEXEC, 0);
    if (job->pidfd >= 0 && workers__submit(client->attachers, run_attach_job, end_attach_job, job)) {
        client->job = job;
    } else {
        file_close(&job->pidfd);
        free(job);
    }
}

struct agent_client *agent_client__new(struct target *target, struct process_sink *emitter,
                                       const struct agent_request *request, struct workers *attachers)
{
    struct agent_client *client = mem_new(struct agent_client);
    client->target = target;
    client->attachers = attachers;
    client->awaited = -1;
    client->decoding = (struct decoder_context){ .emitter = emitter,
                                                 .request = *request,
                                                 .memory = target__view(target)->memory,
                                                 .outer_tid = outer_tid,
                                                 .forget_tid = forget_tid,
                                                 .context = target };
    client->decoding.request.allocation_interval = connection__request(request).allocation_interval;
    client->growth_bytes = GROWTH_BYTES_AT_ONCE;
    client->first_seen_ns = client->born_ns = client->polled_ns = clock_now_ns();
    client->deadline_ns = client->born_ns + CONNECT_TIMEOUT;
    start_attach_job(client, client->born_ns);
    return client;
}

void agent_client__free(struct agent_client *client)
{
    if (!client)
        return;
    disconnect(client, CLIENT_STOPPED);
    decoder__free(client->decoder);
    free(client->record);
    free(client);
}

static void on_java_stack(void *context, const struct java_stack *stack)
{
    struct agent_client *client = context;
    if (client->stack_requests)
        stack_requests__answer(client->stack_requests, stack);
}

static void on_searched(void *context, const struct wire_searched *job)
{
    struct agent_client *client = context;
    // Once, and only if it was asked for.
    if (client->decoding.request.live_roots_ns && client->granted & WIRE_LIVE)
        diagnose_searched(client->decoding.emitter, job);
    client->granted &= ~WIRE_LIVE;
}

static void take_up_session(struct agent_client *client)
{
    const struct wire_header *header = client->connection.header;
    client->begun = client->has_run = true;
    if (client->retry_gap_ns)
        log_info("pid %d: the agent is running now", target__view(client->target)->pid);
    client->retry_gap_ns = 0;
    client->is_lent = false;
    client->granted = header->granted;
    client->decoding.stack_base_offset = header->stack_base_offset;
    client->decoding.stack_size_offset = header->stack_size_offset;
    memset(client->losses, 0, sizeof(client->losses));
    if (client->decoder) {
        process_sink__count_loss(client->decoding.emitter, LOSS_LIVE_RESET,
                                 live_objects__summary(decoder__live_objects(client->decoder)).tracked);
        decoder__free(client->decoder);
        // Once, since an impostor can say so at every step.
        if (!client->restarted)
            diagnose_restarted(client->decoding.emitter);
        client->restarted = true;
    } else if (header->ending != WIRE_NO_MEMORY && header->ending != WIRE_UNFIT_JVM) {
        diagnose_started(client->decoding.emitter, connection__request(&client->decoding.request).features,
                         client->granted, header->sampler_error);
        if (client->decoding.request.from_start && !connection__began_with_jvm(&client->connection))
            diagnose_late_start(client->decoding.emitter, clock_now_ns() - client->first_seen_ns);
    }
    client->decoder = decoder__new(&client->decoding, (struct decoder_hooks){ on_java_stack, on_searched, client });
    if (!client->record)
        client->record = mem_resize(NULL, WIRE_MAX_RECORD_BYTES, 1);
    if (client->granted & WIRE_JAVA_STACKS && !client->stack_requests)
        client->stack_requests = stack_requests__new(client->decoding.emitter, target__view(client->target));
    if (client->state == CLIENT_CONNECTING)
        client->state = CLIENT_RUNNING;
}

// Returns 0 when the ring is empty, 1 if records are left, or -EBADMSG.
static int drain(struct agent_client *client, uint64_t time_ns)
{
    const struct dictionary *dict = process_sink__dictionary(client->decoding.emitter);
    uint64_t start_ns = clock_now_ns();
    client->growth_bytes += (double)(start_ns - client->polled_ns) / SECOND * GROWTH_BYTES_PER_SECOND;
    if (client->growth_bytes > GROWTH_BYTES_AT_ONCE)
        client->growth_bytes = GROWTH_BYTES_AT_ONCE;
    client->polled_ns = start_ns;

    for (uint64_t now_ns = start_ns; now_ns - start_ns < time_ns && client->growth_bytes > 0;) {
        int size = connection__read(&client->connection, client->record);
        if (size <= 0)
            return size;
        size_t entries = dictionary__size(dict);
        now_ns = clock_now_ns();
        if (!decoder__take(client->decoder, client->record, size, now_ns))
            return -EBADMSG;
        if (dictionary__size(dict) > entries)
            client->growth_bytes -= 2.0 * size + (double)(dictionary__size(dict) - entries) * BYTES_PER_ENTRY;
    }
    return 1;
}

static void read_gauges(struct agent_client *client, uint64_t now_ns, bool last)
{
    struct wire_header *header = client->connection.header;
    client->heap_used = header->heap_used & INT64_MAX;
    client->heap_committed = header->heap_committed & INT64_MAX;
    uint64_t pause_started_ns = header->pause_started_ns;
    if (pause_started_ns != client->pause_started_ns)
        client->fast_poll_until_ns = now_ns + FAST_POLL_NS;
    client->pause_started_ns = pause_started_ns;

    header->live_limit = live_objects__tick(decoder__live_objects(client->decoder), now_ns);
    if (client->stack_requests)
        stack_requests__expire(client->stack_requests, now_ns);
    if (now_ns - client->counted_ns < SECOND && !last)
        return;
    client->counted_ns = now_ns;
    java_threads__trim(decoder__threads(client->decoder), now_ns);
    if (client->decoding.request.locks && header->has_carriers)
        diagnose_virtual_threads(client->decoding.emitter);
    for (size_t loss = 0; loss < WIRE_LOSS_COUNT; loss++) {
        uint64_t total = header->losses[loss];
        diagnose_loss(client->decoding.emitter, loss, (total - client->losses[loss]) & UINT32_MAX);
        client->losses[loss] = total;
    }
}

static void end_session(struct agent_client *client, enum wire_ending ending, bool target_gone)
{
    if (ending == WIRE_NO_MEMORY) {
        fail(client, "the JVM had no memory for it", "");
    } else if (ending == WIRE_UNFIT_JVM) {
        fail(client, "the JVM lacks methods of Thread or Runtime that it needs", "");
    } else if (ending == WIRE_COLLECTOR_LOST && client->state == CLIENT_RUNNING && !target_gone) {
        begin_session(client);
    } else {
        diagnose_unsampled(client->decoding.emitter, client->connection.header->unsampled_bytes & INT64_MAX,
                           client->decoding.request.allocation_interval);
        diagnose_survivors(client->decoding.emitter, live_objects__summary(decoder__live_objects(client->decoder)));
        disconnect(client, CLIENT_STOPPED);
    }
}

// There is no last look, which could pause the JVM and would keep the other recording waiting.
static void lend(struct agent_client *client, uint64_t now_ns)
{
    agent_client__emit_live_objects(client, now_ns, true);
    decoder__free(client->decoder);
    client->decoder = NULL;
    diagnose_no_agent(client->decoding.emitter, "another recording has taken it over",
                      "it is taken back when that one has ended");
    client->is_lent = true;
    int channel = fcntl(client->connection.fd, F_DUPFD_CLOEXEC, 0);
    disconnect(client, CLIENT_STOPPED);
    wait_for_turn(client, channel);
}

static void follow_session(struct agent_client *client, uint64_t now_ns, bool target_gone)
{
    // Read first, so that all that the session wrote is in the ring.
    enum wire_ending ending = client->connection.header->ending;
    bool over = ending != WIRE_RUNNING || target_gone;
    int left = drain(client, over ? LAST_DRAIN_TIME : DRAIN_TIME);
    bool overdue = client->state == CLIENT_STOPPING && now_ns > client->deadline_ns;
    bool wanted = client->decoding.request.yields && client->state == CLIENT_RUNNING &&
                  connection__is_wanted(&client->connection);
    read_gauges(client, now_ns, over || overdue || wanted);
    if (left < 0) {
        fail(client, "what it sent is malformed", "something in the JVM is writing over its memory");
    } else if (over || overdue) {
        if (!over)
            diagnose_overdue(client->decoding.emitter);
        process_sink__count_loss(client->decoding.emitter, LOSS_AGENT_UNREAD, left > 0);
        end_session(client, ending, target_gone);
    } else if (wanted) {
        lend(client, now_ns);
    }
}

static bool is_gone(const struct agent_client *client)
{
    return target__view(client->target)->ended_ns || !target__alive(client->target);
}

enum agent_state agent_client__poll(struct agent_client *client, uint64_t now_ns)
{
    if (client->retry_ns && now_ns >= client->retry_ns && target__alive(client->target)) {
        client->retry_ns = client->next_attach_ns = 0;
        client->state = CLIENT_CONNECTING;
        client->born_ns = now_ns;
        client->deadline_ns = now_ns + CONNECT_TIMEOUT;
    }
    if (client->state == CLIENT_STOPPED || client->state == CLIENT_FAILED)
        return client->state;
    bool target_gone = is_gone(client);
    if (!client->connection.header && !target_gone)
        start_attach_job(client, now_ns);
    if (client->connection.header) {
        client->connection.header->heartbeat++;
        if (!client->begun && connection__has_begun(&client->connection))
            take_up_session(client);
    }

    if (client->connection.header && client->begun)
        follow_session(client, now_ns, target_gone);
    else if (target_gone && client->state != CLIENT_FAILED)
        fail(client, "the JVM ended before the agent had started", "");
    else if (client->connection.header && now_ns > client->deadline_ns)
        fail_for_now(client, "it is loaded, but does not answer", "the JVM may be stopped or frozen");
    return client->state;
}

bool agent_client__has_run(const struct agent_client *client)
{
    return client->has_run;
}

bool agent_client__needs_fast_poll(const struct agent_client *client)
{
    return client->begun && client->polled_ns < client->fast_poll_until_ns;
}

void agent_client__heap(const struct agent_client *client, uint64_t *used, uint64_t *committed)
{
    *used = client->heap_used;
    *committed = client->heap_committed;
}

void agent_client__emit_live_objects(struct agent_client *client, uint64_t now_ns, bool last)
{
    if (client->decoder)
        live_objects__emit(decoder__live_objects(client->decoder), now_ns, client->heap_used, last);
}

void agent_client__stop(struct agent_client *client)
{
    const struct agent_request *request = &client->decoding.request;
    client->retry_ns = 0;
    file_close(&client->awaited);
    if (client->retry_gap_ns && client->state == CLIENT_CONNECTING)
        disconnect(client, client->is_lent ? CLIENT_STOPPED : CLIENT_FAILED);
    if (client->state != CLIENT_CONNECTING && client->state != CLIENT_RUNNING)
        return;
    if (!client->connection.header) {
        if (!is_gone(client)) // else the next poll says so
            fail(client, "the recording ended before it was loaded", "record for longer");
        return;
    }
    client->state = CLIENT_STOPPING;
    client->deadline_ns = clock_now_ns() + STOP_TIMEOUT;
    if (request->live)
        client->deadline_ns += (request->live_gc ? FULL_COLLECTION_TIMEOUT : 0) + 2 * request->live_roots_ns;
    client->connection.header->stop = client->connection.session;
    connection__ring(&client->connection);
}

void agent_client__complete_sample(struct agent_client *client, const struct event *sample,
                                   const struct snapshot *snapshot, struct event_sink sink)
{
    bool answering =
        client->begun && client->stack_requests && client->state == CLIENT_RUNNING && sample->thread && sample->stack;
    uint32_t tid = answering ? java_threads__inner_tid(decoder__threads(client->decoder), sample->thread->info.tid) : 0;
    if (!tid) {
        sink.take(sink.context, sample);
        return;
    }
    uint32_t serial = stack_requests__add(client->stack_requests, sample, snapshot, sink);
    if (serial)
        connection__ask(&client->connection, (struct wire_stack_request){ .serial = serial, .tid = tid });
}
