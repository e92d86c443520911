#include "agent_client/diagnostics.h"

#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/units.h"

#define SETTING_AGENT "agent"
#define SETTING_ROOTS "root search"
#define GAP_AGENT "agent"
#define GAP_VIRTUAL_PARKS "virtual threads' parks"
#define GAP_MOMENT "agent moment"
#define AFFECTS_ALLOCATIONS "alloc, live"
#define NOTABLE_SAMPLES 16 // fewer are within the sampling error of any site that ranks high
#define JVMTI_NOT_AVAILABLE 98

static uint32_t pid_of(const struct process_sink *emitter)
{
    return process_sink__process(emitter)->info.pid;
}

void diagnose_no_agent(struct process_sink *emitter, const char *affects, const char *finding, const char *remedy)
{
    char *text = mem_format("no agent: %s%s%s", finding, *remedy ? "; " : "", remedy);
    process_sink__open_gap(emitter, GAP_AGENT, affects, "%s", text);
    process_sink__set(emitter, SETTING_AGENT, text);
    free(text);
}

// The features that a session is missing. Each part of both texts begins with its separator.
struct lacks {
    struct buffer text, affects;
};

static void lack(struct lacks *lacks, const char *affects, const char *text)
{
    buffer__printf(&lacks->text, "; %s", text);
    if (!strstr(buffer__text(&lacks->affects), affects))
        buffer__printf(&lacks->affects, ", %s", affects);
}

static void lack_unimplemented(struct lacks *lacks, const struct session_start *start)
{
    static const struct {
        uint32_t features;
        const char *affects, *name;
    } features[] = {
        { WIRE_ALLOCATIONS, AFFECTS_ALLOCATIONS, "allocations" },
        { WIRE_LIVE, AFFECTS_ALLOCATIONS, "live objects" },
        { WIRE_LIVE_GC, "live", "final collection" },
        { WIRE_MONITORS, "lock", "monitor waits" },
        { WIRE_PARKS, "lock", "parks" },
        { WIRE_JAVA_STACKS, AFFECTS_BPF_EVENTS, "Java stacks from the agent" },
    };
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        if (!(start->asked & ~start->implemented & features[i].features))
            continue;
        char *text = mem_format("no %s: the JVM's agent is too old for that; restart the JVM with this weft's agent",
                                features[i].name);
        lack(lacks, features[i].affects, text);
        free(text);
    }
}

void diagnose_started(struct process_sink *emitter, const struct session_start *start)
{
    uint32_t granted = start->granted, sampler_error = start->sampler_error;
    uint32_t missing = start->asked & start->implemented & ~granted;
    struct lacks lacks = { 0 };
    lack_unimplemented(&lacks, start);
    if (missing & WIRE_LIVE && !(start->asked & WIRE_ALLOCATIONS) && sampler_error == 0)
        lack(&lacks, "live", "no live objects: tracking them takes JDK 11 or later");
    else if (missing & (WIRE_ALLOCATIONS | WIRE_LIVE))
        lack(&lacks, AFFECTS_ALLOCATIONS,
             sampler_error == 0 ? "no allocations or live objects: the agent samples them on JDK 11 or later; on "
                                  "HotSpot 8, allocations need CPU sampling beside them, and Linux 5.15"
             : sampler_error == JVMTI_NOT_AVAILABLE
                 ? "no allocations or live objects: another agent holds the JVM's one allocation sampler; stop the "
                   "other profiler and record again"
                 : "no allocations or live objects: the JVM would not start its allocation sampler");
    else if (granted & WIRE_SAMPLED && !(granted & WIRE_WEIGHTS))
        lack(&lacks, AFFECTS_ALLOCATIONS,
             "no check on allocated bytes: weft cannot read this JVM's count for each thread, so threads that allocate "
             "seldom can be charged several times their bytes");
    if (missing & WIRE_MONITORS)
        lack(&lacks, "lock", "no monitor waits: the JVM would not report them");
    if (missing & WIRE_PARKS)
        lack(&lacks, "lock", "no parks: the JVM would not let Unsafe.park be rebound");
    if (missing & WIRE_JAVA_STACKS)
        lack(&lacks, AFFECTS_BPF_EVENTS,
             "no Java stacks from the agent: the JVM's StackTraceElement is of an unknown kind");

    if (lacks.text.size > 0)
        process_sink__open_gap(emitter, GAP_AGENT, buffer__text(&lacks.affects) + 2, "%s",
                               buffer__text(&lacks.text) + 2);
    else
        process_sink__close_gap(emitter, GAP_AGENT);
    if (start->attach_refusal)
        log_info("pid %u: using the agent of another build of weft, since %s", pid_of(emitter), start->attach_refusal);
    char *setting =
        mem_format("running%s%s", start->attach_refusal ? ", of another build of weft" : "", buffer__text(&lacks.text));
    process_sink__set(emitter, SETTING_AGENT, setting);
    log_debug("pid %u: the agent is running", pid_of(emitter));
    free(setting);
    buffer__free(&lacks.text);
    buffer__free(&lacks.affects);
}

void diagnose_unknown_library(struct process_sink *emitter)
{
    process_sink__open_gap(emitter, "the agent and OpenTelemetry", "alloc, lock",
                           "its OpenTelemetry library has other fields than weft's agent knows, so the agent's events "
                           "have no span ids; a newer weft may know that version");
}

void diagnose_virtual_threads(struct process_sink *emitter)
{
    process_sink__open_gap(
        emitter, GAP_VIRTUAL_PARKS, "lock",
        "it has virtual threads, whose waits for java.util.concurrent's locks, queues and futures are not "
        "recorded; `jcmd PID Thread.dump_to_file FILE` shows where they wait");
}

void diagnose_shared_park_hook(struct process_sink *emitter)
{
    log_warning("pid %u: async-profiler is loaded too; from JDK 26 on, a lock run of it that began before weft's first "
                "--lock gets no more parks, so start that run again",
                pid_of(emitter));
}

// Records a gap that has no duration, so that later chunks do not repeat it.
static void note_moment(struct process_sink *emitter, const char *affects, const char *text)
{
    process_sink__open_gap(emitter, GAP_MOMENT, affects, "%s", text);
    process_sink__close_gap(emitter, GAP_MOMENT);
}

void diagnose_late_start(struct process_sink *emitter, const char *affects, uint64_t late_ns)
{
    char *text = mem_format("the agent was attached %s after the JVM had started, and saw nothing before; only a "
                            "`java` that weft starts itself, and that writes no archive, has it from the start",
                            format_time(late_ns).text);
    note_moment(emitter, affects, text);
    free(text);
}

void diagnose_unsampled(struct process_sink *emitter, uint64_t bytes, uint64_t interval)
{
    if (bytes / interval < NOTABLE_SAMPLES)
        return;
    char *text = mem_format("%s of allocations are missing: the JVM cannot sample the buffers that threads had when "
                            "the recording began; record until it has collected garbage a few times",
                            format_size(bytes).text);
    note_moment(emitter, AFFECTS_ALLOCATIONS, text);
    free(text);
}

void diagnose_restarted(struct process_sink *emitter, const char *affects)
{
    note_moment(emitter, affects,
                "weft was held up for so long that the agent ended its session, and now starts afresh");
}

void diagnose_overdue(struct process_sink *emitter)
{
    note_moment(emitter, AFFECTS_ALLOCATIONS, "the agent has not finished its final snapshot in time");
}

static const char *why_no_path(const struct wire_searched *search)
{
    switch (search->end) {
    case WIRE_SEARCH_OUT_OF_TIME:
        return "the search's time was up before it came to these objects; --live-roots=TIME gives it more";
    case WIRE_SEARCH_OUT_OF_MEMORY:
        return "the search had used all the memory that it may before it came to these objects; a heap dump has every "
               "path";
    case WIRE_SEARCH_REFUSED:
        return "the JVM would not walk its heap";
    default:
        return search->sites_left_out ? "only the sites that retain most get a path, and only by strong references"
                                      : "the search found no strong reference; these objects are garbage, or held "
                                        "softly or weakly, or by the JVM itself";
    }
}

void diagnose_searched(struct process_sink *emitter, const struct wire_searched *search)
{
    static const char *const endings[] = {
        [WIRE_SEARCH_COMPLETE] = "",
        [WIRE_SEARCH_OUT_OF_TIME] = " before its time was up; --live-roots=TIME gives it more",
        [WIRE_SEARCH_OUT_OF_MEMORY] = " before it had used all the memory that it may",
        [WIRE_SEARCH_REFUSED] = ", since the JVM would not walk its heap",
    };
    char *text =
        mem_format("paused the JVM for %s and reached %s of %s tracked objects%s", format_time(search->pause_ns).text,
                   format_count(search->reached).text, format_count(search->wanted).text, endings[search->end]);
    log_info("pid %u: the search for roots %s", pid_of(emitter), text);
    process_sink__set(emitter, SETTING_ROOTS, text);
    process_sink__set(emitter, SETTING_NO_PATH, why_no_path(search));
    free(text);
}

void diagnose_survivors(struct process_sink *emitter, struct live_summary summary)
{
    if (summary.tracked > 0 && summary.examined == 0)
        process_sink__open_gap(
            emitter, "survivors", "live",
            "no sampled object has survived a collection, and no collection has examined the %s newest; "
            "record for longer, or with --live-gc and an end before the JVM's",
            format_count(summary.tracked).text);
    else if (summary.examined > 0 && !summary.heap_collected)
        log_info("pid %u: only young collections ran, so objects that died in the old generation count as live; "
                 "--live-gc rules those out",
                 pid_of(emitter));
}

void diagnose_loss(struct process_sink *emitter, enum wire_loss loss, uint64_t count)
{
    static const enum loss_reason reasons[WIRE_LOSS_COUNT] = {
        [WIRE_LOST_ALLOCATIONS] = LOSS_AGENT_ALLOCATIONS, [WIRE_LOST_WAITS] = LOSS_AGENT_LOCKS,
        [WIRE_LOST_PAUSES] = LOSS_AGENT_GC_PAUSES,        [WIRE_LOST_THREADS] = LOSS_AGENT_THREADS,
        [WIRE_LOST_PATHS] = LOSS_AGENT_ROOT_PATHS,        [WIRE_LOST_TO_THE_JVM] = LOSS_AGENT_JVMTI,
        [WIRE_LOST_STACKS] = LOSS_AGENT_STACKS,
    };
    process_sink__count_loss(emitter, reasons[loss], count);
}
