#include "report/render.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/out_file.h"
#include "report/formats.h"
#include "report/phrases.h"
#include "report/tree_text.h"

static const struct format {
    const char *name;
    const char *suffixes[3];
    void (*write)(FILE *out, struct report *report, const struct series *chosen);
} formats[FORMAT_COUNT] = {
    [FORMAT_TEXT] = { "text", { ".txt" }, write_text },
    [FORMAT_HTML] = { "html", { ".html", ".htm" }, write_html },
    [FORMAT_COLLAPSED] = { "collapsed", { ".collapsed", ".folded" }, write_collapsed },
    [FORMAT_PPROF] = { "pprof", { ".pb.gz", ".pprof" }, write_pprof },
    [FORMAT_OTLP] = { "otlp", { ".otlp" }, write_otlp },
};

int report_format_of_path(const char *path)
{
    for (int format = 0; format < FORMAT_COUNT; format++) {
        for (const char *const *suffix = formats[format].suffixes; *suffix; suffix++) {
            if (strlen(path) >= strlen(*suffix) && strcasecmp(path + strlen(path) - strlen(*suffix), *suffix) == 0)
                return format;
        }
    }
    return -1;
}

int report_format_of_name(const char *name)
{
    for (int format = 0; format < FORMAT_COUNT; format++) {
        if (strcasecmp(name, formats[format].name) == 0)
            return format;
    }
    return -1;
}

bool report_is_format(const char *path)
{
    return report_format_of_path(path) >= 0;
}

struct stream {
    int fd;
    int status; // of the first write that failed, which stdio would forget
};

static ssize_t write_stream(void *cookie, const char *bytes, size_t size)
{
    struct stream *stream = cookie;
    if (stream->status == 0)
        stream->status = file_write_all(stream->fd, bytes, size);
    return (ssize_t)size;
}

// A collapsed comparison scales the first side to the total of the second, so neither side may be empty.
static int check_sides(const struct report *report, const struct series *chosen, struct error *error)
{
    bool has_any[2] = { false };
    array__each (bucket, &chosen->buckets)
        has_any[bucket->slot] |= series__value(chosen, bucket) > 0;
    if (has_any[0] && has_any[1])
        return 0;
    return error__set(error, ENODATA, "%s has no %s events, so there is nothing to compare",
                      report->sides[has_any[0]].names.items[0], chosen->name);
}

// Logs the losses and gaps, for a format that has no place for them.
static void warn_of_omissions(const struct report *report, const char *kind)
{
    struct buffer text = { 0 };
    phrase_omissions(&text, report, kind);
    for (char *rest = buffer__text(&text); *rest;)
        log_warning("%s", strsep(&rest, "\n"));
    buffer__free(&text);
}

static bool has_own_text(const struct report_options *options)
{
    return options->format == FORMAT_TEXT && !options->compare && (options->tree || options->callers || options->by);
}

static int write_report(struct report *report, struct out_file *output, struct error *error)
{
    const struct report_options *options = report->options;
    const struct series *chosen = NULL;
    filter__warn_of_misses(&options->filter, report->origin_ns);
    if (options->signatures && (report->sides[0].has_text || report->sides[1].has_text))
        return error__set(error, EINVAL, "--signatures needs recordings, since collapsed stacks have only names");
    group_frames(report);
    int err = report__choose(report, &chosen, error);
    if (err == 0 && options->callers)
        err = choose_series_with_method(report, &chosen, error);
    if (err == 0 && options->compare && options->format == FORMAT_COLLAPSED)
        err = check_sides(report, chosen, error);
    // Text can say that there are no samples, and why: it has the losses.
    if (err < 0 && (options->format != FORMAT_TEXT || options->kind || options->compare || report->is_filtered ||
                    has_own_text(options))) {
        warn_of_omissions(report, report->series.count ? options->kind : NULL);
        return err;
    }
    if (chosen && report__has(report, FORMAT_ONE_SERIES))
        warn_of_omissions(report, chosen->name);
    else if (report__has(report, FORMAT_OTLP_SAMPLES))
        warn_of_omissions(report, options->kind);

    struct stream stream = { .fd = output->fd };
    FILE *out = fopencookie(&stream, "w", (cookie_io_functions_t){ .write = write_stream });
    if (!out)
        return out_file__fail(output, -errno, error);
    if (has_own_text(options))
        write_tree_text(out, report, chosen);
    else if (options->compare && options->format == FORMAT_TEXT)
        write_diff_text(out, report, chosen);
    else
        formats[options->format].write(out, report, chosen);
    fclose(out);
    if (stream.status < 0)
        return out_file__fail(output, stream.status, error);
    if ((err = out_file__commit(output, error)) < 0)
        return err;

    if (chosen && (report__has(report, FORMAT_ONE_SERIES) || has_own_text(options)) && !options->kind &&
        report->series.count > 1) {
        char *others = report__kinds(report, chosen);
        log_info("wrote the %s events; there is also: %s (choose with -e)", chosen->name, others);
        free(others);
    }
    return 0;
}

// Reads from `fd` if there are no inputs. Closes the output.
static int run(struct report_options *options, char *const *inputs, int input_count, int fd, struct out_file *output,
               struct error *error)
{
    int err = 0;
    if (report_format_flags[options->format] & FORMAT_BINARY && isatty(output->fd))
        err = error__set(error, EINVAL, "%s is a terminal, and %s is binary; give -o a file", output->name,
                         formats[options->format].name);

    struct report *report = report__new(options);
    if (err == 0 && !input_count)
        err = report__read(report, fd, "the recording", error);
    for (int i = 0; err == 0 && i < input_count; i++) {
        if (options->compare && i == 1)
            report__end_side(report);
        err = report__read_path(report, inputs[i], error);
    }
    if (err == 0) {
        report__end_side(report);
        err = write_report(report, output, error);
    }
    report__free(report);
    int closed = out_file__close(output, err < 0 ? &(struct error){ 0 } : error);
    return err < 0 ? err : closed;
}

int report_run(struct report_options *options, char *const *inputs, int input_count, const char *path,
               struct error *error)
{
    struct out_file output;
    int err = out_file__open(&output, path, error);
    return err < 0 ? err : run(options, inputs, input_count, -1, &output, error);
}

int report_render(int jfr_fd, const char *path, struct out_file *output, struct error *error)
{
    struct report_options options = { .format = report_is_format(path) ? report_format_of_path(path) : FORMAT_TEXT };
    int err = run(&options, NULL, 0, jfr_fd, output, error);
    filter__free(&options.filter);
    return err;
}
