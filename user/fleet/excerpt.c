// The chunks are read twice. The first pass finds which are sound and have something, and when each process's
// survivors were last listed; the second copies them through a profile of its own, which gives everything new ids.
#include "fleet/excerpt.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/units.h"
#include "fleet/chunks.h"
#include "profile/gaps.h"

#define MOST_HINTS 8
#define MAX_SEAM (100 * MILLISECOND) // between two chunks that count as adjoining

struct span {
    uint64_t file_ns; // names the chunk
    uint64_t start_ns, end_ns;
};

enum verdict { UNKNOWN, SELECTED, PASSED_OVER };

struct excerpt {
    const struct excerpt_request *request;
    struct excerpt_summary *summary;
    int folder;
    uint64_t from_ns, until_ns;

    struct profile *profile;
    struct map verdicts;   // the address of each process of this chunk -> enum verdict
    struct map last_looks; // process_key -> when its survivors were last listed, or 1
    ARRAY(struct span) spans;
    chunk_starts later_chunks; // that begin after the excerpt's time, and yet have events of it
    bool chunk_has_any, may_have_locks;
    uint64_t covered_until_ns, missing_ns; // by the chunks that could be read, and between them
    size_t unread_chunks;
    ARRAY(char *) hints; // what could have been asked for

    struct jfr_writer *writer;
};

// The same for one process in the runs of several daemons.
static uint64_t process_key(const struct process *process)
{
    const struct symbol *name = process->facts.container_id ? process->facts.container_id : process->facts.name;
    return name ? XXH3_64bits_withSeed(name->text, name->length, process->facts.pid) : process->facts.pid;
}

static void add_hint(struct excerpt *excerpt, const struct process_facts *facts)
{
    if (!facts->container || excerpt->hints.count > MOST_HINTS)
        return;
    char *hint = facts->pod && facts->pod_namespace
                     ? mem_format("--pod %s/%s", facts->pod_namespace->text, facts->pod->text)
                     : mem_format("--container %s", facts->container->text);
    array__each (known, &excerpt->hints) {
        if (strcmp(*known, hint) == 0) {
            free(hint);
            return;
        }
    }
    array__push(&excerpt->hints, hint);
}

static bool is_selected(struct excerpt *excerpt, const struct process *process)
{
    enum verdict verdict = map__number(&excerpt->verdicts, (uintptr_t)process);
    if (verdict == UNKNOWN) {
        verdict = selection__has_process(excerpt->request->selection, &process->facts) ? SELECTED : PASSED_OVER;
        map__put_number(&excerpt->verdicts, (uintptr_t)process, verdict);
        if (verdict == PASSED_OVER)
            add_hint(excerpt, &process->facts);
    }
    return verdict == SELECTED;
}

// Cuts it down to the excerpt's time.
static bool is_wanted(struct excerpt *excerpt, struct event *event)
{
    if (event__lasts_for_chunk(event) && event->time_ns < excerpt->from_ns)
        event->time_ns = excerpt->from_ns;
    return event__clip(event, excerpt->from_ns, excerpt->until_ns) &&
           (!event->process || is_selected(excerpt, event->process));
}

static void survey_event(void *context, const struct event *event)
{
    struct excerpt *excerpt = context;
    struct event part = *event;
    if (event->kind == EVENT_SETTING)
        excerpt->may_have_locks |= strcmp(event->name->text, "agent") == 0;
    if (!event->process || event__lasts_for_chunk(event) || !is_wanted(excerpt, &part))
        return;
    excerpt->chunk_has_any = true;
    uint64_t key = process_key(event->process), look_ns = event->kind == EVENT_LIVE ? event->time_ns : 1;
    if (look_ns > map__number(&excerpt->last_looks, key))
        map__put_number(&excerpt->last_looks, key, look_ns);
}

static void copy_event(void *context, const struct event *original)
{
    struct excerpt *excerpt = context;
    struct event event = *original;
    if (!is_wanted(excerpt, &event))
        return;
    if (event.kind == EVENT_LIVE)
        event.live.last =
            event.process && event.time_ns == map__number(&excerpt->last_looks, process_key(event.process));
    if (event.stack && event.kind != EVENT_LIVE && event.kind != EVENT_LIVE_SITE)
        excerpt->summary->samples += event.count;
    jfr_writer__event(excerpt->writer, &event);
}

static bool is_written_late(struct excerpt *excerpt, const struct event *event)
{
    struct event part = *event;
    bool is_sample = event->stack && event->kind != EVENT_LIVE && event->kind != EVENT_LIVE_SITE;
    return is_sample && event->time_ns < excerpt->until_ns && is_wanted(excerpt, &part);
}

static void survey_late_event(void *context, const struct event *event)
{
    struct excerpt *excerpt = context;
    excerpt->chunk_has_any |= is_written_late(excerpt, event);
}

static void copy_late_event(void *excerpt, const struct event *event)
{
    if (is_written_late(excerpt, event))
        copy_event(excerpt, event);
}

static int read_chunk(struct excerpt *excerpt, int fd, uint64_t file_ns, void (*take)(void *, const struct event *),
                      struct error *error)
{
    profile__sweep(excerpt->profile);
    map__clear(&excerpt->verdicts);
    return chunk_read(fd, file_ns, excerpt->profile, (struct event_sink){ take, excerpt }, error);
}

static int open_chunk(const struct excerpt *excerpt, uint64_t file_ns, struct jfr_header *header, struct error *error)
{
    int fd = chunk_open(excerpt->folder, file_ns, O_RDONLY, header);
    if (fd == -EBADMSG)
        return error__set(error, EBADMSG, "%s is cut short or damaged", chunk_name(file_ns).text);
    return fd >= 0 ? fd
                   : error__set(error, -fd, "cannot read %s/%s: %m%s", excerpt->request->repository,
                                chunk_name(file_ns).text, fd == -EACCES ? "; run as root" : "");
}

static void note_cover(struct excerpt *excerpt, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t hole_ns = MAX(excerpt->covered_until_ns, excerpt->from_ns);
    if (excerpt->covered_until_ns && start_ns > hole_ns + MAX_SEAM)
        excerpt->missing_ns += start_ns - hole_ns;
    excerpt->covered_until_ns = end_ns;
}

static int survey_chunk(struct excerpt *excerpt, uint64_t file_ns, struct error *error)
{
    struct jfr_header header;
    SCOPED_FD fd = open_chunk(excerpt, file_ns, &header, error);
    if (fd < 0)
        return fd;
    excerpt->chunk_has_any = false;
    int status = chunk_end_ns(&header) < excerpt->from_ns ? 0 : read_chunk(excerpt, fd, file_ns, survey_event, error);
    if (status == 0)
        note_cover(excerpt, file_ns, chunk_end_ns(&header));
    if (status == 0 && excerpt->chunk_has_any) {
        struct span span = { file_ns, file_ns > excerpt->from_ns ? file_ns : excerpt->from_ns, chunk_end_ns(&header) };
        array__push(&excerpt->spans, span);
    }
    return status;
}

// An event can land in the next chunk, and a wait for a lock is written when it ends, however late that is.
static void survey_later_chunks(struct excerpt *excerpt, const chunk_starts *starts, size_t first)
{
    for (size_t i = first; i < starts->count && (i == first || excerpt->may_have_locks); i++) {
        struct jfr_header header;
        struct error ignored;
        SCOPED_FD fd = open_chunk(excerpt, starts->items[i], &header, &ignored);
        excerpt->chunk_has_any = false;
        if (fd >= 0 && read_chunk(excerpt, fd, starts->items[i], survey_late_event, &ignored) == 0 &&
            excerpt->chunk_has_any)
            array__push(&excerpt->later_chunks, starts->items[i]);
    }
}

static int explain_emptiness(const struct excerpt *excerpt, const chunk_starts *starts, uint64_t newest_ns,
                             struct error *error)
{
    const char *path = excerpt->request->repository;
    if (!newest_ns)
        return error__set(error, ENODATA, "%s holds no recording; start weft daemon, or give its --repository", path);
    if (excerpt->until_ns < starts->items[0])
        return error__set(error, ENODATA,
                          "%s begins %s after that time ends; see the daemon's --max-size and --max-age", path,
                          format_time(starts->items[0] - excerpt->until_ns).text);
    if (newest_ns < excerpt->from_ns)
        return error__set(error, ENODATA, "%s ends %s before that time begins; is weft daemon running?", path,
                          format_time(excerpt->from_ns - newest_ns).text);

    struct buffer hints = { 0 };
    for (size_t i = 0; i < excerpt->hints.count; i++)
        buffer__printf(&hints, "%s%s", i ? ", " : "; there is ", i < MOST_HINTS ? excerpt->hints.items[i] : "and more");
    int status = error__set(error, ENODATA, "%s has nothing of %s in that time%s", path,
                            selection__description(excerpt->request->selection), buffer__text(&hints));
    buffer__free(&hints);
    return status;
}

// The end of the newest sound chunk, or 0.
static uint64_t newest_moment(const struct excerpt *excerpt, const chunk_starts *starts)
{
    for (size_t i = starts->count; i-- > 0;) {
        struct jfr_header header;
        SCOPED_FD fd = chunk_open(excerpt->folder, starts->items[i], O_RDONLY, &header);
        if (fd >= 0)
            return chunk_end_ns(&header);
    }
    return 0;
}

static int survey(struct excerpt *excerpt, const chunk_starts *starts, struct error *error)
{
    const struct excerpt_request *request = excerpt->request;
    uint64_t newest_ns = newest_moment(excerpt, starts), now_ns = clock_read_ns(CLOCK_REALTIME);
    // A repository's clock is ahead if the host's was set back.
    uint64_t until_ns = request->until_ns ? request->until_ns : now_ns > newest_ns ? now_ns : newest_ns;
    excerpt->from_ns = request->length_ns && request->length_ns < until_ns ? until_ns - request->length_ns : 0;
    // Both passes must see the same, although the newest chunk grows meanwhile.
    excerpt->until_ns = until_ns < newest_ns || !newest_ns ? until_ns : newest_ns;

    size_t i = 0;
    for (; i < starts->count && starts->items[i] < excerpt->until_ns; i++) {
        int status = survey_chunk(excerpt, starts->items[i], error);
        if (status == -EACCES)
            return status;
        // The daemon may evict a chunk at any time.
        bool is_in_time = i + 1 == starts->count || starts->items[i + 1] > excerpt->from_ns;
        if (status < 0 && status != -ENOENT && is_in_time) {
            log_warning("%s; leaving it out", error->text);
            excerpt->unread_chunks++;
        }
    }
    if (!excerpt->spans.count)
        return explain_emptiness(excerpt, starts, newest_ns, error);
    note_cover(excerpt, excerpt->until_ns, excerpt->until_ns);
    survey_later_chunks(excerpt, starts, i);
    return 0;
}

static void put_gap(struct excerpt *excerpt, uint64_t time_ns)
{
    char *text;
    if (excerpt->unread_chunks)
        text = mem_format("%zu of the repository's chunks in this time could not be read", excerpt->unread_chunks);
    else if (excerpt->missing_ns)
        text = mem_format("the repository has nothing for %s of this time: the daemon was not running or had no room, "
                          "or the clock jumped",
                          format_time(excerpt->missing_ns).text);
    else
        return;
    struct open_gap gap = { .affects = profile__text(excerpt->profile, AFFECTS_ALL),
                            .description = profile__text(excerpt->profile, text) };
    struct event event = open_gap__event(&gap, time_ns);
    jfr_writer__event(excerpt->writer, &event);
    free(text);
}

static int copy_later_chunks(struct excerpt *excerpt, struct error *error)
{
    array__each (file_ns, &excerpt->later_chunks) {
        struct jfr_header header;
        SCOPED_FD fd = open_chunk(excerpt, *file_ns, &header, error);
        // No sweep, since the writer's chunk is still open.
        int status =
            fd < 0 ? fd
                   : chunk_read(fd, *file_ns, excerpt->profile, (struct event_sink){ copy_late_event, excerpt }, error);
        if (status < 0)
            return status;
    }
    return 0;
}

static int copy_span(struct excerpt *excerpt, const struct span *span, bool is_last,
                     struct jfr_destination *destination, struct error *error)
{
    struct jfr_header header;
    SCOPED_FD fd = open_chunk(excerpt, span->file_ns, &header, error);
    if (fd < 0)
        return fd == -ENOENT && !is_last ? 0 : fd;

    // A writer's chunks adjoin, so a gap takes a new one.
    struct excerpt_summary *summary = excerpt->summary;
    if (!excerpt->writer || span->start_ns > summary->end_ns) {
        jfr_writer__free(excerpt->writer);
        excerpt->writer = jfr_writer__new(span->start_ns, 0);
    }
    int status = read_chunk(excerpt, fd, span->file_ns, copy_event, error);
    if (status == 0 && is_last)
        status = copy_later_chunks(excerpt, error);
    if (status < 0)
        return status;
    put_gap(excerpt, span->start_ns);

    uint64_t end_ns = span->end_ns < excerpt->until_ns ? span->end_ns : excerpt->until_ns;
    struct jfr_piece *piece = jfr_writer__cut(excerpt->writer, end_ns, is_last ? JFR_END_RECORDING : JFR_END_CHUNK);
    summary->start_ns = summary->start_ns ? summary->start_ns : piece->chunk_start_ns;
    summary->end_ns = piece->chunk_end_ns;
    summary->bytes += piece->bytes.size;
    status = destination->write(destination, piece, error);
    jfr_piece__free(piece);
    return status;
}

int excerpt_write(const struct excerpt_request *request, struct jfr_destination *destination,
                  struct excerpt_summary *summary, struct error *error)
{
    *summary = (struct excerpt_summary){ 0 };
    chunk_starts starts = { 0 };
    SCOPED_FD folder = open(request->repository, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = folder < 0 ? -errno : chunks_list(folder, &starts);
    if (status < 0)
        return error__set(error, -status, "cannot read the repository %s: %m; %s", request->repository,
                          status == -EACCES ? "run as root" : "start weft daemon, or give its --repository");

    struct excerpt excerpt = { .request = request, .summary = summary, .folder = folder, .profile = profile__new(0) };
    status = survey(&excerpt, &starts, error);
    summary->processes = excerpt.last_looks.count;
    // So that threads get their tids as ids.
    profile__free(excerpt.profile);
    excerpt.profile = profile__new(0);
    for (size_t i = 0; i < excerpt.spans.count && status == 0; i++)
        status = copy_span(&excerpt, &excerpt.spans.items[i], i + 1 == excerpt.spans.count, destination, error);

    jfr_writer__free(excerpt.writer);
    profile__free(excerpt.profile);
    array__each (hint, &excerpt.hints)
        free(*hint);
    array__free(&excerpt.hints);
    array__free(&excerpt.spans);
    array__free(&excerpt.later_chunks);
    map__free(&excerpt.verdicts);
    map__free(&excerpt.last_looks);
    array__free(&starts);
    return status;
}
