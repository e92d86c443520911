// The command line of `weft dump`. The extraction itself is in repository/dump.c.
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/dump_incidents.h"
#include "cli/output_spec.h"
#include "cli/trace_options.h"
#include "repository/chunks.h"
#include "repository/dump.h"

enum {
    KEY_LAST = 256,
    KEY_UNTIL,
    KEY_POD,
    KEY_CONTAINER,
    KEY_TRACE,
    KEY_SPAN,
    KEY_REPOSITORY,
    KEY_INCIDENTS,
    KEY_INCIDENT
};

static const struct argp_option options[] = {
    { "last", KEY_LAST, "TIME", 0, "Only the last TIME (default: everything)", 0 },
    { "until", KEY_UNTIL, "WHEN", 0,
      "End at WHEN instead of now: '5m ago', 14:30, '2026-01-31 14:30' or 2026-01-31T13:30:00Z", 0 },
    { "pid", 'p', "PID|NAME[,...]", 0, "Only these processes, by pid, main class, jar or program", 0 },
    { "pod", KEY_POD, "NS/NAME", 0, "Only this pod; either name may have * and ?", 0 },
    { "container", KEY_CONTAINER, "ID|NAME", 0, "Only this container", 0 },
    { "trace", KEY_TRACE, "ID", 0, TRACE_HELP, 0 },
    { "span", KEY_SPAN, "ID", 0, SPAN_HELP, 0 },
    { "incidents", KEY_INCIDENTS, NULL, 0, "List the JVMs that were OOM-killed, crashed or failed", 0 },
    { "incident", KEY_INCIDENT, "ID", 0,
      "Only the last five minutes of a JVM that --incidents lists, by its id or as 'last'", 0 },
    { "repository", KEY_REPOSITORY, "DIR", 0, "The daemon's directory (default: " DEFAULT_REPOSITORY ")", 0 },
    { "output", 'o', "FILE", 0, OUTPUT_HELP, 0 },
    { 0 },
};

struct dump_options {
    struct dump_request request;
    struct selection_options selection;
    const char *output;
    bool names_output, lists_incidents;
    uint64_t incident; // or 0
};

static uint64_t point_in_time_option(char *text)
{
    struct error error;
    uint64_t time_ns, now_ns = clock_read_ns(CLOCK_REALTIME), ago_ns = 0;
    int err = parse_date(text, &time_ns, &error);
    if (err == -ENOMSG) // the last time that it was that late
        err = parse_time_of_day(text, now_ns - 24 * 3600 * SECOND, &time_ns, &error);
    if (err == 0)
        return time_ns ? time_ns : 1; // 0 would mean now
    if (err != -ENOMSG)
        usage_error("--until: %s", error.text);

    if (text_ends_with(text, " ago"))
        text[strlen(text) - strlen(" ago")] = '\0';
    if (strcmp(text, "now") != 0 && (parse_time(text, 0, &ago_ns, &error) != 0 || ago_ns >= now_ns))
        usage_error(
            "--until: '%s' is not a point in time; write '5m ago', 14:30, '2026-01-31 14:30' or 2026-01-31T13:30:00Z",
            text);
    return now_ns - ago_ns;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct dump_options *dump = state->input;
    switch (key) {
    case KEY_LAST:
        if (!(dump->request.length_ns = time_option("--last", value, SECOND)))
            usage_error("--last: 0 would select nothing; leave it out to dump everything");
        return 0;
    case KEY_UNTIL:
        dump->request.until_ns = point_in_time_option(value);
        return 0;
    case 'p':
        process_option(value, &dump->selection.processes);
        return 0;
    case KEY_POD:
        single_option("--pod", &dump->selection.pod, value);
        return 0;
    case KEY_CONTAINER:
        single_option("--container", &dump->selection.container, value);
        return 0;
    case KEY_TRACE:
        trace_option(&dump->request.ids, value);
        return 0;
    case KEY_SPAN:
        span_option(&dump->request.ids, value);
        return 0;
    case KEY_REPOSITORY:
        dump->request.repository = value;
        return 0;
    case KEY_INCIDENTS:
        dump->lists_incidents = true;
        return 0;
    case KEY_INCIDENT:
        dump->incident = strcmp(value, "last") == 0 ? LAST_INCIDENT : count_option("--incident", value, 1, UINT32_MAX);
        return 0;
    case ARGP_KEY_END:
        if (dump->lists_incidents && (dump->incident || dump->names_output))
            usage_error("--incidents only prints a list; to dump one, give --incident ID or --incident last");
        if (dump->incident && dump->request.until_ns)
            usage_error("--until does not go with --incident, which ends when its JVM died");
        return 0;
    case 'o':
        dump->output = value;
        dump->names_output = true;
        return 0;
    case ARGP_KEY_ARG:
        if (dump->lists_incidents)
            usage_error("--incidents takes no value; to dump one, give --incident %s", value);
        usage_error("'%s' is not an option; the output is named with -o, and the source with --repository", value);
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .doc = "Extracts one recording from the repository of weft daemon, which need not be running.\n\n"
           "  weft dump --last 10m -o host.jfr\n"
           "  weft dump --last 10m -p Bootstrap -o tomcat-%t.jfr\n"
           "  weft dump --last 10m --pod shop/cart -o cart.jfr\n"
           "  weft dump --trace 4bf92f3577b34da6a3ce929d0e0e4736 -o slow.html\n"
           "  weft dump --incident last -o crash.jfr\n"
           "  weft dump --last 5m --until '2026-01-31 14:30' --container db -o db.jfr",
};

static int write_dump(const struct dump_request *request, struct output_spec *spec, struct error *error)
{
    struct chunk_sink *chunk_sink = output_spec__take(spec);
    struct dump_summary summary;
    int err = dump_write(request, chunk_sink, &summary, error);
    int closed = chunk_sink->close(chunk_sink, err < 0 ? &(struct error){ 0 } : error);
    if (err == 0)
        err = closed < 0 ? closed : output_spec__finish(spec, error);
    if (err < 0)
        return err;
    log_info("%s of %s process%s: %s sample%s", format_time(summary.end_ns - summary.start_ns).text,
             format_count(summary.processes).text, summary.processes == 1 ? "" : "es",
             format_count(summary.samples).text, summary.samples == 1 ? "" : "s");
    output_spec__announce(spec, summary.bytes);
    return 0;
}

static int extract(struct dump_options *dump, struct error *error)
{
    int err = dump->incident ? dump_choose_incident(&dump->request, dump->incident, error) : 0;
    if (err < 0)
        return err;
    pid_t pid = dump->request.pid ? dump->request.pid : sole_pid(&dump->selection.processes);
    struct output_spec spec;
    err = output_spec__open(&spec, dump->output, pid, JFR_COMMIT_AT_END, error);
    if (err == 0)
        err = write_dump(&dump->request, &spec, error);
    output_spec__close(&spec);
    return err;
}

int dump_main(int argc, char **argv)
{
    struct dump_options dump = { .request.repository = DEFAULT_REPOSITORY, .output = DEFAULT_RECORDING };
    parse_arguments(&parser, argc, argv, &dump);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct error error;
    struct selection *selection;
    if (selection__new(&dump.selection, &selection, &error) != 0)
        usage_error("%s", error.text);
    dump.request.selection = selection;
    int err = dump.lists_incidents ? dump_list_incidents(&dump.request, &error) : extract(&dump, &error);
    if (err < 0)
        log_error("%s", error.text);
    selection__free(selection);
    array__free(&dump.selection.processes);
    trace_filter__free(&dump.request.ids);
    return err < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
