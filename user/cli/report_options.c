#include "cli/report_options.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/habits.h"
#include "cli/output_spec.h"
#include "cli/trace_options.h"
#include "report/excerpt.h"
#include "report/render.h"
#include "report/tree_text.h"

enum {
    KEY_THREADS = 256,
    KEY_LINES,
    KEY_ANNOTATE,
    KEY_IDLE,
    KEY_TOP,
    KEY_SIGNATURES,
    KEY_BY,
    KEY_TREE,
    KEY_CALLERS,
    KEY_MIN_SHARE,
    KEY_FORMAT,
    KEY_FROM,
    KEY_TO,
    KEY_POD,
    KEY_THREAD,
    KEY_LABEL,
    KEY_TRACE,
    KEY_SPAN,
    KEY_STATE,
    KEY_MIN_DURATION
};

static const struct argp_option options[] = {
    { NULL, 0, NULL, 0, "Output:", 1 },
    { "output", 'o', "FILE", 0,
      "Write to FILE, whose suffix chooses the format: .html, .collapsed or .txt; for 'weft report' also .pb.gz "
      "(pprof), .otlp, or .jfr for a recording of what passes the filters. Without it, text goes to standard "
      "output. " OUTPUT_PATTERN_HELP,
      1 },
    { "format", KEY_FORMAT, "FORMAT", 0,
      "The format, whatever the suffix: text, html or collapsed; for 'weft report' also pprof or otlp", 1 },
    { "event", 'e', "KIND", 0,
      "cpu, wall, alloc, live, nativemem, nativeleak, lock, condition, offcpu, safepoint, pinned or the name of a perf "
      "event. Text, the page and OTLP have all kinds by default; the other formats have CPU, or else the first",
      1 },
    { "threads", KEY_THREADS, NULL, 0, "Add the thread as a frame", 1 },
    { "lines", KEY_LINES, NULL, 0, "Tell the lines of a method apart", 1 },
    { "signatures", KEY_SIGNATURES, NULL, 0, "Tell overloaded methods apart by their parameters", 1 },
    { "by", KEY_BY, "package|class|method", 0, "Add up Java frames by package, class or method, and others by library",
      1 },
    { "annotate", KEY_ANNOTATE, NULL, 0, "Mark frames with _[j], _[i] and _[k], for flamegraph.pl --colors=java", 1 },
    { "idle", KEY_IDLE, NULL, 0, "Show threads that only wait for work, which text and the page fold away", 1 },
    { "top", KEY_TOP, "N", 0, "Show N rows in each table of text (default: up to 10, as far as they fit)", 1 },
    { NULL, 0, NULL, 0, "Filters (those that name things may be repeated):", 2 },
    { "from", KEY_FROM, "TIME", 0,
      "From this long after the start (90s), or this local time (14:05:00 or 2026-03-01T14:05:00, with Z for UTC)", 2 },
    { "to", KEY_TO, "TIME", 0, "Up to such a time", 2 },
    { "pid", 'p', "PID|NAME[,...]", 0, "Only these processes, by pid, main class, jar or program", 2 },
    { "pod", KEY_POD, "[NS/]NAME", 0, "Only this pod; * and ? are wildcards", 2 },
    { "thread", KEY_THREAD, "NAME|TID", 0, "Only this thread; * and ? are wildcards", 2 },
    { "label", KEY_LABEL, "KEY=VALUE", 0,
      "Only events with this label; * and ? are wildcards in VALUE. Different keys must all match", 2 },
    { "trace", KEY_TRACE, "ID", 0, TRACE_HELP, 2 },
    { "span", KEY_SPAN, "ID", 0, SPAN_HELP, 2 },
    { "state", KEY_STATE, "STATE,...", 0,
      "Only running, sleeping, disk, preempted, throttled or stopped (at a safepoint); for virtual threads also "
      "parked, socket, monitor or no-carrier",
      2 },
    { "min-duration", KEY_MIN_DURATION, "TIME", 0, "Only waits of at least this long", 2 },
    { "include", 'I', "REGEX", 0, "Only stacks with a frame or class that matches", 2 },
    { "exclude", 'X', "REGEX", 0, "No stacks with a frame or class that matches", 2 },
    { 0 },
};

// A comparison has none of these.
static const struct argp_option tree_options[] = {
    { "tree", KEY_TREE, NULL, 0, "Show the call tree, from the outermost frames down", 1 },
    { "callers", KEY_CALLERS, "METHOD", 0, "Show who calls METHOD, such as HashMap.get, and who calls those", 1 },
    { "min-share", KEY_MIN_SHARE, "PERCENT", 0, "Leave smaller rows out of --tree and --callers (default: 2)", 1 },
    { 0 },
};

static struct time_spec moment_option(const char *option, const char *text)
{
    struct time_spec moment = { .is_set = true, .is_absolute = true };
    struct error error;
    int err = parse_date(text, &moment.ns, &error);
    if (err == -ENOMSG && (err = parse_time_of_day(text, clock_read_ns(CLOCK_REALTIME), &moment.ns, &error)) == 0)
        moment.time_of_day = text;
    if (err == 0)
        return moment;
    if (err != -ENOMSG)
        usage_error("%s: %s", option, error.text);
    return (struct time_spec){ .is_set = true, .ns = time_option(option, text, SECOND) };
}

static unsigned state_option(const char *text)
{
    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        if (strcasecmp(text, state_name(state)) == 0)
            return 1U << state;
    }
    usage_error("--state: '%s' is not one of running, sleeping, disk, preempted, throttled, stopped, parked, socket, "
                "monitor and no-carrier",
                text);
}

static char *trim_blanks(char *text)
{
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && isblank((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text;
}

// Splits `text` in place.
static struct label_pattern label_option(char *text)
{
    char *equals = strchr(text, '=');
    if (!equals || equals == text + strspn(text, " \t"))
        usage_error("--label: '%s' is not KEY=VALUE; for any value of a key, write 'KEY=*'", text);
    *equals = '\0';
    return (struct label_pattern){ trim_blanks(text), trim_blanks(equals + 1) };
}

static enum grouping grouping_option(const char *text)
{
    for (enum grouping by = BY_METHOD; by < GROUPING_COUNT; by++) {
        if (strcasecmp(text, grouping_name(by)) == 0)
            return by;
    }
    usage_error("--by: '%s' is not one of package, class and method%s", text,
                strncasecmp(text, "thread", strlen("thread")) == 0 ? "; --threads tells the threads apart" : "");
}

static double share_option(const char *text)
{
    char *end;
    double share = strtod(text, &end);
    if (end == text || (*end && strcmp(end + (*end == ' '), "%") != 0) || !(share >= 0 && share <= 100))
        usage_error("--min-share: '%s' is not a percentage from 0 to 100", text);
    return share;
}

static error_t parse_tree_option(int key, char *value, struct argp_state *state)
{
    struct report_options *chosen = &((struct report_request *)state->input)->options;
    switch (key) {
    case KEY_TREE:
        chosen->tree = true;
        return 0;
    case KEY_CALLERS:
        single_option("--callers", &chosen->callers, value);
        return 0;
    case KEY_MIN_SHARE:
        chosen->min_share = share_option(value);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static error_t parse_filter(int key, char *value, struct filter *filter)
{
    for (const struct argp_option *option = options; option < options + COUNT_OF(options); option++) {
        if (option->name && option->key == key && value)
            array__push(&filter->given, (struct given_option){ option->name, mem_string(value) });
    }
    struct error error;
    switch (key) {
    case KEY_FROM:
        filter->from = moment_option("--from", value);
        return 0;
    case KEY_TO:
        filter->to = moment_option("--to", value);
        return 0;
    case KEY_POD:
        array__push(&filter->pods, value);
        return 0;
    case KEY_THREAD:
        array__push(&filter->threads, value);
        return 0;
    case KEY_LABEL:
        array__push(&filter->labels, label_option(value));
        return 0;
    case KEY_TRACE:
        trace_option(&filter->ids, value);
        return 0;
    case KEY_SPAN:
        span_option(&filter->ids, value);
        return 0;
    case KEY_STATE:
        for (char *word; (word = strsep(&value, ","));)
            filter->states |= state_option(word + strspn(word, " "));
        return 0;
    case KEY_MIN_DURATION:
        filter->min_duration_ns = time_option("--min-duration", value, 0);
        return 0;
    case 'I':
    case 'X':
        if (filter__add_pattern(filter, key == 'I', value, &error) < 0)
            usage_error("%s: %s", key == 'I' ? "--include" : "--exclude", error.text);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct report_request *request = state->input;
    switch (key) {
    case ARGP_KEY_ARG:
        array__push(&request->inputs, value);
        return 0;
    case 'o':
        request->output = value;
        return 0;
    case KEY_FORMAT:
        request->format = value;
        return 0;
    case 'e':
        single_option("-e", &request->options.kind, value);
        return 0;
    case KEY_THREADS:
        request->options.threads = true;
        return 0;
    case KEY_LINES:
        request->options.lines = true;
        return 0;
    case KEY_ANNOTATE:
        request->options.annotate = true;
        return 0;
    case KEY_IDLE:
        request->options.idle = true;
        return 0;
    case KEY_SIGNATURES:
        request->options.signatures = true;
        return 0;
    case KEY_BY:
        request->options.by = grouping_option(value);
        return 0;
    case 'p':
        process_option(value, &request->processes);
        return 0;
    case ARGP_KEY_INIT:
        state->child_inputs[1] = request;
        return 0;
    case KEY_TOP:
        request->options.top = count_option("--top", value, 1, 1000000);
        return 0;
    default:
        return parse_filter(key, value, &request->options.filter);
    }
}

static enum report_format choose_format(const struct report_request *request)
{
    int format = request->format                     ? report_format_of_name(request->format)
                 : strcmp(request->output, "-") == 0 ? FORMAT_TEXT
                                                     : report_format_of_path(request->output);
    if (format < 0 && request->format)
        usage_error("--format: '%s' is not one of text, html, collapsed, pprof and otlp", request->format);
    if (format < 0)
        usage_error("-o %s: the suffix names no format; use .html, .collapsed, .pb.gz, .otlp or .txt, or add --format",
                    request->output);
    return format;
}

static void refuse_to_overwrite(const char *input, const char *output)
{
    struct stat in, out;
    if (stat(input, &in) == 0 && stat(output, &out) == 0 && S_ISREG(in.st_mode) && in.st_dev == out.st_dev &&
        in.st_ino == out.st_ino)
        usage_error("-o %s would overwrite the input; choose another name", output);
}

static bool is_recording(const char *path)
{
    return strlen(path) >= 4 && strcasecmp(path + strlen(path) - 4, ".jfr") == 0;
}

static void check_excerpt(const struct report_options *chosen)
{
    const struct filter *filter = &chosen->filter;
    if (chosen->compare)
        usage_error("a comparison is no recording; write .html, .collapsed or .txt");
    if (chosen->kind || filter->states || filter->min_duration_ns || filter->includes.count || filter->excludes.count)
        usage_error("a .jfr is cut by time, process, pod, thread or label; give -e, --state, --min-duration, --include "
                    "and --exclude when you report on it");
    if (chosen->threads || chosen->lines || chosen->signatures || chosen->by || chosen->tree || chosen->callers)
        usage_error("a .jfr has whole stacks; give --threads, --lines, --signatures, --by, --tree and --callers when "
                    "you report on it");
}

static void check_view(const struct report_options *chosen)
{
    if (chosen->tree && chosen->callers)
        usage_error("--tree and --callers are two views; choose one");
    if ((chosen->tree || chosen->callers) && chosen->format != FORMAT_TEXT)
        usage_error("--tree and --callers are text; for the stacks through a method in another format, use --include");
    if (chosen->by >= BY_CLASS && chosen->format == FORMAT_HTML)
        usage_error("the page shows methods; --by goes with text, collapsed stacks and pprof");
    if (chosen->by >= BY_CLASS && chosen->format == FORMAT_OTLP)
        usage_error("OTLP keeps methods; --by goes with text, collapsed stacks and pprof");
    if (chosen->by >= BY_CLASS && (chosen->lines || chosen->signatures))
        usage_error("--by %s adds up what --lines and --signatures tell apart; choose one", grouping_name(chosen->by));
    if (chosen->top && (chosen->tree || chosen->callers))
        usage_error("--top is for tables; --tree and --callers have --min-share");
    if (chosen->min_share >= 0 && !chosen->tree && !chosen->callers)
        usage_error("--min-share is for --tree and --callers; tables have --top");
}

static void check_period(const struct filter *filter)
{
    // Which of two times of day is later depends on the recording.
    bool is_comparable =
        filter->from.is_absolute == filter->to.is_absolute && !filter->from.time_of_day && !filter->to.time_of_day;
    if (filter->to.is_set && is_comparable && filter->from.ns >= filter->to.ns)
        usage_error("--to must be later than --from");
}

void report_request__parse(struct report_request *request, bool compare, const char *doc, int argc, char **argv)
{
    *request = (struct report_request){ .output = "-", .options = { .compare = compare, .min_share = -1 } };
    struct report_options *chosen = &request->options;
    const struct argp trees = { .options = compare ? NULL : tree_options, .parser = parse_tree_option };
    const struct argp_child children[] = { { .argp = &report_habits }, { .argp = &trees }, { 0 } };
    parse_arguments(
        &(struct argp){ options, parse_option, compare ? "BEFORE AFTER" : "[FILE...]", doc, .children = children },
        argc, argv, request);
    array__each (word, &request->processes) {
        if (text_is_number(*word))
            array__push(&chosen->filter.pids, count_option("--pid", *word, 0, UINT32_MAX));
        else
            array__push(&chosen->filter.programs, *word);
    }
    request->is_excerpt = !request->format && is_recording(request->output);
    if (request->is_excerpt)
        check_excerpt(chosen);
    else
        chosen->format = choose_format(request);
    check_view(chosen);
    check_period(&chosen->filter);
    chosen->min_share = chosen->min_share < 0 ? DEFAULT_MIN_SHARE : chosen->min_share;
}

static int write_excerpt(struct report_request *request, const char *path, struct error *error)
{
    struct chunk_sink *chunk_sink;
    int err = jfr_file__open(path, JFR_COMMIT_AT_END, &chunk_sink, error);
    if (err < 0)
        return err;
    struct excerpt_summary summary;
    err = excerpt_write(&request->options.filter, request->inputs.items, request->inputs.count, chunk_sink, &summary,
                        error);
    int closed = chunk_sink->close(chunk_sink, err < 0 ? &(struct error){ 0 } : error);
    if (err == 0 && closed == 0)
        log_info("wrote %s (%s): %s, %s sample%s", path, format_size(summary.bytes).text,
                 format_time(summary.recorded_ns).text, format_count(summary.samples).text,
                 summary.samples == 1 ? "" : "s");
    return err < 0 ? err : closed;
}

int report_request__run(struct report_request *request)
{
    struct error error;
    char *path;
    if (output_path_expand(request->output, sole_pid(&request->processes), &path, &error) < 0)
        usage_error("%s", error.text);
    array__each (input, &request->inputs)
        refuse_to_overwrite(*input, path);
    signal(SIGXFSZ, SIG_IGN);
    int status = request->is_excerpt
                     ? write_excerpt(request, path, &error)
                     : report_run(&request->options, request->inputs.items, (int)request->inputs.count, path, &error);
    if (status < 0)
        log_error("%s", error.text);
    else if (!request->is_excerpt && strcmp(path, request->output) != 0)
        log_info("wrote %s", path);
    free(path);
    filter__free(&request->options.filter);
    array__free(&request->inputs);
    array__free(&request->processes);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
