// The source of native allocations (--nativemem). It gets the malloc hooks into a JVM, puts the uprobe on them, and
// takes turns with other recordings. agent_client/native_blocks.c turns their samples into events.
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent_client/native_blocks.h"
#include "attach/agent_file.h"
#include "attach/attach.h"
#include "attach/malloc_channel.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "capture/agent_probe.h"
#include "hotspot/memory_areas.h"
#include "recorder/source.h"

#define AFFECTS "nativemem, nativeleak"
#define TOPIC "native memory"
#define CONNECT_TIMEOUT (60 * SECOND)
#define HANDOVER_TIMEOUT (3 * SECOND) // a recording that yields does so within a second
#define HEAP_TIMEOUT (10 * SECOND)    // for learning where the Java heap is
#define RETRY_GAP SECOND
#define FAILURE_RETRY_GAP (30 * SECOND)

// Finds or loads the hooks, locks them and places the probe, on a worker. The job outlives a source that is freed
// first.
struct connect_job {
    struct native_source *source;
    atomic_bool cancelled;
    pid_t pid, inner_pid;
    int pidfd, proc, program;
    bool yields;

    struct malloc_link link;
    struct attach_check check;
    bool is_locked;
    int probe; // or -errno
    struct error error;
};

struct native_source {
    struct process_state *process;
    struct connect_job *job;
    uint64_t first_ns, retry_ns; // UINT64_MAX for never again
    bool has_warned, has_ever_begun;

    struct malloc_link link; // stays open while this recording waits for its turn
    int probe;
    uint32_t session;
    struct native_blocks *blocks; // NULL unless there is a session
    uint64_t requested_ns;
    bool has_begun, knows_heap;
    uint32_t problems[FAMILY_COUNT]; // at the session's start
};

static void *open_native(struct process_state *process)
{
    if (!process->session->options.sampling.malloc_interval)
        return NULL;
    return mem_copy(&(struct native_source){ .process = process, .probe = -1 }, sizeof(struct native_source));
}

static void close_probe(void *fd)
{
    close((int)(intptr_t)fd);
}

static void remove_probe(struct workers *workers, int *probe)
{
    if (*probe >= 0 && !workers__submit(workers, close_probe, NULL, (void *)(intptr_t)*probe))
        close(*probe);
    *probe = -1;
}

static void disconnect(struct native_source *source)
{
    if (source->job) {
        source->job->source = NULL;
        source->job->cancelled = true;
        source->job = NULL;
    }
    malloc_link__close(&source->link, source->blocks);
    remove_probe(source->process->session->attachers, &source->probe);
    native_blocks__free(source->blocks);
    source->process->native_blocks = source->blocks = NULL;
    source->has_begun = source->knows_heap = source->process->tracks_malloc = false;
    source->process->malloc_used_bytes = source->process->malloc_free_bytes = 0;
}

static void free_native(void *source)
{
    disconnect(source);
    free(source);
}

static void lack(struct native_source *source, const char *finding, const char *remedy)
{
    // The remedy may end with -agentpath and the agent's path.
    process_sink__open_gap(source->process->emitter, TOPIC, AFFECTS, "no native allocations: %s%s%s%s", finding,
                           *remedy ? "; " : "", remedy,
                           text_ends_with(remedy, AGENT_FILE_NAME) ? "=" MALLOC_OPTION : "");
    source->process->session->stats.hooks_failed += !source->has_warned;
    source->has_warned = true;
}

static bool has_hooks(void *context, int proc)
{
    struct connect_job *job = context;
    return malloc_link__find(&job->link, proc, job->inner_pid);
}

static void connect_on_worker(void *argument)
{
    struct connect_job *job = argument;
    if (!has_hooks(job, job->proc) && !job->cancelled)
        attach_with(job->pid, job->pidfd, &job->cancelled, (struct attach_goal){ MALLOC_OPTION, has_hooks, job },
                    &job->check);
    job->is_locked = job->link.channel && !job->cancelled && malloc_link__lock(&job->link, job->yields);
    if (job->is_locked)
        job->probe =
            agent_probe_attach(job->program, job->proc, job->pid, job->link.channel->header.probe_address, &job->error);
}

static void begin_session(struct native_source *source)
{
    struct process_state *process = source->process;
    source->requested_ns = clock_now_ns();
    source->session = malloc_link__begin(&source->link, process->session->options.sampling.malloc_interval);
    process->native_blocks = source->blocks =
        native_blocks__new(process->emitter, source->link.channel, source->session);
}

static void take_result(struct native_source *source, struct connect_job *job)
{
    uint64_t now_ns = clock_now_ns(), waited_ns = now_ns - source->first_ns;
    source->retry_ns = now_ns + MIN(waited_ns / 4, RETRY_GAP);
    source->link = job->link;
    job->link = (struct malloc_link){ 0 };
    if (job->probe >= 0) {
        source->probe = job->probe;
        job->probe = -1;
        begin_session(source);
    } else if (job->is_locked) {
        lack(source, job->error.text, "");
        disconnect(source);
        source->retry_ns = UINT64_MAX;
    } else if (source->link.channel) {
        if (waited_ns > HANDOVER_TIMEOUT)
            lack(source, "another recording is sampling them", "they are taken over when that one has ended");
    } else if (job->check.attach_status != ATTACH_TOO_EARLY || waited_ns > CONNECT_TIMEOUT) {
        lack(source, job->check.finding, job->check.remedy);
        source->retry_ns = job->check.may_pass ? now_ns + FAILURE_RETRY_GAP : UINT64_MAX;
    }
}

static void end_job(void *argument)
{
    struct connect_job *job = argument;
    if (job->source) {
        job->source->job = NULL;
        take_result(job->source, job);
    }
    malloc_link__close(&job->link, false);
    int *descriptors[] = { &job->probe, &job->pidfd, &job->proc, &job->program };
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        file_close(descriptors[i]);
    free(job);
}

static void start_job(struct native_source *source, uint64_t now_ns)
{
    const struct process_state *process = source->process;
    const struct target_view *view = target__view(process->target);
    struct connect_job *job = mem_new(struct connect_job);
    *job = (struct connect_job){
        .pid = view->pid,
        .inner_pid = view->inner_pid,
        .pidfd = fcntl(target__pidfd(process->target), F_DUPFD_CLOEXEC, 0),
        .proc = fcntl(target__proc(process->target), F_DUPFD_CLOEXEC, 0),
        .program = fcntl(capture__uprobe_program(process->session->capture), F_DUPFD_CLOEXEC, 0),
        .yields = process->session->options.agent.yields,
        .link = source->link,
        .probe = -1,
    };
    source->link = (struct malloc_link){ 0 };
    source->first_ns = source->first_ns ? source->first_ns : now_ns;
    source->retry_ns = now_ns + RETRY_GAP;
    if (job->pidfd >= 0 && job->proc >= 0 && job->program >= 0 &&
        workers__submit(process->session->attachers, connect_on_worker, end_job, job)) {
        job->source = source;
        source->job = job;
    } else {
        end_job(job);
    }
}

static void report_problem(struct native_source *source, enum hook_family family, uint32_t problem, const char *outcome)
{
    char culprit[sizeof(source->link.channel->header.culprit) + 1] = "";
    memcpy(culprit, source->link.channel->header.culprit, sizeof(culprit) - 1);
    const char *function = family == FAMILY_MALLOC ? "malloc" : "mmap", *library = *culprit ? culprit : "the program";
    char *cause =
        problem == HOOK_REDIRECTED ? mem_format("%s has redirected it already, and only a restart undoes that", library)
        : problem == HOOK_PROTECTED
            ? mem_format("the imports of %s cannot be made writable", library)
            : mem_string("the JVM does not import it from a shared library, as with an allocator that is linked in");
    process_sink__open_gap(source->process->emitter, function, AFFECTS, "%s cannot be hooked: %s. %s", function, cause,
                           outcome);
    free(cause);
}

static void note_start(struct native_source *source)
{
    const struct malloc_header *header = &source->link.channel->header;
    source->has_begun = source->has_ever_begun = true;
    process_sink__close_gap(source->process->emitter, TOPIC);
    source->process->session->stats.hooks_connected++;
    for (enum hook_family family = 0; family < FAMILY_COUNT; family++)
        source->problems[family] = header->problems[family];
    source->process->tracks_malloc = !source->problems[FAMILY_MALLOC];
    if (source->problems[FAMILY_MALLOC])
        report_problem(source, FAMILY_MALLOC, source->problems[FAMILY_MALLOC],
                       source->problems[FAMILY_MMAP] ? "The recording still shows which part of the memory grows"
                                                     : "The recording still has anonymous mappings");
    if (source->problems[FAMILY_MMAP])
        report_problem(source, FAMILY_MMAP, source->problems[FAMILY_MMAP], "The recording lacks anonymous mappings");
}

// A JVM that weft cannot read gets its heap's mappings recorded like any other.
static void find_heap(struct native_source *source, uint64_t now_ns, bool is_last_chance)
{
    struct jvm *jvm = source->knows_heap ? NULL : process_state__jvm(source->process);
    if (source->knows_heap || !(jvm || is_last_chance || now_ns > source->requested_ns + HEAP_TIMEOUT))
        return;
    struct memory_area heap = jvm ? jvm__heap_area(jvm) : (struct memory_area){ 0 };
    native_blocks__set_heap(source->blocks, heap.start, heap.end);
    source->knows_heap = true;
}

static void end_session(struct native_source *source, uint64_t time_ns)
{
    find_heap(source, time_ns, true);
    native_blocks__poll(source->blocks, time_ns, true);
    native_blocks__emit(source->blocks, time_ns, true);
    disconnect(source);
}

static bool wants_hooks(const struct process_state *process)
{
    return process->is_jvm && !process->config.is_forked_without_exec && !process->ended_ns;
}

static bool is_busy(const void *context)
{
    const struct native_source *source = context;
    if (source->process->ended_ns)
        return source->blocks;
    return wants_hooks(source->process) && !source->has_begun && !source->has_warned;
}

static enum poll_urgency poll_native(void *context, enum retry retry, uint64_t now_ns)
{
    struct native_source *source = context;
    const struct process_state *process = source->process;
    if (source->blocks && !source->has_begun && source->link.channel->header.session == source->session)
        note_start(source);

    if (process->ended_ns) {
        if (source->first_ns && !source->has_ever_begun && !source->has_warned)
            lack(source, "the JVM or the recording ended before the hooks were in place", "");
        if (!source->blocks)
            disconnect(source);
        else if (!native_blocks__is_waiting(source->blocks) || retry == RETRY_LAST)
            end_session(source, process->ended_ns);
    } else if (source->blocks) {
        if (!source->has_begun && now_ns > source->requested_ns + HANDOVER_TIMEOUT)
            lack(source, "the hooks are loaded, but do not answer", "the JVM may be stopped or frozen");
        find_heap(source, now_ns, false);
        native_blocks__poll(source->blocks, now_ns, false);
    } else if (wants_hooks(process) && !source->job && now_ns >= source->retry_ns) {
        start_job(source, now_ns);
    }
    bool is_active = source->blocks || (wants_hooks(process) && source->retry_ns != UINT64_MAX);
    return is_active ? POLL_NORMAL : POLL_IDLE;
}

static void take(void *context, const struct record *record, __attribute__((unused)) const struct thread *waker)
{
    const struct native_source *source = context;
    if (record->type == RECORD_MALLOC && source->blocks)
        native_blocks__take(source->blocks, record__snapshot(record));
}

static void flush(void *context, uint64_t now_ns, bool end_of_chunk)
{
    struct native_source *source = context;
    struct process_state *process = source->process;
    if (!source->has_begun)
        return;
    const struct malloc_header *header = &source->link.channel->header;
    process->malloc_used_bytes = header->used_bytes;
    process->malloc_free_bytes = header->free_bytes;
    for (enum hook_family family = 0; family < FAMILY_COUNT; family++) {
        if (source->problems[family] || !header->problems[family])
            continue;
        report_problem(source, family, header->problems[family], "The recording has no later native allocations");
        // Frees have gone unseen since some time after the last flush, so the snapshot leaves newer blocks out.
        end_session(source, now_ns - MIN(now_ns - source->requested_ns, 2 * SECOND));
        source->retry_ns = UINT64_MAX;
        source->has_warned = true;
        return;
    }
    if (process->session->options.agent.yields && malloc_link__is_wanted(&source->link)) {
        end_session(source, now_ns);
        lack(source, "another recording is sampling them", "they are taken over when that one has ended");
        source->retry_ns = now_ns + RETRY_GAP;
        return;
    }
    native_blocks__poll(source->blocks, now_ns, true);
    if (end_of_chunk)
        native_blocks__emit(source->blocks, now_ns, false);
}

const struct source_ops native_source = {
    .open = open_native,
    .free = free_native,
    .take = take,
    .poll = poll_native,
    .is_busy = is_busy,
    .flush = flush,
};
