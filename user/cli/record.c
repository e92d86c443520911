// `weft record`: one recording, from the command line to the closing summary.
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "cli/child.h"
#include "cli/commands.h"
#include "cli/context_fields.h"
#include "cli/output_spec.h"
#include "cli/record_options.h"
#include "cli/signals.h"
#include "cli/summary.h"
#include "model/gaps.h"
#include "recorder/kernel_fit.h"

#define PROGRESS_EVERY_NS (250 * MILLISECOND)

struct run {
    struct record_options options;
    struct child *child;
    struct output_spec spec;
    struct recorder *recorder;
    int signals;
    uint64_t steps_since_exit; // recorder steps since the command exited
    bool asked_to_stop;
    int signal_to_forward; // a signal to forward to the command, or 0
};

static void read_signals(struct run *run)
{
    for (struct signalfd_siginfo info; read(run->signals, &info, sizeof(info)) == sizeof(info);) {
        if (info.ssi_signo == SIGCHLD)
            continue;
        run->asked_to_stop = true;
        // A signal from the terminal has already reached the command.
        if (info.ssi_code != SI_KERNEL)
            run->signal_to_forward = (int)info.ssi_signo;
    }
}

// Discards whatever is there to read.
static bool input_has_ended(void)
{
    char ignored[PIPE_BUF];
    if (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0) <= 0)
        return false;
    ssize_t size = read(STDIN_FILENO, ignored, sizeof(ignored));
    return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

// For %p in the output's name; 0 unless there is one.
static pid_t only_pid(const struct run *run)
{
    const struct targets *targets = &run->options.targets;
    if (run->child)
        return targets->selects ? 0 : child__pid(run->child);
    return targets->pids.count == 1 ? targets->pids.items[0] : 0;
}

// Does everything that can fail up front, before the output's old content is touched.
static int prepare(struct run *run, struct error *error)
{
    const struct record_options *options = &run->options;
    int err = targets__find(&run->options.targets, error);
    if (!err && options->command)
        err = child__new(options->command, &options->recorder.agent, strcmp(options->output, "-") == 0, &run->child,
                         error);
    // The output is opened before signals are blocked, so that Ctrl-C works while a FIFO waits for its reader.
    if (!err)
        err = output_spec__open(&run->spec, options->output, only_pid(run), JFR_COMMIT_EACH_FLUSH, error);
    if (!err && (run->signals = signals_watch(run->child, error)) < 0)
        err = run->signals;
    if (!err)
        err = recorder__new(&options->recorder, &run->recorder, error);
    if (!err)
        err = run->child && !options->targets.selects
                  ? recorder__add_command(run->recorder, child__pid(run->child), error)
                  : targets__add(&options->targets, run->recorder, error);
    if (!err)
        err = recorder__start(run->recorder, output_spec__take(&run->spec), run->signals, error);
    return err;
}

static void announce(const struct run *run)
{
    struct buffer what = { 0 };
    targets__describe(&run->options.targets, &what);
    if (!what.size)
        buffer__printf(&what, "%s (pid %d)", run->options.command[0], child__pid(run->child));
    uint64_t limit_ns = run->options.duration_ns;
    log_info("recording %s%s%s", buffer__text(&what), limit_ns ? " for " : "",
             limit_ns ? format_time(limit_ns).text : "");
    buffer__free(&what);
    if (run->spec.kept_path)
        log_info("until the report is written, the recording is in %s", run->spec.kept_path);
}

static bool targets_are_gone(struct run *run)
{
    int status;
    bool command_exited = run->child && child__exited(run->child, &status);
    if (run->options.targets.selection)
        return command_exited;
    uint64_t left = recorder__stats(run->recorder)->processes_now;
    // The message waits a few steps: the recorder may learn of an exit late, and the last processes of a pipeline may
    // still be exiting.
    if (command_exited && left && ++run->steps_since_exit == 20)
        log_info("the command has exited, but not all its children; recording them until they do, or Ctrl-C");
    return left == 0;
}

// Warns when the wall clock jumps. A suspend of the host looks like a jump forward.
static void warn_of_clock_step(int64_t *epoch_offset_ns)
{
    int64_t step_ns = clock_epoch_offset_ns() - *epoch_offset_ns;
    *epoch_offset_ns += step_ns;
    if (llabs(step_ns) > (int64_t)SECOND)
        log_warning("the host's clock has jumped %s by %s; the recording's times run on without that jump",
                    step_ns > 0 ? "ahead" : "back", format_time(llabs(step_ns)).text);
}

static int record(struct run *run, uint64_t start_ns, struct error *error)
{
    uint64_t limit_ns = run->options.duration_ns, progress_due_ns = 0;
    int64_t epoch_offset_ns = clock_epoch_offset_ns();
    for (;;) {
        int err = recorder__step(run->recorder, run->signals, error);
        uint64_t elapsed_ns = clock_now_ns() - start_ns;
        warn_of_clock_step(&epoch_offset_ns);
        read_signals(run);
        run->asked_to_stop |= run->options.until_eof && input_has_ended();
        if (err || run->asked_to_stop || (limit_ns && elapsed_ns >= limit_ns) || targets_are_gone(run))
            return err;
        // No progress line when weft runs a command, whose own output goes to the terminal.
        if (!run->child && elapsed_ns >= progress_due_ns) {
            show_progress(recorder__stats(run->recorder), elapsed_ns, limit_ns);
            progress_due_ns = elapsed_ns + PROGRESS_EVERY_NS;
        }
    }
}

// Notes the gaps in the recording that can be known only at its end.
static void open_last_gaps(struct run *run, int err)
{
    const struct recorder_stats *stats = recorder__stats(run->recorder);
    if (run->options.targets.selection && !stats->processes) {
        char *text = mem_format("no process was found in %s, so nothing was recorded; check the name, or name the "
                                "processes with -p",
                                selection__description(run->options.targets.selection));
        recorder__open_gap(run->recorder, "selection", AFFECTS_ALL, text);
        free(text);
    } else if (agent_request__any(&run->options.recorder.agent) && !stats->agents_connected && !stats->agents_failed &&
               !stats->tlabs_probed) {
        if (run->options.recorder.agent.leaves_locks)
            recorder__open_gap(run->recorder, "agent", AFFECTS_HEAP_EVENTS,
                               "the agent ran in no JVM, so there are no allocations or live objects; they need one");
        else
            recorder__open_gap(
                run->recorder, "agent", AFFECTS_AGENT_EVENTS,
                "the agent ran in no JVM, so there are no allocations, live objects or locks; they need one");
    }
    if (run->options.recorder.agent.malloc_hooks && stats->processes && !stats->hooks_connected && !stats->hooks_failed)
        recorder__open_gap(run->recorder, "native memory", "nativemem, nativeleak",
                           "no JVM was found, so there are no native allocations; --nativemem hooks only JVMs");
    if (err)
        recorder__open_gap(run->recorder, "end", AFFECTS_ALL,
                           err == -ENOMEM ? "the recording ended early, because memory ran short"
                                          : "the recording ended early, because of an error");
}

// A recording that an error ended early is still worth having, so the output is finished in any case.
static int record_and_finish(struct run *run)
{
    struct error error, later;
    uint64_t start_ns = clock_now_ns();
    int err = record(run, start_ns, &error);
    uint64_t elapsed_ns = clock_now_ns() - start_ns;

    signals_begin_finishing(run->asked_to_stop);
    open_last_gaps(run, err);
    int unfinished = recorder__finish(run->recorder, err ? &later : &error);
    uint64_t bytes = recorder__stats(run->recorder)->bytes;
    bool has_context_records = recorder__stats(run->recorder)->has_context_records;
    bool is_complete = show_summary(recorder__stats(run->recorder), &run->options.recorder, elapsed_ns);
    recorder__free(run->recorder); // rendering a report needs the memory
    run->recorder = NULL;
    if (!unfinished && has_context_records && run->spec.scratch < 0)
        put_context_in_events(run->spec.path, &bytes);
    if (unfinished)
        output_spec__abandon(&run->spec);
    else
        unfinished = output_spec__finish(&run->spec, err ? &later : &error);
    signals_end_finishing();

    if (is_complete && !err && !unfinished)
        log_info("nothing was lost");
    if (!unfinished)
        output_spec__announce(&run->spec, bytes);
    // A command that exited before its first sample is not an error.
    if (!err && unfinished == -ENODATA && run->child) {
        log_warning("%s", error.text);
        return 0;
    }
    if (err || unfinished)
        log_error("%s", error.text);
    return err ? err : unfinished;
}

// The command keeps running when the recording ends. Only a signal that was sent to weft alone is forwarded to it.
static int wait_for_command(struct run *run)
{
    int status;
    if (!run->signal_to_forward && !child__exited(run->child, &status))
        log_info("waiting for the command to exit");
    while (!child__exited(run->child, &status)) {
        if (run->signal_to_forward)
            child__signal(run->child, run->signal_to_forward);
        run->signal_to_forward = 0;
        poll(&(struct pollfd){ .fd = run->signals, .events = POLLIN }, 1, -1);
        read_signals(run);
    }
    return status;
}

static int run_to_end(struct run *run)
{
    struct error error;
    if (prepare(run, &error) != 0) {
        log_error("%s", error.text);
        return EXIT_FAILURE;
    }
    int err = run->child ? child__release(run->child, &error) : 0;
    if (err) {
        log_error("%s", error.text);
        return err == -ENOENT ? 127 : 126; // the shell's exit codes
    }

    announce(run);
    err = record_and_finish(run);
    int status = run->child ? wait_for_command(run) : EXIT_SUCCESS;
    return status == EXIT_SUCCESS && err ? EXIT_FAILURE : status;
}

int record_main(int argc, char **argv)
{
    struct run run = { .options = record_options__parse(argc, argv), .spec = OUTPUT_SPEC_CLOSED, .signals = -1 };
    run.options.recorder.has_end = true;
    fit_to_kernel(&run.options.recorder, false);
    // The JDK converts the ticks of joined recordings to dates by the first one's header, so every recording counts its
    // ticks from 1970.
    run.options.recorder.tick_shift_ns = run.options.recorder.epoch_offset_ns = clock_epoch_offset_ns();
    int status = run_to_end(&run);

    recorder__free(run.recorder);
    output_spec__close(&run.spec);
    child__free(run.child);
    file_close(&run.signals);
    targets__free(&run.options.targets);
    return status;
}
