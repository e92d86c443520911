#include "daemon/metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "host/procfs.h"
#include "version.h"

struct family {
    struct buffer *out;
    const char *name, *label;
};

static struct family begin(struct buffer *out, const char *name, const char *label, const char *help)
{
    const char *type = text_ends_with(name, "_total") ? "counter" : "gauge";
    buffer__printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    return (struct family){ out, name, label };
}

static void put_labelled(const struct family *family, const char *text, uint64_t value)
{
    char clean[512];
    text_clean(text, strlen(text), clean, sizeof(clean));
    buffer__printf(family->out, "%s{%s=\"", family->name, family->label);
    for (const char *at = clean; *at; at++)
        buffer__printf(family->out, "%s%c", strchr("\\\"\n", *at) ? "\\" : "", *at == '\n' ? 'n' : *at);
    buffer__printf(family->out, "\"} %" PRIu64 "\n", value);
}

static void put_number(struct buffer *out, const char *name, uint64_t value, const char *help)
{
    begin(out, name, NULL, help);
    buffer__printf(out, "%s %" PRIu64 "\n", name, value);
}

static void put_seconds(struct buffer *out, const char *name, uint64_t ns, const char *help)
{
    begin(out, name, NULL, help);
    buffer__printf(out, "%s %.3f\n", name, (double)ns / SECOND);
}

void metrics_put_process(struct buffer *out)
{
    struct family build = begin(out, "weft_build_info", "version", "Always 1.");
    put_labelled(&build, WEFT_VERSION, 1);
    put_seconds(out, "process_cpu_seconds_total", clock_read_ns(CLOCK_PROCESS_CPUTIME_ID), "CPU time of the daemon.");
    SCOPED_FD process = procfs_open(getpid());
    put_number(out, "process_resident_memory_bytes", procfs_resident(process), "Resident memory of the daemon.");
}

void metrics_put_recorder(struct buffer *out, const struct recorder_stats *stats)
{
    struct family samples = begin(out, "weft_samples_total", "event", "Samples recorded.");
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        if (event_kinds[kind].name && event_kind_is_additive(kind))
            put_labelled(&samples, event_kinds[kind].name, event_kind_total(kind, stats->events));
    }

    struct family losses = begin(out, "weft_losses_total", "reason", "What could not be recorded.");
    for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++)
        buffer__printf(out, "%s{%s=\"%s\",unit=\"%s\"} %" PRIu64 "\n", losses.name, losses.label,
                       loss_infos[reason].code, loss_infos[reason].unit, stats->losses[reason]);

    struct family attaches = begin(out, "weft_attaches_total", "result", "Attempts to reach the agent in a JVM.");
    put_labelled(&attaches, "connected", stats->agents_connected);
    put_labelled(&attaches, "failed", stats->agents_failed);

    put_number(out, "weft_stacks_total", stats->stacks, "Stacks unwound.");
    put_number(out, "weft_whole_stacks_total", stats->whole_stacks, "Stacks unwound all the way to their root.");
    put_number(out, "weft_processes", stats->processes_now, "Processes being recorded.");
    put_number(out, "weft_processes_seen_total", stats->processes, "Processes recorded so far.");
    put_number(out, "weft_recorded_bytes_total", stats->bytes, "Bytes of JFR produced.");
    put_seconds(out, "weft_bpf_seconds_total", stats->bpf_ns,
                "Time in BPF programs, while kernel.bpf_stats_enabled is 1.");
}

void metrics_put_repository(struct buffer *out, const struct repository_state *state)
{
    put_number(out, "weft_repository_bytes", state->bytes, "Size of the repository's chunks.");
    put_number(out, "weft_repository_chunks", state->chunks, "Chunks in the repository.");
    put_seconds(out, "weft_repository_oldest_timestamp_seconds", state->oldest_ns, "How far back a dump can reach.");
    struct family evictions = begin(out, "weft_repository_evictions_total", "reason", "Chunks removed.");
    put_labelled(&evictions, "size", state->evictions[EVICTED_BY_SIZE]);
    put_labelled(&evictions, "age", state->evictions[EVICTED_BY_AGE]);
    put_labelled(&evictions, "disk_full", state->evictions[EVICTED_BY_FULL_DISK]);
    put_number(out, "weft_repository_incident_bytes", state->pinned_bytes, "Size of the chunks that incidents keep.");
    struct family incidents = begin(out, "weft_incidents_total", "cause", "JVMs that have ended abnormally.");
    put_labelled(&incidents, "oom_kill", state->deaths[DEATH_BY_OOM_KILL]);
    put_labelled(&incidents, "crash", state->deaths[DEATH_BY_CRASH]);
    put_labelled(&incidents, "sigkill", state->deaths[DEATH_BY_KILL]);
    put_labelled(&incidents, "exit_status", state->deaths[DEATH_BY_STATUS]);
}

void metrics_put_exporter(struct buffer *out, const struct export_totals *totals)
{
    char name[96];
    snprintf(name, sizeof(name), "weft_%s_uploads_total", totals->name);
    struct family uploads = begin(out, name, "result", "Requests to the server.");
    put_labelled(&uploads, "sent", totals->sent);
    put_labelled(&uploads, "retried", totals->retried);
    put_labelled(&uploads, "rejected", totals->rejected);
    snprintf(name, sizeof(name), "weft_%s_dropped_chunks_total", totals->name);
    put_number(out, name, totals->dropped, "Chunks that were evicted unsent, or unreadable.");
    snprintf(name, sizeof(name), "weft_%s_progress_timestamp_seconds", totals->name);
    put_seconds(out, name, totals->done_ns, "The start of the last chunk dealt with.");
}

void metrics_put_pods(struct buffer *out, struct pods *pods)
{
    put_number(out, "weft_api_server_up", pods__api_state(pods) == API_UP, "1 while the node's pods can be listed.");
    put_number(out, "weft_pods", pods__count(pods), "Pods of this node that the API server has named.");
}
