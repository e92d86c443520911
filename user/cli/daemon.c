// `weft daemon`: records the host into a repository until a signal comes, and runs the services around that: metrics,
// exporters and the watch on Kubernetes pods.
#include <poll.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/daemon_options.h"
#include "cli/signals.h"
#include "daemon/metrics.h"
#include "daemon/status_server.h"
#include "export/otlp_exporter.h"
#include "recorder/kernel_fit.h"

#define REPORT_EVERY_NS (500 * MILLISECOND)
// The repository gets a flush every second, which has passed through the whole recorder, so it serves as a heartbeat.
#define STUCK_AFTER_NS (30 * SECOND)
#define MAX_CLOCK_LAG_NS (2 * SECOND)

struct daemon {
    struct daemon_options options;
    int signals;
    struct selection *selection;
    struct selector selector;
    struct repository *repository;
    ARRAY(struct exporter *) exporters;
    // Each of these is NULL unless it was asked for.
    struct status_server *server;
    struct pods *pods;
    struct pod_watch *watch;
};

static bool wants(void *context, const struct target *target, struct container_info *container_info,
                  struct agent_request *agent)
{
    const struct daemon *daemon = context;
    const struct selector *selector = selection__selector(daemon->selection);
    return (!daemon->pods || pods__want(daemon->pods, container_info, agent)) &&
           selector->wants(selector->context, target, container_info, agent);
}

// What fails here is a mistake in the options.
static int apply_options(struct daemon *daemon, struct error *error)
{
    const struct daemon_options *options = &daemon->options;
    struct label_selector *labels = NULL;
    int err = selection__new(&options->selection, &daemon->selection, error);
    if (err == 0 && options->listen)
        err = status_server_check(options->listen, error);
    struct exporter *exporter;
    if (err == 0 && options->push.server.url && (err = pyroscope_exporter__new(&options->push, &exporter, error)) == 0)
        array__push(&daemon->exporters, exporter);
    if (err == 0 && (err = otlp_exporter__new(&options->otlp, options->watch.node, &exporter, error)) == 0 && exporter)
        array__push(&daemon->exporters, exporter);
    if (err == 0 && options->label_selector)
        err = label_selector__new(options->label_selector, &labels, error);
    if (err < 0)
        return err;

    bool wants_all = !labels && selection__selector(daemon->selection)->wants_all;
    daemon->selector = (struct selector){ .wants = wants, .context = daemon, .wants_all = wants_all };
    if (!options->watch.node)
        return 0;
    daemon->pods = pods__new(labels);
    return pod_watch__start(&options->watch, daemon->pods, &daemon->watch, error);
}

static int start_services(struct daemon *daemon, struct error *error)
{
    const struct daemon_options *options = &daemon->options;
    int err = repository__open(options->repository, options->limits, &daemon->repository, error);
    if (err == 0 && options->listen && (err = status_server__start(options->listen, &daemon->server, error)) == 0)
        log_info("serving http://%s/metrics and /healthz", status_server__address(daemon->server));
    for (size_t i = 0; err == 0 && i < daemon->exporters.count; i++)
        err = exporter__start(daemon->exporters.items[i], daemon->repository, error);
    return err;
}

static void publish_metrics(struct daemon *daemon, struct recorder *recorder)
{
    struct buffer metrics = { 0 };
    struct repository_state state = repository__state(daemon->repository);
    metrics_put_process(&metrics);
    metrics_put_recorder(&metrics, recorder__stats(recorder));
    metrics_put_repository(&metrics, &state);
    array__each (exporter, &daemon->exporters) {
        struct export_totals totals = exporter__totals(*exporter);
        metrics_put_exporter(&metrics, &totals);
    }
    if (daemon->pods)
        metrics_put_pods(&metrics, daemon->pods);
    status_server__publish(daemon->server, &metrics, state.last_flush_ns + STUCK_AFTER_NS);
}

// Returns 0 after a signal.
static int keep_recording(struct daemon *daemon, struct recorder *recorder, struct error *error)
{
    struct pollfd signals = { .fd = daemon->signals, .events = POLLIN };
    int64_t warned_lag_ns = 0;
    for (uint64_t report_ns = 0; poll(&signals, 1, 0) <= 0;) {
        int err = recorder__step(recorder, daemon->signals, error);
        if (err < 0)
            return err;
        if (clock_now_ns() < report_ns)
            continue;
        report_ns = clock_now_ns() + REPORT_EVERY_NS;
        if (daemon->pods && pods__take_change(daemon->pods))
            recorder__reconsider(recorder);
        if (daemon->server)
            publish_metrics(daemon, recorder);

        // After a suspend or a step by NTP, `weft dump --last` would look for the present in the wrong place.
        int64_t lag_ns = clock_epoch_offset_ns() - daemon->options.recorder.epoch_offset_ns;
        if (lag_ns > (int64_t)MAX_CLOCK_LAG_NS) {
            log_info("the host's clock has jumped ahead by %s; following it", format_time(lag_ns).text);
            recorder__step_clock(recorder, lag_ns);
            daemon->options.recorder.epoch_offset_ns += lag_ns;
            warned_lag_ns = lag_ns = 0;
        }
        if (warned_lag_ns - lag_ns > (int64_t)MAX_CLOCK_LAG_NS) {
            log_warning(
                "the host's clock has been set back, and the repository's is %s ahead of it; to follow the host's "
                "again, empty the repository and restart the daemon",
                format_time(-lag_ns).text);
            warned_lag_ns = lag_ns;
        }
    }
    return 0;
}

static void take_death(void *context, const struct death *death)
{
    struct daemon *daemon = context;
    struct death dated = *death;
    int64_t offset_ns = daemon->options.recorder.epoch_offset_ns;
    dated.start_ns += offset_ns;
    dated.time_ns += offset_ns;
    dated.last_event_ns += offset_ns;
    repository__add_death(daemon->repository, &dated);
}

static int record(struct daemon *daemon, struct error *error)
{
    struct recorder_options *options = &daemon->options.recorder;
    struct continuation continuation =
        repository__continuation(daemon->repository, clock_now_ns(), clock_epoch_offset_ns());
    options->first_id = continuation.first_id;
    options->epoch_offset_ns = continuation.epoch_offset_ns;
    options->tick_shift_ns = continuation.tick_shift_ns;
    options->sampling.exits = true;
    options->death_listener = (struct death_listener){ take_death, daemon };

    struct recorder *recorder;
    int err = recorder__new(options, &recorder, error);
    if (err < 0)
        return err;
    recorder__select(recorder, &daemon->selector);
    err = recorder__start(recorder, repository__chunk_sink(daemon->repository), -1, error);
    if (err == 0) {
        log_info("recording %s into %s, which keeps up to %s and %s",
                 daemon->options.label_selector ? "the selected pods" : selection__description(daemon->selection),
                 daemon->options.repository, format_size(daemon->options.limits.bytes).text,
                 format_time(daemon->options.limits.age_ns).text);
        err = keep_recording(daemon, recorder, error);
        int finished = recorder__finish(recorder, err < 0 ? &(struct error){ 0 } : error);
        err = err >= 0 && finished < 0 ? finished : err;
    }
    recorder__free(recorder);
    return err;
}

static int run(struct daemon *daemon, struct error *error)
{
    int err = start_services(daemon, error);
    return err < 0 ? err : record(daemon, error);
}

int daemon_main(int argc, char **argv)
{
    struct error error;
    struct daemon daemon = { 0 };
    daemon_options__parse(&daemon.options, argc, argv);
    fit_to_kernel(&daemon.options.recorder, daemon.options.watch.node);
    daemon.signals = signals_watch(false, &error);

    // systemd starts the daemon again unless it exits with EXIT_USAGE, and a missing cgroup or file may yet come.
    int mistake = daemon.signals >= 0 ? apply_options(&daemon, &error) : 0;
    int exit_status = EXIT_SUCCESS;
    if (mistake)
        exit_status = mistake == -ENOENT ? EXIT_FAILURE : EXIT_USAGE;
    else if (daemon.signals < 0 || run(&daemon, &error) < 0)
        exit_status = EXIT_FAILURE;
    if (exit_status != EXIT_SUCCESS)
        log_error("%s", error.text);

    array__each (exporter, &daemon.exporters)
        exporter__free(*exporter);
    array__free(&daemon.exporters);
    pod_watch__free(daemon.watch);
    pods__free(daemon.pods);
    status_server__free(daemon.server);
    repository__free(daemon.repository);
    selection__free(daemon.selection);
    array__free(&daemon.options.push.labels);
    file_close(&daemon.signals);
    return exit_status;
}
