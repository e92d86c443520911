// `weft top`: records into memory, in chunks of a second, while another thread shows the latest of them.
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/events.h"
#include "cli/habits.h"
#include "cli/output_spec.h"
#include "cli/signals.h"
#include "cli/targets.h"
#include "recorder/kernel_fit.h"
#include "top/display.h"
#include "top/terminal.h"

#define DEFAULT_WINDOW_NS (10 * SECOND)
#define MAX_WINDOW_NS (60 * SECOND)
// Fewer of the short waits are sampled than by `weft record`, which saves some of what the screens cost.
#define OFF_CPU_NS (25 * MILLISECOND)
#define DEFAULT_OUTPUT "weft-%t.jfr"

enum { KEY_WINDOW = 256, KEY_NO_WAITS, KEY_ANY_KERNEL };

static const struct argp_option options[] = {
    { .doc = "Display and recording:", .group = 2 },
    { "window", KEY_WINDOW, "TIME", 0, "Show the last TIME, from 1s to 1m (default: 10s)", 0 },
    { "duration", 'd', "TIME", 0, "Quit after TIME", 0 },
    { "output", 'o', "FILE", 0,
      "Save to FILE on quitting, and with the key s (which otherwise writes " DEFAULT_OUTPUT "). " OUTPUT_PATTERN_HELP,
      0 },
    { "frequency", 'F', "HZ", 0, "Sample each CPU HZ times a second (default: 99)", 0 },
    { "no-waits", KEY_NO_WAITS, NULL, 0, "Leave out waits and locks, which cost a little at each context switch", 0 },
    { "any-kernel", KEY_ANY_KERNEL, NULL, 0, ANY_KERNEL_HELP, 0 },
    { 0 },
};

static const char documentation[] =
    "Shows live what processes do: findings, thread pools, hot methods, waits, stops and memory. Needs no agent.\n\n"
    "  weft top                       the whole host\n"
    "  weft top -p Bootstrap          one JVM, by main class or pid\n"
    "  weft top -p 4121 -d 5 | less   a plain snapshot each second\v"
    "Enter goes into a row, Left goes back, s saves the last five minutes as a recording, ? lists the keys, and q "
    "quits.";

struct top {
    struct targets targets;
    struct recorder_options recording;
    uint64_t window_ns, duration_ns;
    const char *output; // or NULL
    bool no_waits;

    pid_t only_pid; // for %p
    int signals;
    struct history *history;
    struct recorder *recorder;
    struct display *display;
    struct buffer description;
    bool is_interactive;
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct top *top = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &top->targets;
        return 0;
    case KEY_WINDOW:
        top->window_ns = time_option("--window", value, SECOND);
        if (top->window_ns < SECOND || top->window_ns > MAX_WINDOW_NS)
            usage_error("--window: '%s' is out of range; give 1s to 1m", value);
        return 0;
    case 'd':
        if (!(top->duration_ns = time_option("-d", value, SECOND)))
            usage_error("-d: the duration must be more than 0; leave -d out to go on until q or Ctrl-C");
        return 0;
    case 'o':
        if (strcmp(value, "-") == 0)
            usage_error("-o -: standard output is taken by the display; name a file");
        top->output = value;
        return 0;
    case 'F':
        if (!(top->recording.sampling.cpu_hz = frequency_option(value)))
            usage_error("-F 0 would leave no methods to show; give a rate");
        return 0;
    case KEY_NO_WAITS:
        top->no_waits = true;
        return 0;
    case KEY_ANY_KERNEL:
        top->recording.sampling.allow_any_kernel = true;
        return 0;
    case ARGP_KEY_ARG: // as in jstack 4121
        process_option(value, &top->targets.processes);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

// What `weft record --offcpu=25ms --lock --safepoints` records. A wait that goes on is written at the end of each
// chunk, so the chunks are as short as the display's steps.
static void choose_events(struct top *top)
{
    struct recorder_options *recording = &top->recording;
    recording->chunk_ns = SECOND;
    recording->name_processes = targets__are_several(&top->targets);
    recording->tick_shift_ns = recording->epoch_offset_ns = clock_epoch_offset_ns();
    recording->sampling.safepoints = recording->implied.safepoints = true;
    if (!top->no_waits) {
        recording->sampling.off_cpu = recording->implied.off_cpu = recording->agent.locks = true;
        recording->sampling.off_cpu_ns = OFF_CPU_NS;
        recording->agent.lock_ns = DEFAULT_WAIT_NS;
    }
    fit_to_kernel(recording, false);
    // Where BPF cannot record locks, top does without them, and still loads nothing into a JVM.
    recording->agent.locks &= recording->agent.leaves_locks;
}

// Runs on the display's thread too.
static int save(void *context, struct buffer *message, struct error *error)
{
    const struct top *top = context;
    struct jfr_flush *recording = history__recording(top->history);
    if (!recording)
        return error__set(error, ENODATA, "there is nothing to save yet");
    struct output_spec spec;
    int err =
        output_spec__open(&spec, top->output ? top->output : DEFAULT_OUTPUT, top->only_pid, JFR_COMMIT_AT_END, error);
    if (!err) {
        struct chunk_sink *chunk_sink = output_spec__take(&spec);
        err = chunk_sink->write(chunk_sink, recording, error);
        int closed = chunk_sink->close(chunk_sink, err ? &(struct error){ 0 } : error);
        err = err ? err : closed ? closed : output_spec__finish(&spec, error);
    }
    if (!err)
        buffer__printf(message, "saved the last %s to %s",
                       format_time(recording->chunk_end_ns - recording->chunk_start_ns).text, spec.path);
    output_spec__close(&spec);
    jfr_flush__free(recording);
    return err;
}

// A bad path must not show only at the end, when the recording would be lost.
static int check_output(const struct top *top, struct error *error)
{
    struct output_spec spec;
    int err = output_spec__open(&spec, top->output, top->only_pid, JFR_COMMIT_AT_END, error);
    output_spec__close(&spec);
    return err;
}

static int start(struct top *top, struct error *error)
{
    int err = targets__find(&top->targets, error);
    top->only_pid = top->targets.pids.count == 1 ? top->targets.pids.items[0] : 0;
    if (!err && top->output)
        err = check_output(top, error);
    if (!err && (top->signals = signals_watch(false, error)) < 0)
        err = top->signals;
    if (!err)
        err = history__new(HISTORY_NS, HISTORY_BYTES, &top->history, error);
    if (!err)
        err = recorder__new(&top->recording, &top->recorder, error);
    if (!err)
        err = targets__add(&top->targets, top->recorder, error);
    if (!err)
        err = recorder__start(top->recorder, history__sink(top->history), top->signals, error);
    if (err)
        return err;
    targets__describe(&top->targets, &top->description);
    struct display_options display = {
        .screen = { buffer__text(&top->description), top->recording.name_processes, .has_waits = !top->no_waits },
        .window_ns = top->window_ns,
        .is_interactive = top->is_interactive,
        .saver = { save, top },
    };
    return display__start(top->history, &display, &top->display, error);
}

static bool is_signalled(const struct top *top, int timeout_ms)
{
    return poll(&(struct pollfd){ .fd = top->signals, .events = POLLIN }, 1, timeout_ms) > 0;
}

static bool is_over(const struct top *top, uint64_t start_ns, int timeout_ms)
{
    return is_signalled(top, timeout_ms) || display__has_ended(top->display) ||
           (top->duration_ns && clock_now_ns() - start_ns >= top->duration_ns);
}

static int end_recording(struct top *top, struct error *error)
{
    int err = top->recorder ? recorder__finish(top->recorder, error) : 0;
    recorder__free(top->recorder);
    top->recorder = NULL;
    return err;
}

// Returns the first error. Later steps still run, so that the terminal is restored and the recording saved.
static int run(struct top *top, struct error *error)
{
    enum { PAUSE_MS = 100 };
    uint64_t start_ns = clock_now_ns();
    bool has_targets = true;
    int err = 0;
    while (!err && has_targets && !is_over(top, start_ns, 0)) {
        err = recorder__step(top->recorder, top->signals, error);
        has_targets = top->targets.selects || recorder__stats(top->recorder)->processes_now;
    }
    // A process's last seconds are often what one wants to see and to save.
    if (!err && !has_targets && top->is_interactive && !(err = end_recording(top, error))) {
        log_info("%s has exited; s saves what was recorded, and q quits",
                 top->targets.pids.count > 1 ? "each process" : "the process");
        while (!is_over(top, start_ns, PAUSE_MS))
            continue;
    }

    struct signalfd_siginfo info;
    signals_begin_finishing(read(top->signals, &info, sizeof(info)) > 0);
    struct error later;
    // The terminal is given back at once, whereas the last snapshot needs the recording's end.
    int first = top->is_interactive ? display__finish(top->display, err ? &later : error)
                                    : end_recording(top, err ? &later : error);
    err = err ? err : first;
    int second = top->is_interactive ? end_recording(top, err ? &later : error)
                                     : display__finish(top->display, err ? &later : error);
    err = err ? err : second;
    struct buffer message = { 0 };
    int unsaved = top->output ? save(top, &message, err ? &later : error) : 0;
    if (message.size)
        log_info("%s", buffer__text(&message));
    buffer__free(&message);
    signals_end_finishing();
    return err ? err : unsaved;
}

int top_main(int argc, char **argv)
{
    const struct argp_child children[] = { { .argp = &targets_parser }, { .argp = &recording_habits }, { 0 } };
    struct top top = { .recording = recorder_defaults(), .window_ns = DEFAULT_WINDOW_NS, .signals = -1 };
    parse_arguments(&(struct argp){ options, parse_option, NULL, documentation, .children = children }, argc, argv,
                    &top);
    top.targets.selects |= !top.targets.processes.count;
    top.is_interactive = terminal_is_available();
    choose_events(&top);

    struct error error;
    int err = start(&top, &error);
    if (!err)
        err = run(&top, &error);
    if (err)
        log_error("%s", error.text);
    recorder__free(top.recorder);
    history__free(top.history);
    targets__free(&top.targets);
    buffer__free(&top.description);
    file_close(&top.signals);
    return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
