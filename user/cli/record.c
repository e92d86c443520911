// `weft record`: one recording, from the command line to the closing summary.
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
#include "cli/outlet.h"
#include "cli/record_options.h"
#include "cli/signals.h"
#include "cli/summary.h"
#include "host/procfs.h"
#include "host/program.h"
#include "profile/gaps.h"

#define PROGRESS_EVERY_NS (250 * MILLISECOND)

struct run {
    struct record_options options;
    pid_array pids;
    struct selection *selection;
    struct child *child;
    struct outlet outlet;
    struct recorder *recorder;
    int signals;
    uint64_t steps_since_exit; // of the command
    bool asked_to_stop;
    int owed_signal; // was meant for the command too, and has not reached it
};

static int find_processes(struct run *run, struct error *error)
{
    array__each (word, &run->options.processes) {
        uint64_t number = 0;
        pid_t pid = 0;
        int failure = strspn(*word, "0123456789") == strlen(*word) ? parse_count(*word, 1, INT32_MAX, &number, error)
                                                                   : program_find(*word, &pid, error);
        if (failure)
            return failure;
        pid = number ? (pid_t)number : pid;
        bool repeated = false;
        array__each (earlier, &run->pids)
            repeated |= *earlier == pid;
        if (!repeated)
            array__push(&run->pids, pid);
    }
    return 0;
}

static void read_signals(struct run *run)
{
    for (struct signalfd_siginfo news; read(run->signals, &news, sizeof(news)) == sizeof(news);) {
        if (news.ssi_signo == SIGCHLD)
            continue;
        run->asked_to_stop = true;
        // What the terminal sends, the command has had already.
        if (news.ssi_code != SI_KERNEL)
            run->owed_signal = (int)news.ssi_signo;
    }
}

static int add_targets(struct run *run, struct error *error)
{
    if (run->selection) {
        recorder__select(run->recorder, selection__selector(run->selection));
        return 0;
    }
    int failure = run->child ? recorder__add_command(run->recorder, child__pid(run->child), error) : 0;
    for (size_t i = 0; i < run->pids.count && !failure; i++)
        failure = recorder__add(run->recorder, run->pids.items[i], error);
    return failure;
}

// Everything that can be found wrong is found here, before the output is touched.
static int prepare(struct run *run, struct error *error)
{
    const struct record_options *options = &run->options;
    int failure = find_processes(run, error);
    if (!failure && options->selects)
        failure = selection__new(&options->selection, &run->selection, error);
    if (!failure && options->command)
        failure = child__new(options->command, &options->recorder.agent, strcmp(options->output, "-") == 0, &run->child,
                             error);
    // Before the signals are blocked, since opening a FIFO waits for its reader.
    if (!failure)
        failure = outlet__open(&run->outlet, options->output, JFR_COMMIT_EACH_PIECE, error);
    if (!failure && (run->signals = signals_watch(run->child, error)) < 0)
        failure = run->signals;
    if (!failure)
        failure = recorder__new(&options->recorder, &run->recorder, error);
    if (!failure)
        failure = add_targets(run, error);
    if (!failure)
        failure = recorder__start(run->recorder, outlet__take(&run->outlet), run->signals, error);
    return failure;
}

static void announce(const struct run *run)
{
    struct buffer what = { 0 };
    if (run->selection)
        buffer__printf(&what, "%s", selection__description(run->selection));
    else if (run->child)
        buffer__printf(&what, "%s (pid %d)", run->options.command[0], child__pid(run->child));
    array__each (pid, &run->pids) {
        SCOPED_FD process = procfs_open(*pid);
        buffer__printf(&what, "%s%s (pid %d)", what.size ? ", " : "", program_name_of(process, NULL).text, *pid);
    }
    uint64_t limit_ns = run->options.duration_ns;
    log_info("recording %s%s%s", buffer__text(&what), limit_ns ? " for " : "",
             limit_ns ? format_time(limit_ns).text : "");
    buffer__free(&what);
}

static bool targets_are_gone(struct run *run)
{
    int status;
    bool command_exited = run->child && child__exited(run->child, &status);
    if (run->selection)
        return command_exited;
    uint64_t left = recorder__tally(run->recorder)->processes_now;
    // The recorder may learn of an exit a step later, and a pipeline's last processes may still be on their way out.
    if (command_exited && left && ++run->steps_since_exit == 20)
        log_info("the command has exited, but not all its children; recording them until they do, or Ctrl-C");
    return left == 0;
}

// A suspend looks like a step ahead.
static void mention_clock_step(int64_t *epoch_offset_ns)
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
        int failure = recorder__step(run->recorder, run->signals, error);
        uint64_t elapsed_ns = clock_now_ns() - start_ns;
        mention_clock_step(&epoch_offset_ns);
        read_signals(run);
        if (failure || run->asked_to_stop || (limit_ns && elapsed_ns >= limit_ns) || targets_are_gone(run))
            return failure;
        // A command has the terminal for its own output.
        if (!run->child && elapsed_ns >= progress_due_ns) {
            show_progress(recorder__tally(run->recorder), elapsed_ns, limit_ns);
            progress_due_ns = elapsed_ns + PROGRESS_EVERY_NS;
        }
    }
}

// What shows only at the end.
static void open_last_gaps(struct run *run, int failure)
{
    const struct tally *tally = recorder__tally(run->recorder);
    if (run->selection && !tally->processes) {
        char *text = mem_format("no process was found in %s, so nothing was recorded; check the name, or name the "
                                "processes with -p",
                                selection__description(run->selection));
        recorder__open_gap(run->recorder, "selection", AFFECTS_ALL, text);
        free(text);
    } else if (agent_request__any(&run->options.recorder.agent) && !tally->agents_connected && !tally->agents_failed) {
        recorder__open_gap(
            run->recorder, "agent", AFFECTS_AGENT_EVENTS,
            "the agent ran in no JVM, so there are no allocations, live objects or locks; they need one");
    }
    if (failure)
        recorder__open_gap(run->recorder, "end", AFFECTS_ALL,
                           failure == -ENOMEM ? "the recording ended early, because memory ran short"
                                              : "the recording ended early, because of an error");
}

// A recording that a failure has cut short is still worth having, so the output is finished in any case.
static int record_and_finish(struct run *run)
{
    struct error error, later;
    uint64_t start_ns = clock_now_ns();
    int failure = record(run, start_ns, &error);
    uint64_t elapsed_ns = clock_now_ns() - start_ns;

    signals_begin_finishing(run->asked_to_stop);
    open_last_gaps(run, failure);
    int unfinished = recorder__finish(run->recorder, failure ? &later : &error);
    uint64_t bytes = recorder__tally(run->recorder)->bytes;
    bool is_complete = show_summary(recorder__tally(run->recorder), &run->options.recorder, elapsed_ns);
    recorder__free(run->recorder); // a report needs the memory
    run->recorder = NULL;
    if (!unfinished)
        unfinished = outlet__finish(&run->outlet, failure ? &later : &error);
    signals_end_finishing();

    if (is_complete && !failure && !unfinished)
        log_info("nothing was lost");
    if (!unfinished)
        outlet__announce(&run->outlet, bytes);
    // A command that was over before its first sample has not failed.
    if (!failure && unfinished == -ENODATA && run->child) {
        log_warning("%s", error.text);
        return 0;
    }
    if (failure || unfinished)
        log_error("%s", error.text);
    return failure ? failure : unfinished;
}

// The recording's end is no reason to end the command. A signal that was sent to weft alone is.
static int wait_for_command(struct run *run)
{
    int status;
    if (!run->owed_signal && !child__exited(run->child, &status))
        log_info("waiting for the command to exit");
    while (!child__exited(run->child, &status)) {
        if (run->owed_signal)
            child__signal(run->child, run->owed_signal);
        run->owed_signal = 0;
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
    int failure = run->child ? child__release(run->child, &error) : 0;
    if (failure) {
        log_error("%s", error.text);
        return failure == -ENOENT ? 127 : 126; // as a shell has it
    }

    announce(run);
    failure = record_and_finish(run);
    int status = run->child ? wait_for_command(run) : EXIT_SUCCESS;
    return status == EXIT_SUCCESS && failure ? EXIT_FAILURE : status;
}

int record_main(int argc, char **argv)
{
    struct run run = { .options = record_options__parse(argc, argv), .outlet = OUTLET_CLOSED, .signals = -1 };
    run.options.recorder.has_end = true;
    // The JDK dates the ticks of joined recordings by the first one's header, so every host counts them from 1970.
    run.options.recorder.tick_shift_ns = run.options.recorder.epoch_offset_ns = clock_epoch_offset_ns();
    int status = run_to_end(&run);

    recorder__free(run.recorder);
    outlet__close(&run.outlet);
    child__free(run.child);
    selection__free(run.selection);
    file_close(&run.signals);
    array__free(&run.pids);
    array__free(&run.options.processes);
    return status;
}
