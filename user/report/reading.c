// Feeds a report from its inputs: JFR, or collapsed stacks, one `outer;inner COUNT` to a line.
#include <ctype.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "jfr/format.h"
#include "jfr/input.h"
#include "jfr/reader.h"
#include "report/report.h"

#define BLOCK (256 * KIB)
#define MOST_LINE (16 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void warn(struct report *report, char *text)
{
    omissions__add_gap(&report->sides[report->side].omissions, report->profile, text);
    free(text);
}

static void note_chunk(struct report *report, const struct jfr_chunk *chunk)
{
    uint64_t from = MAX(chunk->start_ns, report->period.from_ns), to = MIN(chunk->end_ns, report->period.to_ns);
    struct report_side *side = &report->sides[report->side];
    report__start_timeline(report, from);
    side->start_ns = side->start_ns ? MIN(side->start_ns, from) : from;
    side->end_ns = MAX(side->end_ns, to);
    side->recorded_ns = MIN(side->recorded_ns + to - MIN(from, to), side->end_ns - MIN(side->start_ns, side->end_ns));
    report->chunks++;
}

// Collapsed stacks and pprof have one kind of event; of the others it is enough to know that they are there.
static unsigned unused_kinds(const struct report *report)
{
    const struct report_options *options = report->options;
    const char *name = options->kind;
    array__each (series, &report->series)
        name = !name && (*series)->name == event_kind_name(EVENT_CPU) ? (*series)->name : name;
    if (!name || options->format < FORMAT_COLLAPSED || report->is_filtered)
        return 0;
    for (enum event_kind kind = 0; kind < EVENT_PERF; kind++) {
        if (event_kind_name(kind) && strcmp(name, event_kind_name(kind)) == 0)
            return ~((kind == EVENT_LIVE || kind == EVENT_MONITOR ? 3U : 1U) << kind); // with sites, or parks
    }
    return 0;
}

#define WAIT_KINDS (1U << EVENT_MONITOR | 1U << EVENT_PARK | 1U << EVENT_OFF_CPU)

static void take_wait(void *report, const struct event *event)
{
    if (WAIT_KINDS & 1U << event->kind)
        report__take(report, event);
}

// A wait for a lock is written when it ends, however late. And only all its parts tell how long an off-CPU wait was.
static bool may_have_waits(const struct report *report, const struct jfr_chunk *outside)
{
    const struct report_options *options = report->options;
    bool wants_locks = !options->kind || strcasecmp(options->kind, event_kind_name(EVENT_MONITOR)) == 0;
    return options->filter.least_duration_ns || (wants_locks && outside->start_ns > report->period.to_ns);
}

static int read_chunk(struct report *report, struct jfr_reader *reader, const struct jfr_chunk *chunk,
                      struct error *error)
{
    if (!report->origin_ns)
        report->origin_ns = chunk->start_ns;
    report->period = filter__period(&report->options->filter, report->origin_ns);
    // An event may be written a little after it happened, into the next chunk.
    if (chunk->end_ns >= report->period.from_ns &&
        chunk->start_ns - MIN(2 * SECOND, chunk->start_ns) <= report->period.to_ns) {
        note_chunk(report, chunk);
        jfr_reader__skim(reader, unused_kinds(report));
        return jfr_reader__events(reader, (struct event_sink){ report__take, report }, error);
    }
    jfr_reader__skim(reader, ~WAIT_KINDS);
    return may_have_waits(report, chunk) ? jfr_reader__events(reader, (struct event_sink){ take_wait, report }, error)
                                         : jfr_reader__pass_over(reader, error);
}

static void take_unread(void *context, const char *type, bool has_stacks, uint64_t count)
{
    struct report *report = context;
    omissions__add_unread(&report->sides[report->side].omissions, profile__text(report->profile, type), has_stacks,
                          count);
}

static int read_jfr(struct report *report, struct input *input, struct error *error)
{
    struct jfr_reader *reader = jfr_reader__new(input, report->profile);
    jfr_reader__watch_unread(reader, (struct unread_sink){ take_unread, report });
    bool *awaits_end = &report->sides[report->side].omissions.awaits_end;
    struct jfr_chunk chunk;
    int status;
    while ((status = jfr_reader__next(reader, &chunk, error)) > 0) {
        if ((status = read_chunk(report, reader, &chunk, error)) < 0)
            break;
        *awaits_end &= !chunk.is_last;
    }
    if (status == 0 && jfr_reader__warning(reader))
        warn(report, mem_string(jfr_reader__warning(reader)));
    else if (status == 0 && *awaits_end)
        warn(report, mem_format("%s lacks its end: weft is still recording, was killed, or could not write more",
                                input__name(input)));
    *awaits_end = false;
    jfr_reader__free(reader);
    return status;
}

struct collapsed {
    struct report *report;
    const char *name;
    uint64_t line_number, offset;
    struct map frames_by_name;
    ARRAY(const struct frame *) frames;
    struct event event;
};

// Collapsed text does not say which frames are Java. Those are that look like pkg/Class.method or pkg.Class.method.
static char *java_method_dot(char *name)
{
    char *dot = strrchr(name, '.');
    if (!dot || strpbrk(name, " (") || strstr(name, "::") || strstr(name, ".so") || !dot[1] ||
        isdigit((unsigned char)dot[1]))
        return NULL;
    for (const char *at = name; at < dot; at++) {
        if (isupper((unsigned char)*at) && (at == name || at[-1] == '/' || at[-1] == '.'))
            return dot;
    }
    return NULL;
}

static const struct frame *parse_frame(struct profile *profile, char *name)
{
    static const char marks[] = "0ji  k1"; // in the order of frame_kind
    size_t length = strlen(name);
    const char *mark =
        length > 4 && strncmp(name + length - 4, "_[", 2) == 0 && name[length - 1] == ']' && name[length - 2] != ' '
            ? strchr(marks, name[length - 2])
            : NULL;
    if (mark)
        name[length - 4] = '\0';
    enum frame_kind kind = mark ? (enum frame_kind)(mark - marks) : FRAME_COMPILED;
    char *dot = kind == FRAME_KERNEL ? NULL : mark ? strrchr(name, '.') : java_method_dot(name);
    if (!dot || dot == name)
        return profile__native_frame(profile, kind == FRAME_KERNEL ? LIBRARY_KERNEL : "", name,
                                     kind == FRAME_KERNEL ? kind : FRAME_NATIVE);
    const struct type *type = profile__type(profile, profile__symbol(profile, name, dot - name), TYPE_APPLICATION);
    const struct method *method =
        profile__method(profile, type, profile__text(profile, dot + 1), profile__text(profile, "()V"));
    return profile__frame(profile, method, kind, 0, 0);
}

static void add_stack(struct collapsed *text, char *names, uint64_t count)
{
    struct profile *profile = text->report->profile;
    text->frames.count = 0;
    for (char *end = names + strlen(names); end;) { // from the innermost
        *end = '\0';
        end = memrchr(names, ';', end - names);
        char *name = end ? end + 1 : names;
        const struct symbol *symbol = profile__text(profile, name);
        const struct frame *frame = map__get(&text->frames_by_name, (uintptr_t)symbol);
        if (!frame)
            map__put(&text->frames_by_name, (uintptr_t)symbol, frame = parse_frame(profile, name));
        if (symbol->length)
            array__push(&text->frames, frame);
    }
    struct event event = text->event;
    event.stack = profile__stack(profile, text->frames.items, text->frames.count);
    event.count = count;
    event.weight = event.kind == EVENT_CPU || event.kind == EVENT_WALL ? 0 : count;
    if (filter__wants(&text->report->options->filter, &text->report->plain_naming, &event, NULL))
        report__add(text->report, &event);
    else
        text->report->filtered_out++;
}

static int refuse(const struct collapsed *text, const char *cause, struct error *error)
{
    return error__set(error, EINVAL, "%s: offset %llu, line %llu: neither a JFR recording nor collapsed stacks: %s",
                      text->name, (unsigned long long)text->offset, (unsigned long long)text->line_number, cause);
}

static int read_line(struct collapsed *text, char *line, size_t length, struct error *error)
{
    if (memchr(line, '\0', length))
        return refuse(text, "it has NUL bytes; if it is text in UTF-16, save it as UTF-8", error);
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    line[length] = '\0';
    line += text_starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0; // joined files have several
    line += strspn(line, " \t");
    if (!*line || *line == '#')
        return 0;

    char *number = line + strlen(line);
    while (number > line && !isblank((unsigned char)number[-1]))
        number--;
    char *names_end = number, *number_end;
    while (names_end > line && isblank((unsigned char)names_end[-1]))
        names_end--;
    errno = 0;
    uint64_t count = strtoull(number, &number_end, 10);
    if (names_end == line || !isdigit((unsigned char)*number) || *number_end || errno)
        return refuse(text, "the line does not end in a space and a whole number, as in 'main;work 12'", error);
    *names_end = '\0';
    if (count)
        add_stack(text, line, count);
    return 0;
}

static int read_lines(struct collapsed *text, struct input *input, struct buffer *rest, struct error *error)
{
    for (ssize_t count = 1; count > 0;) {
        uint64_t offset = text->offset + rest->size;
        input__release(input, offset);
        if ((count = input__copy(input, offset, BLOCK, buffer__room(rest, BLOCK), error)) < 0)
            return (int)count;
        rest->size += count;
        if (count == 0 && input__is_cut(input))
            warn(text->report, mem_format("%s: offset %llu: the compressed text is cut short", text->name,
                                          (unsigned long long)offset));
        else if (count == 0)
            buffer__append(rest, "\n", 1);

        char *line = buffer__text(rest), *end = line + rest->size;
        for (char *at = line; (at = memchr(at, '\r', end - at)) && at + 1 < end; at++)
            *at = at[1] == '\n' ? *at : '\n'; // a carriage return alone ends a line too
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            int status = read_line(text, line, newline - line, error);
            if (status < 0)
                return status;
            text->offset += newline + 1 - line;
            text->line_number++;
        }
        memmove(rest->bytes, line, rest->size = end - line);
        if (rest->size > MOST_LINE)
            return refuse(text, "the line is longer than 16 MiB", error);
    }
    return 0;
}

// The text does not say what it counts, so -e may.
static struct event event_for(struct profile *profile, const char *kind)
{
    for (enum event_kind known = 0; known < EVENT_PERF; known++) {
        if (!kind || (event_kind_name(known) && strcmp(kind, event_kind_name(known)) == 0))
            return (struct event){ .kind = known };
    }
    return (struct event){ .kind = EVENT_PERF, .name = profile__text(profile, kind) };
}

static int read_collapsed(struct report *report, struct input *input, struct error *error)
{
    const struct filter *filter = &report->options->filter;
    if (filter->from.is_set || filter->to.is_set || filter->pids.count || filter->pods.count || filter->threads.count ||
        filter->states || filter->least_duration_ns)
        return error__set(error, EINVAL, "%s is no JFR recording, so only --include and --exclude can filter it",
                          input__name(input));
    struct collapsed text = { .report = report,
                              .name = input__name(input),
                              .line_number = 1,
                              .event = event_for(report->profile, report->options->kind) };
    struct buffer rest = { 0 };
    int status = read_lines(&text, input, &rest, error);
    buffer__free(&rest);
    map__free(&text.frames_by_name);
    array__free(&text.frames);
    return status;
}

int report__read(struct report *report, int fd, const char *name, struct error *error)
{
    // Each chunk's tables are freed and made anew, and their pages should not go back to the kernel in between.
    mallopt(M_TRIM_THRESHOLD, 16 * MIB);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    struct input *input;
    int status = input__open(fd, name, &input, error);
    if (status < 0)
        return status;
    array__push(&report->sides[report->side].names, mem_string(name));
    char magic[sizeof(JFR_MAGIC)];
    ssize_t size = input__copy(input, 0, sizeof(magic), magic, error);
    if (size >= 0)
        status =
            memcmp(magic, JFR_MAGIC, size) == 0 ? read_jfr(report, input, error) : read_collapsed(report, input, error);
    input__free(input);
    return size < 0 ? (int)size : status;
}

int report__read_path(struct report *report, const char *path, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return report__read(report, STDIN_FILENO, "standard input", error);
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == EACCES)
        return error__set(error, errno,
                          "cannot read %s: %m; a recording is private to its owner, so ask them or use sudo", path);
    if (fd < 0)
        return error__set(error, errno, "cannot read %s: %m", path);
    return report__read(report, fd, path, error);
}
