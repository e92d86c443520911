// The inputs are read twice, as in a dump. The first pass finds what must be known before the first event is written:
// whether any has a context, and each process's last heap snapshot.
#include "report/excerpt.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "jfr/reader.h"
#include "model/gaps.h"

struct source {
    int fd;
    const char *name;
};

struct excerpt {
    struct filter *filter;
    struct dictionary *dict; // is never swept, since the filter remembers objects by their addresses
    struct frame_names naming;
    struct excerpt_summary *summary;
    uint64_t origin_ns;
    struct period period;
    bool awaits_end;

    bool has_context;
    struct map final_snapshots; // process__key -> the time of its last heap snapshot

    struct chunk_sink *chunk_sink; // NULL in the first pass
    struct jfr_writer *writer;
    bool is_in_chunk;
    uint64_t chunk_end_ns;
};

// Losses, GC pauses, lock holds and the like are of a whole process, and stay whichever threads are chosen.
static bool is_wanted(struct excerpt *excerpt, struct event *event)
{
    if (event__lasts_for_chunk(event))
        event->time_ns = MAX(event->time_ns, excerpt->period.from_ns);
    if (!event__clip(event, excerpt->period.from_ns, excerpt->period.to_ns))
        return false;
    if (event_kind_has_stacks(event->kind) || event->kind == EVENT_FREE)
        return filter__wants(excerpt->filter, &excerpt->naming, event, NULL);
    return !event->process || filter__wants_process(excerpt->filter, event->process);
}

static void scan_event(struct excerpt *excerpt, const struct event *event)
{
    uint64_t key = process__key(event->process);
    excerpt->has_context |= event_context__is_set(&event->context);
    excerpt->summary->samples += event_kind_has_stacks(event->kind) ? event->count : 0;
    if (event_kind_has(event->kind, KIND_LIVE_OBJECT) && event->time_ns > map__number(&excerpt->final_snapshots, key))
        map__put_number(&excerpt->final_snapshots, key, event->time_ns);
}

static void take_event(void *context, const struct event *original)
{
    struct excerpt *excerpt = context;
    struct event event = *original;
    if (event.kind == EVENT_SETTING && strcmp(event.name->text, SETTING_HAS_END) == 0)
        excerpt->awaits_end = true;
    if (!excerpt->is_in_chunk || !is_wanted(excerpt, &event))
        return;
    if (!excerpt->chunk_sink) {
        scan_event(excerpt, &event);
        return;
    }
    if (event_kind_has(event.kind, KIND_LIVE_OBJECT))
        event.live.last = event.time_ns == map__number(&excerpt->final_snapshots, process__key(event.process));
    jfr_writer__event(excerpt->writer, &event);
}

static void put_gap(struct excerpt *excerpt, const char *description)
{
    if (!excerpt->writer)
        return;
    struct open_gap gap = { .affects = dictionary__text(excerpt->dict, AFFECTS_ALL),
                            .description = dictionary__text(excerpt->dict, description) };
    struct event event = open_gap__event(&gap, excerpt->chunk_end_ns - 1);
    jfr_writer__event(excerpt->writer, &event);
}

static int end_chunk(struct excerpt *excerpt, enum jfr_flush_kind kind, struct error *error)
{
    if (!excerpt->writer)
        return 0;
    if (filter__divides_sites(excerpt->filter)) {
        put_gap(excerpt, "this recording was cut from a larger one, and has only some of its threads or labels");
        struct event setting = setting_of_part(excerpt->dict, excerpt->chunk_end_ns - 1);
        jfr_writer__event(excerpt->writer, &setting);
    }
    struct jfr_flush *flush = jfr_writer__flush(excerpt->writer, excerpt->chunk_end_ns, kind);
    excerpt->summary->recorded_ns += flush->chunk_end_ns - flush->chunk_start_ns;
    excerpt->summary->bytes += flush->bytes.size;
    int err = excerpt->chunk_sink->write(excerpt->chunk_sink, flush, error);
    jfr_flush__free(flush);
    return err;
}

static int begin_chunk(struct excerpt *excerpt, uint64_t start_ns, uint64_t end_ns, struct error *error)
{
    excerpt->is_in_chunk = true;
    if (!excerpt->chunk_sink)
        return 0;
    int err = end_chunk(excerpt, JFR_END_CHUNK, error);
    // The chunks of one writer adjoin in time.
    if (!excerpt->writer || start_ns != excerpt->chunk_end_ns) {
        jfr_writer__free(excerpt->writer);
        excerpt->writer = jfr_writer__new(start_ns, 0);
        if (excerpt->has_context)
            jfr_writer__put_context_in_events(excerpt->writer);
    }
    excerpt->chunk_end_ns = end_ns;
    return err;
}

// A chunk after the time range is read into the last one that was begun: an event can land in the next chunk, and a
// wait for a lock is written when it ends, however late that is.
static int read_chunk(struct excerpt *excerpt, struct jfr_reader *reader, const struct jfr_chunk *chunk,
                      struct error *error)
{
    excerpt->origin_ns = excerpt->origin_ns ? excerpt->origin_ns : chunk->start_ns;
    struct period period = excerpt->period = filter__period(excerpt->filter, excerpt->origin_ns);
    excerpt->period.to_ns = period__last_event_ns(period, chunk);
    if (chunk->end_ns <= period.from_ns)
        return jfr_reader__pass_over(reader, error);
    int err = 0;
    if (chunk->start_ns < period.to_ns && period.from_ns < period.to_ns)
        err = begin_chunk(excerpt, MAX(chunk->start_ns, period.from_ns), MIN(chunk->end_ns, period.to_ns), error);
    return err < 0 ? err : jfr_reader__events(reader, (struct event_sink){ take_event, excerpt }, error);
}

static int read_source(struct excerpt *excerpt, const struct source *source, struct error *error)
{
    struct jfr_reader *reader;
    int err = jfr_reader__open(source->fd, source->name, excerpt->dict, &reader, error);
    if (err < 0)
        return err;
    struct jfr_chunk chunk = { 0 };
    excerpt->awaits_end = false;
    while ((err = jfr_reader__next(reader, &chunk, error)) > 0) {
        if ((err = read_chunk(excerpt, reader, &chunk, error)) < 0)
            break;
        excerpt->awaits_end &= !chunk.is_last;
        if (jfr_reader__is_foreign(reader)) {
            err = error__set(error, EINVAL,
                             "%s is another tool's recording, and weft would copy only the events that it knows; cut "
                             "it with 'jfr scrub' or 'jfr disassemble', or write a report",
                             source->name);
            break;
        }
    }
    if (err == 0 && (jfr_reader__warning(reader) || excerpt->awaits_end) && excerpt->period.to_ns >= chunk.start_ns)
        put_gap(excerpt, "this recording was cut from one that lacks its end");
    jfr_reader__free(reader);
    return err;
}

// Returns a descriptor that can be read twice, for which a pipe is copied to memory.
static int open_source(const char *path, struct error *error)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0)
        return error__set(error, errno, "cannot read %s: %m", path);
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return fd;

    int copy = memfd_create("weft-input", MFD_CLOEXEC), err = copy < 0 ? -errno : 0;
    char bytes[64 * KIB];
    for (ssize_t size; !err && (size = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof(bytes))));)
        err = size < 0 ? -errno : file_write_all(copy, bytes, size);
    file_close(&fd);
    if (!err)
        return copy;
    file_close(&copy);
    return error__set(error, -err, "cannot read %s: %m", path);
}

static int read_sources(struct excerpt *excerpt, const struct source *sources, size_t count, struct error *error)
{
    int err = 0;
    excerpt->is_in_chunk = false;
    for (size_t i = 0; i < count && !err; i++)
        err = read_source(excerpt, &sources[i], error);
    return err;
}

int excerpt_write(struct filter *filter, char *const *inputs, size_t input_count, struct chunk_sink *chunk_sink,
                  struct excerpt_summary *summary, struct error *error)
{
    *summary = (struct excerpt_summary){ 0 };
    struct dictionary *dict = dictionary__new(0);
    struct excerpt excerpt = { .filter = filter, .dict = dict, .naming.dict = dict, .summary = summary };
    ARRAY(struct source) sources = { 0 };
    int err = 0;
    for (size_t i = 0; i < input_count && !err; i++) {
        int fd = open_source(inputs[i], error);
        array__push(&sources, (struct source){ fd, strcmp(inputs[i], "-") == 0 ? "standard input" : inputs[i] });
        err = MIN(fd, 0);
        if (!err)
            filter__measure_input(filter, fd);
    }
    if (!err)
        err = read_sources(&excerpt, sources.items, sources.count, error);
    if (!err)
        filter__warn_of_misses(filter, excerpt.origin_ns);
    if (!err && !summary->samples)
        err = error__set(error, ENODATA, "there are no samples%s",
                         filter__is_empty(filter) ? " to copy" : " that pass the filters; loosen them");
    excerpt.chunk_sink = chunk_sink;
    if (!err)
        err = read_sources(&excerpt, sources.items, sources.count, error);
    if (!err)
        err = end_chunk(&excerpt, JFR_END_RECORDING, error);

    array__each (source, &sources)
        file_close(&source->fd);
    array__free(&sources);
    jfr_writer__free(excerpt.writer);
    map__free(&excerpt.final_snapshots);
    frame_names__free(&excerpt.naming);
    dictionary__free(dict);
    return err;
}
