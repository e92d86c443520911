// Reads the inputs of a report. Detects the format of each, and skips the chunks and kinds of event that the report
// does not need.
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "jfr/format.h"
#include "jfr/reader.h"
#include "report/collapsed_input.h"
#include "report/other_formats.h"

static void set_period(struct report *report, const struct jfr_chunk *chunk)
{
    if (!report->origin_ns)
        report->origin_ns = chunk->start_ns;
    report->period = filter__period(&report->options->filter, report->origin_ns);
    report->last_event_ns = period__last_event_ns(report->period, chunk);
}

void report__begin_chunk(struct report *report, const struct jfr_chunk *chunk)
{
    set_period(report, chunk);
    uint64_t from = MAX(chunk->start_ns, report->period.from_ns), to = MIN(chunk->end_ns, report->period.to_ns);
    struct report_side *side = &report->sides[report->side];
    side->start_ns = side->start_ns ? MIN(side->start_ns, from) : from;
    side->end_ns = MAX(side->end_ns, to);
    side->recorded_ns = MIN(side->recorded_ns + to - MIN(from, to), side->end_ns - MIN(side->start_ns, side->end_ns));
    report->chunks++;
}

// Collapsed stacks and pprof show one kind of event. Returns the other kinds, of which it is enough to know that they
// occur.
static kind_set unused_kinds(const struct report *report)
{
    const struct report_options *options = report->options;
    const char *name = options->kind;
    array__each (series, &report->series)
        name = !name && (*series)->name == event_kind_name(EVENT_CPU) ? (*series)->name : name;
    enum event_kind wanted;
    if (!name || !report__has(report, FORMAT_ONE_SERIES) || report->is_filtered || !event_kind_by_name(name, &wanted))
        return 0;
    kind_set unused = 0;
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++)
        unused |= event_kind_reported_as(kind) == wanted ? 0 : kind_bit(kind);
    return wanted == EVENT_NATIVE_BLOCK ? unused & ~(kind_bit(EVENT_MALLOC) | kind_bit(EVENT_FREE)) : unused;
}

static kind_set all_but_waits(void)
{
    kind_set kinds = 0;
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++)
        kinds |= event_kinds[kind].class == EVENT_CLASS_WAIT ? 0 : kind_bit(kind);
    return kinds;
}

static void take_wait(void *report, const struct event *event)
{
    if (event_kinds[event->kind].class == EVENT_CLASS_WAIT)
        report__take(report, event);
}

// Whether a chunk outside the time range must still be read for its waits. A wait for a lock is written when it ends,
// however late that is, and the length of an off-CPU wait is known only from all its parts.
static bool may_have_waits(const struct report *report, const struct jfr_chunk *outside)
{
    const struct report_options *options = report->options;
    enum event_kind kind;
    bool wants_locks = !options->kind || (event_kind_by_name(options->kind, &kind) && event_kind_has(kind, KIND_LOCK));
    return options->filter.min_duration_ns || (wants_locks && outside->start_ns > report->period.to_ns);
}

static int read_chunk(struct report *report, struct jfr_reader *reader, const struct jfr_chunk *chunk,
                      struct error *error)
{
    set_period(report, chunk);
    // An event may be written a little after it happened, into the next chunk.
    if (chunk->end_ns >= report->period.from_ns &&
        chunk->start_ns - MIN(2 * SECOND, chunk->start_ns) <= report->period.to_ns) {
        report__begin_chunk(report, chunk);
        jfr_reader__skim(reader, unused_kinds(report));
        return jfr_reader__events(reader, (struct event_sink){ report__take, report }, error);
    }
    jfr_reader__skim(reader, all_but_waits());
    return may_have_waits(report, chunk) ? jfr_reader__events(reader, (struct event_sink){ take_wait, report }, error)
                                         : jfr_reader__pass_over(reader, error);
}

static void take_unread(void *context, const char *type, bool has_stacks, uint64_t count)
{
    struct report *report = context;
    omissions__add_unread(&report->sides[report->side].omissions, dictionary__text(report->dict, type), has_stacks,
                          count);
}

static int read_jfr(struct report *report, struct input *input, struct error *error)
{
    struct jfr_reader *reader = jfr_reader__new(input, report->dict);
    jfr_reader__watch_unread(reader, (struct unread_sink){ take_unread, report });
    if (!report__has(report, FORMAT_ADDRESSES))
        jfr_reader__drop_addresses(reader);
    bool *awaits_end = &report->sides[report->side].omissions.awaits_end;
    struct jfr_chunk chunk;
    int err;
    while ((err = jfr_reader__next(reader, &chunk, error)) > 0) {
        if ((err = read_chunk(report, reader, &chunk, error)) < 0)
            break;
        *awaits_end &= !chunk.is_last;
    }
    if (err == 0 && jfr_reader__warning(reader))
        report__add_gap(report, "%s", jfr_reader__warning(reader));
    else if (err == 0 && *awaits_end)
        report__add_gap(report, "%s lacks its end: weft is still recording, was killed, or could not write more",
                        input__name(input));
    *awaits_end = false;
    jfr_reader__free(reader);
    return err;
}

static int read_input(struct report *report, struct input *input, struct error *error)
{
    uint8_t head[4 * KIB];
    ssize_t size = input__copy(input, 0, sizeof(JFR_MAGIC), head, error);
    if (size >= 0 && memcmp(head, JFR_MAGIC, size) == 0)
        return read_jfr(report, input, error);
    if (size < 0 || (size = input__copy(input, 0, sizeof(head), head, error)) < 0)
        return (int)size;
    const struct other_format *other = other_format_of(head, size);
    if (other)
        return error__set(error, EINVAL, "%s is %s, which weft does not read; %s", input__name(input), other->name,
                          other->remedy);
    return collapsed_read(report, input, error);
}

int report__read(struct report *report, int fd, const char *name, struct error *error)
{
    // Each chunk's tables are freed and allocated again. These thresholds keep glibc from returning their pages to the
    // kernel in between.
    mallopt(M_TRIM_THRESHOLD, 16 * MIB);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    if (!report->origin_ns) {
        report->options->filter.input_end_ns = 0;
        filter__measure_input(&report->options->filter, fd);
    }
    struct input *input;
    int err = input__open(fd, name, &input, error);
    if (err < 0)
        return err;
    array__push(&report->sides[report->side].names, mem_string(name));
    err = read_input(report, input, error);
    input__free(input);
    return err;
}

int report__read_path(struct report *report, const char *path, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return report__read(report, STDIN_FILENO, "standard input", error);
    report->sides[report->side].paths++;
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == EACCES)
        return error__set(error, errno,
                          "cannot read %s: %m; a recording is private to its owner, so ask them or use sudo", path);
    if (fd < 0)
        return error__set(error, errno, "cannot read %s: %m", path);
    return report__read(report, fd, path, error);
}
