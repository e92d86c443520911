#include "link/link.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/procfs.h"
#include "link/attach.h"
#include "link/connection.h"
#include "link/late_stacks.h"
#include "link/notices.h"

#define FIRST_DESCRIPTORS 64 // an agent that came with the JVM has one of these
#define CONNECT_PATIENCE (60 * SECOND)
#define BEGIN_PATIENCE (30 * SECOND)
#define STOP_PATIENCE (10 * SECOND)
#define FULL_COLLECTION_PATIENCE (60 * SECOND)
#define FIRST_RETRY (2 * SECOND)
#define SLOWEST_RETRY (60 * SECOND)
#define TURN_RETRY (250 * MILLISECOND)
#define HANDOVER_PATIENCE (5 * SECOND)
#define HASTE (200 * MILLISECOND)

// An agent may take only so much of the collector's thread, and add to the profile only so fast. What is beyond that
// stays in the ring, where the agent drops it and counts.
#define DRAIN_TIME (10 * MILLISECOND)
#define LAST_DRAIN_TIME SECOND
#define GROWTH_BYTES_AT_ONCE (128.0 * MIB)
#define GROWTH_BYTES_PER_SECOND (4.0 * MIB)
#define BYTES_PER_ENTRY 64

// It outlives a link that is freed first.
struct search {
    struct link *link;
    atomic_bool cancelled;
    pid_t pid;
    int pidfd, channel;
    struct attach_check check;
};

struct link {
    struct target *target;
    struct workers *attachers;
    struct peer peer;
    enum link_state state;
    uint64_t deadline_ns; // of the step under way
    struct search *search;
    uint64_t first_seen_ns, born_ns, next_search_ns;
    uint64_t retry_ns, retry_gap_ns; // after a failure that may pass; else 0
    int awaited;                     // the channel while another recording has it; else -1
    bool is_lent;

    struct connection connection;
    bool begun;   // the agent has begun the session
    bool has_run; // this session, or an earlier one
    bool restarted;
    uint32_t granted;
    struct decoder *decoder;
    struct late_stacks *late;
    void *record;
    double growth_bytes;
    uint64_t polled_ns, counted_ns, haste_until_ns, pause_started_ns;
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

static void disconnect(struct link *link, enum link_state state)
{
    if (link->search) {
        link->search->link = NULL;
        link->search->cancelled = true;
        link->search = NULL;
    }
    connection__close(&link->connection);
    file_close(&link->awaited);
    late_stacks__free(link->late);
    link->late = NULL;
    link->begun = false;
    link->state = state;
}

static void fail(struct link *link, const char *finding, const char *remedy)
{
    notice_no_agent(link->peer.feed, finding, remedy);
    disconnect(link, LINK_FAILED);
}

// Only for failures in which the JVM has got no signal, so that trying again does it no harm.
static void fail_for_now(struct link *link, const char *finding, const char *remedy)
{
    if (!link->retry_gap_ns)
        notice_no_agent(link->peer.feed, finding, remedy);
    disconnect(link, LINK_FAILED);
    link->retry_gap_ns = MIN(MAX(2 * link->retry_gap_ns, FIRST_RETRY), SLOWEST_RETRY);
    link->retry_ns = clock_now_ns() + link->retry_gap_ns;
}

static void begin_session(struct link *link)
{
    link->begun = false;
    link->deadline_ns = clock_now_ns() + BEGIN_PATIENCE;
    connection__begin(&link->connection, &link->peer.request);
}

static void wait_for_turn(struct link *link, int channel)
{
    link->awaited = channel;
    link->retry_gap_ns = TURN_RETRY;
    link->retry_ns = clock_now_ns() + TURN_RETRY;
}

static void find_busy(struct link *link, int channel, uint32_t holder)
{
    bool is_coming = !link->peer.request.yields && !connection__is_taken(channel);
    if (is_coming && clock_now_ns() < link->born_ns + HANDOVER_PATIENCE) {
        link->awaited = channel;
        return;
    }
    char finding[80];
    snprintf(finding, sizeof(finding), "another recording is using its agent (pid %u)", holder);
    if (link->is_lent)
        disconnect(link, LINK_STOPPED);
    else
        fail_for_now(link, finding, "it is taken over when that one has ended");
    wait_for_turn(link, channel);
}

static void connect_to(struct link *link, int channel)
{
    uint32_t holder = 0;
    file_close(&link->awaited);
    int failure = connection__open(&link->connection, channel, link->peer.request.yields, &holder);
    if (!failure) {
        link->peer.clock_offset_ns = procfs_clock_offset_ns(target__proc(link->target)) - procfs_own_clock_offset_ns();
        begin_session(link);
    } else if (failure == -EBUSY) {
        find_busy(link, channel, holder);
    } else if (failure != -EAGAIN) {
        fail(link, "its channel cannot be mapped", "");
    }
}

static void run_search(void *argument)
{
    struct search *search = argument;
    search->channel = search->cancelled ? -1 : attach(search->pid, search->pidfd, &search->cancelled, &search->check);
}

static void end_search(void *argument)
{
    struct search *search = argument;
    struct link *link = search->link;
    if (link)
        link->search = NULL;
    if (link && !link->connection.header) {
        // A JVM that is slow to start is asked less and less often.
        uint64_t now_ns = clock_now_ns();
        link->next_search_ns = now_ns + (now_ns - link->born_ns) / 4;
        if (search->channel >= 0) {
            connect_to(link, search->channel);
            search->channel = -1;
        } else if (search->check.may_pass) {
            fail_for_now(link, search->check.finding, search->check.remedy);
        } else if (search->check.prospect != ATTACH_TOO_EARLY || now_ns > link->deadline_ns) {
            fail(link, search->check.finding, search->check.remedy);
        }
    }
    file_close(&search->channel);
    file_close(&search->pidfd);
    free(search);
}

static void seek(struct link *link, uint64_t now_ns)
{
    int channel = link->awaited >= 0 ? link->awaited : connection__find(target__proc(link->target), FIRST_DESCRIPTORS);
    link->awaited = -1;
    if (channel >= 0)
        connect_to(link, channel);
    if (channel >= 0 || link->search || now_ns < link->next_search_ns)
        return;

    struct search *search = mem_new(struct search);
    *search = (struct search){ .link = link, .pid = target__view(link->target)->pid, .channel = -1 };
    search->pidfd = fcntl(target__pidfd(link->target), F_DUPFD_CLOEXEC, 0);
    if (search->pidfd >= 0 && workers__submit(link->attachers, run_search, end_search, search)) {
        link->search = search;
    } else {
        file_close(&search->pidfd);
        free(search);
    }
}

struct link *link__new(struct target *target, struct feed *feed, const struct agent_request *request,
                       struct workers *attachers)
{
    struct link *link = mem_new(struct link);
    link->target = target;
    link->attachers = attachers;
    link->awaited = -1;
    link->peer = (struct peer){ .feed = feed,
                                .request = *request,
                                .memory = target__view(target)->memory,
                                .outer_tid = outer_tid,
                                .forget_tid = forget_tid,
                                .context = target };
    link->peer.request.allocation_interval = connection__request(request).allocation_interval;
    link->growth_bytes = GROWTH_BYTES_AT_ONCE;
    link->first_seen_ns = link->born_ns = link->polled_ns = clock_now_ns();
    link->deadline_ns = link->born_ns + CONNECT_PATIENCE;
    seek(link, link->born_ns);
    return link;
}

void link__free(struct link *link)
{
    if (!link)
        return;
    disconnect(link, LINK_STOPPED);
    decoder__free(link->decoder);
    free(link->record);
    free(link);
}

static void on_java_stack(void *context, const struct java_stack *stack)
{
    struct link *link = context;
    if (link->late)
        late_stacks__answer(link->late, stack);
}

static void on_searched(void *context, const struct wire_searched *search)
{
    struct link *link = context;
    // Once, and only if it was asked for.
    if (link->peer.request.live_roots_ns && link->granted & WIRE_LIVE)
        notice_searched(link->peer.feed, search);
    link->granted &= ~WIRE_LIVE;
}

static void take_up_session(struct link *link)
{
    const struct wire_header *header = link->connection.header;
    link->begun = link->has_run = true;
    if (link->retry_gap_ns)
        log_info("pid %d: the agent is running now", target__view(link->target)->pid);
    link->retry_gap_ns = 0;
    link->is_lent = false;
    link->granted = header->granted;
    link->peer.stack_base_offset = header->stack_base_offset;
    link->peer.stack_size_offset = header->stack_size_offset;
    memset(link->losses, 0, sizeof(link->losses));
    if (link->decoder) {
        feed__lose(link->peer.feed, "tracked objects forgotten: the collector stalled, and the agent let them go",
                   survivors__census(decoder__survivors(link->decoder)).tracked);
        decoder__free(link->decoder);
        // Once, since an impostor can say so at every step.
        if (!link->restarted)
            notice_restarted(link->peer.feed);
        link->restarted = true;
    } else if (header->ending != WIRE_NO_MEMORY && header->ending != WIRE_UNFIT_JVM) {
        notice_started(link->peer.feed, connection__request(&link->peer.request).features, link->granted,
                       header->sampler_error);
        if (link->peer.request.from_start && !connection__began_with_jvm(&link->connection))
            notice_late_start(link->peer.feed, clock_now_ns() - link->first_seen_ns);
    }
    link->decoder = decoder__new(&link->peer, (struct decoder_hooks){ on_java_stack, on_searched, link });
    if (!link->record)
        link->record = mem_resize(NULL, WIRE_RECORD_MOST_BYTES, 1);
    if (link->granted & WIRE_JAVA_STACKS && !link->late)
        link->late = late_stacks__new(link->peer.feed, target__view(link->target));
    if (link->state == LINK_CONNECTING)
        link->state = LINK_RUNNING;
}

// Returns 0 when the ring is empty, 1 if records are left, or -EBADMSG.
static int drain(struct link *link, uint64_t time_ns)
{
    const struct profile *profile = feed__profile(link->peer.feed);
    uint64_t start_ns = clock_now_ns();
    link->growth_bytes += (double)(start_ns - link->polled_ns) / SECOND * GROWTH_BYTES_PER_SECOND;
    if (link->growth_bytes > GROWTH_BYTES_AT_ONCE)
        link->growth_bytes = GROWTH_BYTES_AT_ONCE;
    link->polled_ns = start_ns;

    for (uint64_t now_ns = start_ns; now_ns - start_ns < time_ns && link->growth_bytes > 0;) {
        int size = connection__read(&link->connection, link->record);
        if (size <= 0)
            return size;
        size_t entries = profile__size(profile);
        now_ns = clock_now_ns();
        if (!decoder__take(link->decoder, link->record, size, now_ns))
            return -EBADMSG;
        if (profile__size(profile) > entries)
            link->growth_bytes -= 2.0 * size + (double)(profile__size(profile) - entries) * BYTES_PER_ENTRY;
    }
    return 1;
}

static void read_gauges(struct link *link, uint64_t now_ns, bool last)
{
    struct wire_header *header = link->connection.header;
    link->heap_used = header->heap_used & INT64_MAX;
    link->heap_committed = header->heap_committed & INT64_MAX;
    uint64_t pause_started_ns = header->pause_started_ns;
    if (pause_started_ns != link->pause_started_ns)
        link->haste_until_ns = now_ns + HASTE;
    link->pause_started_ns = pause_started_ns;

    header->live_limit = survivors__tick(decoder__survivors(link->decoder), now_ns);
    if (link->late)
        late_stacks__expire(link->late, now_ns);
    if (now_ns - link->counted_ns < SECOND && !last)
        return;
    link->counted_ns = now_ns;
    java_threads__trim(decoder__threads(link->decoder), now_ns);
    if (link->peer.request.locks && header->has_carriers)
        notice_virtual_threads(link->peer.feed);
    for (size_t loss = 0; loss < WIRE_LOSS_COUNT; loss++) {
        uint64_t total = header->losses[loss];
        notice_loss(link->peer.feed, loss, (total - link->losses[loss]) & UINT32_MAX);
        link->losses[loss] = total;
    }
}

static void end_session(struct link *link, enum wire_ending ending, bool target_gone)
{
    if (ending == WIRE_NO_MEMORY) {
        fail(link, "the JVM had no memory for it", "");
    } else if (ending == WIRE_UNFIT_JVM) {
        fail(link, "the JVM lacks methods of Thread or Runtime that it needs", "");
    } else if (ending == WIRE_COLLECTOR_LOST && link->state == LINK_RUNNING && !target_gone) {
        begin_session(link);
    } else {
        notice_unsampled(link->peer.feed, link->connection.header->unsampled_bytes & INT64_MAX,
                         link->peer.request.allocation_interval);
        notice_survivors(link->peer.feed, survivors__census(decoder__survivors(link->decoder)));
        disconnect(link, LINK_STOPPED);
    }
}

// There is no last look, which could pause the JVM and would keep the other recording waiting.
static void lend(struct link *link, uint64_t now_ns)
{
    link__emit_survivors(link, now_ns, true);
    decoder__free(link->decoder);
    link->decoder = NULL;
    notice_no_agent(link->peer.feed, "another recording has taken it over", "it is taken back when that one has ended");
    link->is_lent = true;
    int channel = fcntl(link->connection.fd, F_DUPFD_CLOEXEC, 0);
    disconnect(link, LINK_STOPPED);
    wait_for_turn(link, channel);
}

static void follow_session(struct link *link, uint64_t now_ns, bool target_gone)
{
    // Read first, so that all that the session wrote is in the ring.
    enum wire_ending ending = link->connection.header->ending;
    bool over = ending != WIRE_RUNNING || target_gone;
    int left = drain(link, over ? LAST_DRAIN_TIME : DRAIN_TIME);
    bool overdue = link->state == LINK_STOPPING && now_ns > link->deadline_ns;
    bool wanted = link->peer.request.yields && link->state == LINK_RUNNING && connection__is_wanted(&link->connection);
    read_gauges(link, now_ns, over || overdue || wanted);
    if (left < 0) {
        fail(link, "what it sent is malformed", "something in the JVM is writing over its memory");
    } else if (over || overdue) {
        if (!over)
            notice_overdue(link->peer.feed);
        feed__lose(link->peer.feed, "agents whose last events there was no time to read", left > 0);
        end_session(link, ending, target_gone);
    } else if (wanted) {
        lend(link, now_ns);
    }
}

static bool is_gone(const struct link *link)
{
    return target__view(link->target)->ended_ns || !target__alive(link->target);
}

enum link_state link__poll(struct link *link, uint64_t now_ns)
{
    if (link->retry_ns && now_ns >= link->retry_ns && target__alive(link->target)) {
        link->retry_ns = link->next_search_ns = 0;
        link->state = LINK_CONNECTING;
        link->born_ns = now_ns;
        link->deadline_ns = now_ns + CONNECT_PATIENCE;
    }
    if (link->state == LINK_STOPPED || link->state == LINK_FAILED)
        return link->state;
    bool target_gone = is_gone(link);
    if (!link->connection.header && !target_gone)
        seek(link, now_ns);
    if (link->connection.header) {
        link->connection.header->heartbeat++;
        if (!link->begun && connection__has_begun(&link->connection))
            take_up_session(link);
    }

    if (link->connection.header && link->begun)
        follow_session(link, now_ns, target_gone);
    else if (target_gone && link->state != LINK_FAILED)
        fail(link, "the JVM ended before the agent had started", "");
    else if (link->connection.header && now_ns > link->deadline_ns)
        fail_for_now(link, "it is loaded, but does not answer", "the JVM may be stopped or frozen");
    return link->state;
}

bool link__has_run(const struct link *link)
{
    return link->has_run;
}

bool link__in_haste(const struct link *link)
{
    return link->begun && link->polled_ns < link->haste_until_ns;
}

void link__heap(const struct link *link, uint64_t *used, uint64_t *committed)
{
    *used = link->heap_used;
    *committed = link->heap_committed;
}

void link__emit_survivors(struct link *link, uint64_t now_ns, bool last)
{
    if (link->decoder)
        survivors__emit(decoder__survivors(link->decoder), now_ns, link->heap_used, last);
}

void link__stop(struct link *link)
{
    const struct agent_request *request = &link->peer.request;
    link->retry_ns = 0;
    file_close(&link->awaited);
    if (link->retry_gap_ns && link->state == LINK_CONNECTING)
        disconnect(link, link->is_lent ? LINK_STOPPED : LINK_FAILED);
    if (link->state != LINK_CONNECTING && link->state != LINK_RUNNING)
        return;
    if (!link->connection.header) {
        if (!is_gone(link)) // else the next poll says so
            fail(link, "the recording ended before it was loaded", "record for longer");
        return;
    }
    link->state = LINK_STOPPING;
    link->deadline_ns = clock_now_ns() + STOP_PATIENCE;
    if (request->live)
        link->deadline_ns += (request->live_gc ? FULL_COLLECTION_PATIENCE : 0) + 2 * request->live_roots_ns;
    link->connection.header->stop = link->connection.session;
    connection__ring(&link->connection);
}

void link__complete_sample(struct link *link, const struct event *sample, const struct snapshot *snapshot,
                           struct event_sink sink)
{
    bool answering = link->begun && link->late && link->state == LINK_RUNNING && sample->thread && sample->stack;
    uint32_t tid = answering ? java_threads__inner_tid(decoder__threads(link->decoder), sample->thread->facts.tid) : 0;
    if (!tid) {
        sink.take(sink.context, sample);
        return;
    }
    uint32_t serial = late_stacks__add(link->late, sample, snapshot, sink);
    if (serial)
        connection__ask(&link->connection, (struct wire_question){ .serial = serial, .tid = tid });
}
