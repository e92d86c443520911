// The chunks are read twice. The first pass finds the chunks that are readable and have selected events, and the time
// of each process's last heap snapshot. The second pass copies the events through a new dictionary, which gives
// everything new ids.
#include "repository/dump.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/units.h"
#include "model/gaps.h"
#include "repository/chunks.h"
#include "repository/trace_search.h"

#define MAX_HINTS 8

struct span {
    uint64_t file_ns; // names the chunk
    uint64_t start_ns, end_ns;
};

enum verdict { UNKNOWN, SELECTED, PASSED_OVER };

struct dump {
    const struct dump_request *request;
    struct dump_summary *summary;
    int dir;
    uint64_t from_ns, until_ns;
    struct trace_search traces; // if it has `ids`

    struct dictionary *dict;
    struct map verdicts;        // the address of each process of this chunk -> enum verdict
    struct map final_snapshots; // process_key -> the time of its last heap snapshot, or 1 if it has none
    ARRAY(struct span) spans;
    chunk_starts later_chunks; // chunks that begin after the time range, and yet have events in it
    bool chunk_has_any, may_have_locks, has_context;
    uint64_t covered_until_ns, missing_ns; // the end of the readable chunks so far, and the time between them
    size_t unread_chunks;
    ARRAY(char *) hints; // options that would have selected something

    struct jfr_writer *writer;
};

// A key that stays the same for one process when the daemon is restarted.
static uint64_t process_key(const struct process *process)
{
    const struct symbol *name = process->info.container_id ? process->info.container_id : process->info.name;
    return name ? XXH3_64bits_withSeed(name->text, name->length, process->info.pid) : process->info.pid;
}

static void add_hint(struct dump *dump, const struct process_info *info)
{
    if (!info->container || dump->hints.count > MAX_HINTS)
        return;
    char *hint = info->pod && info->pod_namespace
                     ? mem_format("--pod %s/%s", info->pod_namespace->text, info->pod->text)
                     : mem_format("--container %s", info->container->text);
    array__each (known, &dump->hints) {
        if (strcmp(*known, hint) == 0) {
            free(hint);
            return;
        }
    }
    array__push(&dump->hints, hint);
}

static bool is_selected(struct dump *dump, const struct process *process)
{
    if (dump->request->pid && (pid_t)process->info.pid != dump->request->pid)
        return false;
    enum verdict verdict = map__number(&dump->verdicts, (uintptr_t)process);
    if (verdict == UNKNOWN) {
        verdict = selection__has_process(dump->request->selection, &process->info) ? SELECTED : PASSED_OVER;
        map__put_number(&dump->verdicts, (uintptr_t)process, verdict);
        if (verdict == PASSED_OVER)
            add_hint(dump, &process->info);
    }
    return verdict == SELECTED;
}

// Clips the event to the dump's time range, and returns whether it is selected.
static bool is_wanted(struct dump *dump, struct event *event)
{
    if (event__lasts_for_chunk(event) && event->time_ns < dump->from_ns)
        event->time_ns = dump->from_ns;
    if (dump->traces.ids && !trace_search__wants(&dump->traces, event))
        return false;
    return event__clip(event, dump->from_ns, dump->until_ns) && (!event->process || is_selected(dump, event->process));
}

static void scan_event(void *context, const struct event *event)
{
    struct dump *dump = context;
    struct event part = *event;
    if (event->kind == EVENT_SETTING)
        dump->may_have_locks |= strcmp(event->name->text, "agent") == 0;
    if (!event->process || event__lasts_for_chunk(event) || !is_wanted(dump, &part))
        return;
    dump->chunk_has_any = true;
    dump->has_context |= event_context__is_set(&event->context);
    uint64_t key = process_key(event->process);
    uint64_t snapshot_ns = event_kind_has(event->kind, KIND_LIVE_OBJECT) ? event->time_ns : 1;
    if (snapshot_ns > map__number(&dump->final_snapshots, key))
        map__put_number(&dump->final_snapshots, key, snapshot_ns);
}

static void copy_event(void *context, const struct event *original)
{
    struct dump *dump = context;
    struct event event = *original;
    if (!is_wanted(dump, &event))
        return;
    if (event_kind_has(event.kind, KIND_LIVE_OBJECT))
        event.live.last =
            event.process && event.time_ns == map__number(&dump->final_snapshots, process_key(event.process));
    if (event.stack && event_kind_is_additive(event.kind))
        dump->summary->samples += event.count;
    jfr_writer__event(dump->writer, &event);
}

static bool is_written_late(struct dump *dump, const struct event *event)
{
    struct event part = *event;
    bool is_sample = event->stack && event_kind_is_additive(event->kind);
    return is_sample && event->time_ns < dump->until_ns && is_wanted(dump, &part);
}

static void scan_late_event(void *context, const struct event *event)
{
    struct dump *dump = context;
    if (!is_written_late(dump, event))
        return;
    dump->chunk_has_any = true;
    dump->has_context |= event_context__is_set(&event->context);
}

static void copy_late_event(void *dump, const struct event *event)
{
    if (is_written_late(dump, event))
        copy_event(dump, event);
}

static int read_chunk(struct dump *dump, int fd, uint64_t file_ns, void (*take)(void *, const struct event *),
                      struct error *error)
{
    dictionary__sweep(dump->dict);
    map__clear(&dump->verdicts);
    return chunk_read(fd, file_ns, dump->dict, (struct event_sink){ take, dump }, error);
}

static int open_chunk(const struct dump *dump, uint64_t file_ns, struct jfr_header *header, struct error *error)
{
    int fd = chunk_open(dump->dir, file_ns, O_RDONLY, header);
    if (fd == -EBADMSG)
        return error__set(error, EBADMSG, "%s is cut short or damaged", chunk_name(file_ns).text);
    return fd >= 0 ? fd
                   : error__set(error, -fd, "cannot read %s/%s: %m%s", dump->request->repository,
                                chunk_name(file_ns).text, fd == -EACCES ? "; run as root" : "");
}

static void note_cover(struct dump *dump, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t hole_ns = MAX(dump->covered_until_ns, dump->from_ns);
    if (dump->covered_until_ns && start_ns > hole_ns + MAX_SEAM_NS)
        dump->missing_ns += start_ns - hole_ns;
    dump->covered_until_ns = end_ns;
}

static int scan_chunk(struct dump *dump, uint64_t file_ns, struct error *error)
{
    struct jfr_header header;
    SCOPED_FD fd = open_chunk(dump, file_ns, &header, error);
    if (fd < 0)
        return fd;
    dump->chunk_has_any = false;
    int err = chunk_end_ns(&header) < dump->from_ns ? 0 : read_chunk(dump, fd, file_ns, scan_event, error);
    if (err == 0)
        note_cover(dump, file_ns, chunk_end_ns(&header));
    if (err == 0 && dump->chunk_has_any) {
        struct span span = { file_ns, file_ns > dump->from_ns ? file_ns : dump->from_ns, chunk_end_ns(&header) };
        array__push(&dump->spans, span);
    }
    return err;
}

// An event can land in the next chunk, and a wait for a lock is written when it ends, however late that is.
static void scan_later_chunks(struct dump *dump, const chunk_starts *starts, size_t first)
{
    for (size_t i = first; i < starts->count && (i == first || dump->may_have_locks); i++) {
        struct jfr_header header;
        struct error ignored;
        SCOPED_FD fd = open_chunk(dump, starts->items[i], &header, &ignored);
        dump->chunk_has_any = false;
        if (fd >= 0 && read_chunk(dump, fd, starts->items[i], scan_late_event, &ignored) == 0 && dump->chunk_has_any)
            array__push(&dump->later_chunks, starts->items[i]);
    }
}

static int explain_emptiness(const struct dump *dump, const chunk_starts *starts, uint64_t newest_ns,
                             struct error *error)
{
    const char *path = dump->request->repository;
    if (!newest_ns)
        return error__set(error, ENODATA, "%s holds no recording; start weft daemon, or give its --repository", path);
    if (dump->until_ns < starts->items[0])
        return error__set(error, ENODATA,
                          "%s begins %s after that time ends; see the daemon's --max-size and --max-age", path,
                          format_time(starts->items[0] - dump->until_ns).text);
    if (newest_ns < dump->from_ns)
        return error__set(error, ENODATA, "%s ends %s before that time begins; is weft daemon running?", path,
                          format_time(dump->from_ns - newest_ns).text);

    if (dump->request->pid)
        return error__set(error, ENODATA, "%s has nothing of pid %d in that time", path, dump->request->pid);

    struct buffer hints = { 0 };
    for (size_t i = 0; i < dump->hints.count; i++)
        buffer__printf(&hints, "%s%s", i ? ", " : "; there is ", i < MAX_HINTS ? dump->hints.items[i] : "and more");
    int err = error__set(error, ENODATA, "%s has nothing of %s in that time%s", path,
                         selection__description(dump->request->selection), buffer__text(&hints));
    buffer__free(&hints);
    return err;
}

// The end of the newest sound chunk, or 0.
static uint64_t newest_moment(const struct dump *dump, const chunk_starts *starts)
{
    for (size_t i = starts->count; i-- > 0;) {
        struct jfr_header header;
        SCOPED_FD fd = chunk_open(dump->dir, starts->items[i], O_RDONLY, &header);
        if (fd >= 0)
            return chunk_end_ns(&header);
    }
    return 0;
}

// Narrows the time range to that of the traces.
static int find_traces(struct dump *dump, const chunk_starts *starts, struct error *error)
{
    struct trace_search *search = &dump->traces;
    *search = (struct trace_search){ .ids = &dump->request->ids, .from_ns = dump->from_ns, .until_ns = dump->until_ns };
    if (trace_search__run(search, dump->dir, starts) < 0)
        return error__set(error, EACCES, "cannot read the repository %s: %m; run as root", dump->request->repository);
    if (!search->end_ns)
        return error__set(error, ENODATA, "%s: %s", dump->request->repository,
                          trace_filter__advice(search->ids, search->has_any_id));
    dump->from_ns = MAX(dump->from_ns, search->start_ns);
    dump->until_ns = MIN(dump->until_ns, search->end_ns);
    return 0;
}

static int scan(struct dump *dump, const chunk_starts *starts, struct error *error)
{
    const struct dump_request *request = dump->request;
    uint64_t newest_ns = newest_moment(dump, starts), now_ns = clock_read_ns(CLOCK_REALTIME);
    // A repository's clock is ahead if the host's was set back.
    uint64_t until_ns = request->until_ns ? request->until_ns : now_ns > newest_ns ? now_ns : newest_ns;
    dump->from_ns = request->length_ns && request->length_ns < until_ns ? until_ns - request->length_ns : 0;
    // Both passes must see the same, although the newest chunk grows meanwhile.
    dump->until_ns = until_ns < newest_ns || !newest_ns ? until_ns : newest_ns;
    bool has_that_time = newest_ns && newest_ns >= dump->from_ns && dump->until_ns >= starts->items[0];
    int unfound = has_that_time && !trace_filter__is_empty(&request->ids) ? find_traces(dump, starts, error) : 0;
    if (unfound)
        return unfound;

    size_t i = 0;
    for (; i < starts->count && starts->items[i] < dump->until_ns; i++) {
        int err = scan_chunk(dump, starts->items[i], error);
        if (err == -EACCES)
            return err;
        // The daemon may evict a chunk at any time.
        bool is_in_time = i + 1 == starts->count || starts->items[i + 1] > dump->from_ns;
        if (err < 0 && err != -ENOENT && is_in_time) {
            log_warning("%s; leaving it out", error->text);
            dump->unread_chunks++;
        }
    }
    if (!dump->spans.count)
        return explain_emptiness(dump, starts, newest_ns, error);
    note_cover(dump, dump->until_ns, dump->until_ns);
    scan_later_chunks(dump, starts, i);
    return 0;
}

static void put_gap(struct dump *dump, uint64_t time_ns)
{
    char *text;
    if (dump->unread_chunks)
        text = mem_format("%zu of the repository's chunks in this time could not be read", dump->unread_chunks);
    else if (dump->missing_ns)
        text = mem_format(
            "the repository has nothing for %s of this time: it was evicted, the daemon was not running or had "
            "no room, or the clock jumped",
            format_time(dump->missing_ns).text);
    else
        return;
    struct open_gap gap = { .affects = dictionary__text(dump->dict, AFFECTS_ALL),
                            .description = dictionary__text(dump->dict, text) };
    struct event event = open_gap__event(&gap, time_ns);
    jfr_writer__event(dump->writer, &event);
    free(text);
}

static int copy_later_chunks(struct dump *dump, struct error *error)
{
    array__each (file_ns, &dump->later_chunks) {
        struct jfr_header header;
        SCOPED_FD fd = open_chunk(dump, *file_ns, &header, error);
        // No sweep, since the writer's chunk is still open.
        int err =
            fd < 0 ? fd : chunk_read(fd, *file_ns, dump->dict, (struct event_sink){ copy_late_event, dump }, error);
        if (err < 0)
            return err;
    }
    return 0;
}

static int copy_span(struct dump *dump, const struct span *span, bool is_last, struct chunk_sink *chunk_sink,
                     struct error *error)
{
    struct jfr_header header;
    SCOPED_FD fd = open_chunk(dump, span->file_ns, &header, error);
    if (fd < 0)
        return fd == -ENOENT && !is_last ? 0 : fd;

    // The chunks of one writer adjoin in time, so a hole in the time needs a new writer.
    struct dump_summary *summary = dump->summary;
    if (!dump->writer || span->start_ns > summary->end_ns) {
        jfr_writer__free(dump->writer);
        dump->writer = jfr_writer__new(span->start_ns, 0);
        if (dump->has_context)
            jfr_writer__put_context_in_events(dump->writer);
    }
    int err = read_chunk(dump, fd, span->file_ns, copy_event, error);
    if (err == 0 && is_last)
        err = copy_later_chunks(dump, error);
    if (err < 0)
        return err;
    put_gap(dump, span->start_ns);
    if (dump->traces.ids) {
        struct event setting = setting_of_part(dump->dict, span->start_ns);
        jfr_writer__event(dump->writer, &setting);
    }

    uint64_t end_ns = span->end_ns < dump->until_ns ? span->end_ns : dump->until_ns;
    struct jfr_flush *flush = jfr_writer__flush(dump->writer, end_ns, is_last ? JFR_END_RECORDING : JFR_END_CHUNK);
    summary->start_ns = summary->start_ns ? summary->start_ns : flush->chunk_start_ns;
    summary->end_ns = flush->chunk_end_ns;
    summary->bytes += flush->bytes.size;
    err = chunk_sink->write(chunk_sink, flush, error);
    jfr_flush__free(flush);
    return err;
}

int dump_open_repository(const char *path, chunk_starts *starts, struct error *error)
{
    int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int err = dir < 0 ? -errno : chunks_list(dir, starts);
    if (err == 0)
        return dir;
    file_close(&dir);
    return error__set(error, -err, "cannot read the repository %s: %m; %s", path,
                      err == -EACCES ? "run as root" : "start weft daemon, or give its --repository");
}

int dump_write(const struct dump_request *request, struct chunk_sink *chunk_sink, struct dump_summary *summary,
               struct error *error)
{
    *summary = (struct dump_summary){ 0 };
    chunk_starts starts = { 0 };
    SCOPED_FD dir = dump_open_repository(request->repository, &starts, error);
    if (dir < 0)
        return dir;

    struct dump dump = { .request = request, .summary = summary, .dir = dir, .dict = dictionary__new(0) };
    int err = scan(&dump, &starts, error);
    summary->processes = dump.final_snapshots.count;
    // A new dictionary, so that threads get their tids as ids again.
    dictionary__free(dump.dict);
    dump.dict = dictionary__new(0);
    for (size_t i = 0; i < dump.spans.count && err == 0; i++)
        err = copy_span(&dump, &dump.spans.items[i], i + 1 == dump.spans.count, chunk_sink, error);

    jfr_writer__free(dump.writer);
    dictionary__free(dump.dict);
    array__each (hint, &dump.hints)
        free(*hint);
    array__free(&dump.hints);
    array__free(&dump.spans);
    array__free(&dump.later_chunks);
    map__free(&dump.verdicts);
    trace_search__free(&dump.traces);
    map__free(&dump.final_snapshots);
    array__free(&starts);
    return err;
}
