#include "report/collapsed_input.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "report/text_frames.h"

#define BLOCK (256 * KIB)
#define MAX_LINE (16 * MIB)
#define MAX_TOTAL 9e18 // pprof's values have a sign
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct collapsed {
    struct report *report;
    const char *name;
    uint64_t line_number, offset;
    struct map frames_by_name;
    ARRAY(const struct frame *) frames;
    struct event event;
    uint64_t stacks, stacks_with_two_counts;
    long double total;
    bool has_fractions;
};

static void add_stack(struct collapsed *text, char *names, long double count)
{
    struct dictionary *dict = text->report->dict;
    text->frames.count = 0;
    for (char *end = names + strlen(names); end;) { // from the innermost
        *end = '\0';
        end = memrchr(names, ';', end - names);
        char *name = end ? end + 1 : names;
        const struct symbol *symbol = dictionary__text(dict, name);
        const struct frame *frame = map__get(&text->frames_by_name, (uintptr_t)symbol);
        if (!frame)
            map__put(&text->frames_by_name, (uintptr_t)symbol, frame = text_frame_parse(dict, name));
        if (symbol->length)
            array__push(&text->frames, frame);
    }
    struct event event = text->event;
    event.stack = dictionary__stack(dict, text->frames.items, text->frames.count);
    if (filter__wants(&text->report->options->filter, &text->report->plain_naming, &event, NULL))
        report__add_count(text->report, &event, count);
    else
        text->report->filtered_out++;
}

static int refuse(const struct collapsed *text, const char *cause, struct error *error)
{
    return error__set(error, EINVAL, "%s: offset %llu, line %llu: neither a JFR recording nor collapsed stacks: %s",
                      text->name, (unsigned long long)text->offset, (unsigned long long)text->line_number, cause);
}

// Parses the number at the end of a line. Returns the length of the line without the number and the blanks before it,
// or 0 if the line does not end in a number.
static size_t take_count(const char *line, size_t length, long double *count)
{
    size_t start = length;
    while (start && !isblank((unsigned char)line[start - 1]))
        start--;
    const char *number = line + start;
    if (!isdigit((unsigned char)number[*number == '.']) || strspn(number, "0123456789.eE+-") < length - start)
        return 0;
    char *end;
    *count = strtold(number, &end);
    while (start && isblank((unsigned char)line[start - 1]))
        start--;
    return end == line + length ? start : 0;
}

static int read_line(struct collapsed *text, char *line, size_t length, struct error *error)
{
    if (memchr(line, '\0', length))
        return refuse(text, "it is binary", error);
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    line[length] = '\0';
    line += text_starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0; // joined files have several
    line += strspn(line, " \t");
    if (!*line || *line == '#')
        return 0;

    long double count, count_before;
    if (!(length = take_count(line, strlen(line), &count)))
        return refuse(text, "the line does not end in a space and a number, as in 'main;work 12' or 'main;work 1.5'",
                      error);
    line[length] = '\0';
    text->stacks++;
    text->stacks_with_two_counts += take_count(line, length, &count_before) > 0;
    text->has_fractions |= count != floorl(count);
    text->total += count;
    if (text->total * (text->has_fractions ? FRACTION_SCALE : 1) > MAX_TOTAL)
        return error__set(error, EOVERFLOW, "%s: line %llu: the counts add up to more than %s; use a larger unit",
                          text->name, (unsigned long long)text->line_number,
                          text->has_fractions ? "9e12, the limit for those with fractions" : "9e18");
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
            report__add_gap(text->report, "%s: offset %llu: the compressed text is cut short", text->name,
                            (unsigned long long)offset);
        else if (count == 0)
            buffer__append(rest, "\n", 1);

        char *line = buffer__text(rest), *end = line + rest->size;
        for (char *at = line; (at = memchr(at, '\r', end - at)) && at + 1 < end; at++)
            *at = at[1] == '\n' ? *at : '\n'; // a carriage return alone ends a line too
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            int err = read_line(text, line, newline - line, error);
            if (err < 0)
                return err;
            text->offset += newline + 1 - line;
            text->line_number++;
        }
        memmove(rest->bytes, line, rest->size = end - line);
        if (rest->size > MAX_LINE)
            return refuse(text, "the line is longer than 16 MiB", error);
    }
    return 0;
}

// Collapsed text does not say what it counts. It is taken for CPU samples unless -e names a kind.
static struct event event_for(struct dictionary *dict, const char *kind)
{
    enum event_kind known = EVENT_CPU;
    if (!kind || event_kind_by_name(kind, &known))
        return (struct event){ .kind = known };
    for (known = 0; known < EVENT_KIND_COUNT; known++) {
        const char *second = event_kinds[known].second_series;
        if (second && strcasecmp(kind, second) == 0)
            return (struct event){ .kind = known, .name = dictionary__text(dict, second) };
    }
    return (struct event){ .kind = EVENT_PERF, .name = dictionary__text(dict, kind) };
}

int collapsed_read(struct report *report, struct input *input, struct error *error)
{
    const struct filter *filter = &report->options->filter;
    if (filter->from.is_set || filter->to.is_set || filter->pids.count || filter->pods.count || filter->threads.count ||
        filter->labels.count || filter->states || filter->min_duration_ns)
        return error__set(error, EINVAL, "%s is no JFR recording, so only --include and --exclude can filter it",
                          input__name(input));
    struct collapsed text = { .report = report,
                              .name = input__name(input),
                              .line_number = 1,
                              .event = event_for(report->dict, report->options->kind) };
    struct buffer rest = { 0 };
    int err = read_lines(&text, input, &rest, error);
    buffer__free(&rest);
    map__free(&text.frames_by_name);
    array__free(&text.frames);
    // A frame's name can end in a number too, but hardly on every line.
    if (err == 0 && text.stacks && text.stacks_with_two_counts == text.stacks)
        return error__set(error, EINVAL,
                          "%s is a comparison, with two counts on each line; draw it with flamegraph.pl, or give "
                          "'weft diff' the two profiles that it was made from",
                          text.name);
    report->sides[report->side].has_text = true;
    return err;
}
