#include "cli/report_options.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "report/render.h"

enum {
    KEY_THREADS = 256,
    KEY_LINES,
    KEY_ANNOTATE,
    KEY_IDLE,
    KEY_TOP,
    KEY_FORMAT,
    KEY_FROM,
    KEY_TO,
    KEY_POD,
    KEY_THREAD,
    KEY_LABEL,
    KEY_STATE,
    KEY_MIN_DURATION
};

static const struct argp_option options[] = {
    { NULL, 0, NULL, 0, "Output:", 1 },
    { "output", 'o', "FILE", 0,
      "Write to FILE, whose suffix chooses the format: .html, .collapsed, .pb.gz (pprof) or .txt. Without it, text "
      "goes to standard output",
      1 },
    { "format", KEY_FORMAT, "FORMAT", 0, "text, html, collapsed or pprof, whatever the suffix", 1 },
    { "event", 'e', "KIND", 0,
      "cpu, wall, alloc, live, nativemem, nativeleak, lock, offcpu or the name of a perf event. Text and the page have "
      "all kinds by default; "
      "the other formats have CPU, or else the first",
      1 },
    { "threads", KEY_THREADS, NULL, 0, "Add the thread as a frame", 1 },
    { "lines", KEY_LINES, NULL, 0, "Tell the lines of a method apart", 1 },
    { "annotate", KEY_ANNOTATE, NULL, 0, "Mark frames with _[j], _[i] and _[k], for flamegraph.pl --colors=java", 1 },
    { "idle", KEY_IDLE, NULL, 0, "Show threads that only wait for work, which text and the page fold away", 1 },
    { "top", KEY_TOP, "N", 0, "Rows in a table of text (10)", 1 },
    { NULL, 0, NULL, 0, "Filters (those that name things may be repeated):", 2 },
    { "from", KEY_FROM, "TIME", 0,
      "From this long after the start (90s), or this local time (2026-03-01T14:05:00, with Z for UTC)", 2 },
    { "to", KEY_TO, "TIME", 0, "Up to such a time", 2 },
    { "pid", 'p', "PID,...", 0, "Only these processes", 2 },
    { "pod", KEY_POD, "[NS/]NAME", 0, "Only this pod; * and ? are wildcards", 2 },
    { "thread", KEY_THREAD, "NAME|TID", 0, "Only this thread; * and ? are wildcards", 2 },
    { "label", KEY_LABEL, "KEY=VALUE", 0,
      "Only events with this label; * and ? are wildcards in VALUE. Different keys must all match", 2 },
    { "state", KEY_STATE, "STATE,...", 0,
      "Only running, sleeping, disk, preempted, throttled or stopped (at a safepoint); for virtual threads also "
      "parked, socket, monitor or no-carrier",
      2 },
    { "min-duration", KEY_MIN_DURATION, "TIME", 0, "Only waits of at least this long", 2 },
    { "include", 'I', "REGEX", 0, "Only stacks with a frame or class that matches", 2 },
    { "exclude", 'X', "REGEX", 0, "No stacks with a frame or class that matches", 2 },
    { 0 },
};

static struct time_spec moment_option(const char *option, const char *text)
{
    struct time_spec moment = { .is_set = true, .is_absolute = true };
    struct error error;
    int err = parse_date(text, &moment.ns, &error);
    if (err == 0)
        return moment;
    if (err != -ENOMSG)
        usage_error("%s: %s", option, error.text);
    if (strchr(text, ':'))
        usage_error("%s: '%s' needs its date, as in 2026-03-01T14:05; or count from the start, as in 1m30s", option,
                    text);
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

static error_t parse_filter(int key, char *value, struct filter *filter)
{
    struct error error;
    switch (key) {
    case KEY_FROM:
        filter->from = moment_option("--from", value);
        return 0;
    case KEY_TO:
        filter->to = moment_option("--to", value);
        return 0;
    case 'p':
        if (!value[strspn(value, PID_SEPARATORS)])
            usage_error("--pid is empty; give a pid");
        for (char *word; (word = strsep(&value, PID_SEPARATORS));) {
            if (word[0])
                array__push(&filter->pids, count_option("--pid", word, 0, UINT32_MAX));
        }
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
        usage_error("--format: '%s' is not one of text, html, collapsed and pprof", request->format);
    if (format < 0)
        usage_error("-o %s: the suffix names no format; use .html, .collapsed, .pb.gz or .txt, or add --format",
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

void report_request__parse(struct report_request *request, const char *operands, const char *doc, int argc, char **argv)
{
    *request = (struct report_request){ .output = "-" };
    parse_arguments(&(struct argp){ .options = options, .parser = parse_option, .args_doc = operands, .doc = doc },
                    argc, argv, request);
    request->options.format = choose_format(request);
    const struct filter *filter = &request->options.filter;
    if (filter->to.is_set && filter->from.is_absolute == filter->to.is_absolute && filter->from.ns >= filter->to.ns)
        usage_error("--to must be later than --from");
}

int report_request__run(struct report_request *request)
{
    array__each (input, &request->inputs)
        refuse_to_overwrite(*input, request->output);
    signal(SIGXFSZ, SIG_IGN);
    struct error error;
    int status =
        report_run(&request->options, request->inputs.items, (int)request->inputs.count, request->output, &error);
    if (status < 0)
        log_error("%s", error.text);
    filter__free(&request->options.filter);
    array__free(&request->inputs);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
