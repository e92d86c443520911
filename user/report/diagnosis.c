#include "report/diagnosis.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "report/diagnosis_rules.h"
#include "report/phrases.h"

#define MIN_RECORDED (900 * MILLISECOND)
#define MAX_LEADING_OF_KIND 2
#define MAX_NAMED_INPUTS 4

const char *finding_title(enum finding_kind kind)
{
    static const char *const titles[FINDING_KIND_COUNT] = {
        [FINDING_DEADLOCK] = "Deadlock",
        [FINDING_LOCK] = "Lock contention",
        [FINDING_STARVED] = "Starved pool",
        [FINDING_BLOCKED] = "Blocked threads",
        [FINDING_FLUSH] = "File flushes",
        [FINDING_DISK] = "Disk",
        [FINDING_STOPS] = "JVM stops",
        [FINDING_THROTTLED] = "CPU limit",
        [FINDING_RUN_QUEUE] = "Run queue",
        [FINDING_PINNED] = "Pinning",
        [FINDING_LEAK] = "Leak",
        [FINDING_MEMORY] = "Memory",
        [FINDING_HOT_CODE] = "Hot code",
        [FINDING_GC] = "Garbage collection",
        [FINDING_JIT] = "JIT compilation",
        [FINDING_CLASS_LOADING] = "Class loading",
    };
    return titles[kind];
}

const char *search_for(struct report *report, const struct frame *frame)
{
    if (!frame || !frame__is_java(frame))
        return NULL;
    struct buffer text = { 0 };
    phrase_short_frame(&text, dictionary__frame(report->dict, frame->method, frame->kind, 0, 0));
    const char *name = dictionary__text(report->dict, buffer__text(&text))->text;
    buffer__free(&text);
    return strpbrk(name, "[]()*+?{}|\\^") ? NULL : name; // other languages' names may be no regular expression
}

struct quantity format_percent(double share)
{
    struct quantity quantity;
    snprintf(quantity.text, sizeof(quantity.text), "%.0f%%", fmin(share, 100));
    return quantity;
}

// Returns the buffer's text as a printable string that the report owns, and empties the buffer.
static const char *keep_text(struct report *report, struct buffer *text)
{
    char printable[MAX_SYMBOL_BYTES];
    text_printable(buffer__text(text), printable, sizeof(printable));
    text->size = 0;
    return printable[0] ? dictionary__text(report->dict, printable)->text : NULL;
}

static void append_word(struct buffer *out, const char *option, const char *word)
{
    buffer__printf(out, " %s%s", option, option[0] ? " " : "");
    buffer__shell_word(out, word);
}

static void append_inputs(struct buffer *out, const struct report_side *side)
{
    bool has_paths = side->paths <= MAX_NAMED_INPUTS && side->paths == side->names.count && side->paths;
    for (size_t i = 0; has_paths && i < side->names.count; i++)
        append_word(out, "", side->names.items[i]);
    buffer__printf(out, "%s", has_paths ? "" : " FILE");
}

static void append_moment(struct buffer *out, const char *option, const struct report *report, uint64_t ns)
{
    if (ns > report->origin_ns)
        buffer__printf(out, " %s %.10gs", option, (double)(ns - report->origin_ns) / SECOND);
}

static const char *command_for(const struct examined *examined, const struct finding_view *view)
{
    struct report *report = examined->report;
    struct buffer out = { 0 };
    buffer__printf(&out, "weft report");
    append_inputs(&out, &report->sides[0]);
    if (view->kind)
        append_word(&out, "-e", view->kind);
    else
        buffer__printf(&out, " --top 10");
    if (view->process && (report->is_filtered || examined->diagnosis->has_several_processes))
        buffer__printf(&out, " -p %u", view->process->info.pid);
    if (report->options->filter.from.is_set)
        append_moment(&out, "--from", report, report->period.from_ns);
    if (report->options->filter.to.is_set)
        append_moment(&out, "--to", report, report->period.to_ns);
    if (view->threads)
        append_word(&out, "--thread", view->threads);
    if (view->search)
        append_word(&out, "-I", view->search);
    const char *command = keep_text(report, &out);
    buffer__free(&out);
    return command;
}

void examined__add(struct examined *examined, struct finding finding)
{
    finding.figure = dictionary__text(examined->report->dict, finding.figure)->text;
    finding.sentence = keep_text(examined->report, &examined->sentence);
    finding.detail = keep_text(examined->report, &examined->detail);
    finding.process = finding.view.process = examined->process;
    finding.command = command_for(examined, &finding.view);
    array__push(&examined->diagnosis->findings, finding);
}

static struct examined *examined_of(struct map *processes, const struct process *process)
{
    struct examined *examined = map__get(processes, process__key(process));
    if (!examined) {
        map__put(processes, process__key(process), examined = mem_new(struct examined));
        examined->process = process;
    }
    return examined;
}

// Returns a struct examined for each process.
static struct map list_processes(const struct report *report, const thread_pool_array *pools)
{
    struct map processes = { 0 };
    array__each (pool, pools) {
        struct examined *examined = examined_of(&processes, pool->process);
        array__push(&examined->pools, pool);
        for (enum activity activity = 0; activity < ACTIVITY_COUNT; activity++)
            examined->ns[activity] += pool->ns[activity];
        examined->ns[ACTIVITY_CPU] -= pool->carried_cpu_ns;
    }
    map__each (slot, &report->stops.by_process)
        examined_of(&processes, ((const struct process_stops *)slot->value)->process);
    array__each (history, &report->memory.histories)
        examined_of(&processes, (*history)->process);
    array__each (heap, &report->leaks.heaps)
        examined_of(&processes, (*heap)->process);
    array__each (heap, &report->native.leaks.heaps)
        examined_of(&processes, (*heap)->process);
    array__each (wait, &report->deadlocks.waits)
        examined_of(&processes, wait->process);
    return processes;
}

static int by_score(const void *one, const void *other)
{
    const struct finding *a = one, *b = other;
    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return strcmp(a->command, b->command) ?: strcmp(a->sentence, b->sentence);
}

// On a host that is short of CPUs, every process has the same finding. That must not crowd out the other kinds.
static void rank_findings(struct diagnosis *diagnosis)
{
    size_t counts[FINDING_KIND_COUNT] = { 0 };
    qsort(diagnosis->findings.items, diagnosis->findings.count, sizeof(struct finding), by_score);
    array__each (finding, &diagnosis->findings)
        finding->score -= counts[finding->kind]++ < MAX_LEADING_OF_KIND ? 0 : TIER_FATAL + 1;
    qsort(diagnosis->findings.items, diagnosis->findings.count, sizeof(struct finding), by_score);
}

static bool was_recorded(const struct report *report, enum event_kind kind)
{
    array__each (name, &report->sides[0].omissions.requested) {
        if (strcmp((*name)->text, event_kinds[kind].name) == 0)
            return true;
    }
    array__each (series, &report->series) {
        if ((*series)->kind == kind)
            return true;
    }
    return false;
}

static const char *phrase_unknown(struct report *report)
{
    const char *missing[4];
    size_t count = 0;
    if (!was_recorded(report, EVENT_CPU) && !was_recorded(report, EVENT_WALL))
        missing[count++] = "CPU time";
    if (!was_recorded(report, EVENT_OFF_CPU) && !was_recorded(report, EVENT_WALL))
        missing[count++] = was_recorded(report, EVENT_MONITOR) ? "waits other than for locks" : "waits";
    if (!was_recorded(report, EVENT_SAFEPOINT))
        missing[count++] = "safepoints";
    if (!was_recorded(report, EVENT_LIVE))
        missing[count++] = "live objects";

    struct buffer out = { 0 };
    for (size_t i = 0; i < count; i++)
        buffer__printf(&out, "%s%s", i ? ", " : "Not recorded, so not judged: ", missing[i]);
    buffer__printf(&out, "%s", count ? " (weft record --all)." : "");
    size_t unsettled = count_unsettled_leaks(report);
    if (unsettled)
        buffer__printf(&out, "%s%zu allocation site%s may leak, or only hold garbage: record with --live-gc.",
                       count ? " " : "", unsettled, unsettled == 1 ? "" : "s");
    const char *text = keep_text(report, &out);
    buffer__free(&out);
    return text;
}

// Shares of a part of a process's work would be taken for shares of all of it.
static const char *why_not_judged(const struct report *report)
{
    if (!filter__keeps_whole_threads(&report->options->filter) || report->options->filter.threads.count)
        return "Findings need whole processes, so there are none under these filters.";
    if (report->sides[0].omissions.is_part)
        return "Findings need whole processes, and this recording has only some of their work.";
    if (!report->sides[0].start_ns)
        return "Findings need times and threads, which collapsed stacks lack.";
    if (report->sides[0].recorded_ns < MIN_RECORDED)
        return "Less than a second is too short for findings.";
    return NULL;
}

struct diagnosis diagnose(struct report *report)
{
    const char *obstacle = why_not_judged(report);
    struct diagnosis diagnosis = { 0 };
    thread_pool_array pools = thread_pools(report);
    struct map processes = list_processes(report, &pools);
    diagnosis.has_several_processes = processes.count > 1;
    map__each (slot, &processes) {
        struct examined *examined = slot->value;
        examined->report = report;
        examined->diagnosis = &diagnosis;
        examined->recorded_ns = report->sides[0].recorded_ns;
        diagnose_deadlocks(examined);
        if (!obstacle) {
            diagnose_waits(examined);
            diagnose_stops(examined);
            diagnose_scheduling(examined);
            diagnose_cpu(examined);
            diagnose_memory(examined);
        }
        array__free(&examined->pools);
        buffer__free(&examined->sentence);
        buffer__free(&examined->detail);
        free(examined);
    }
    map__free(&processes);
    thread_pools__free(&pools);

    if (diagnosis.findings.count)
        rank_findings(&diagnosis);
    else
        diagnosis.summary = obstacle               ? obstacle
                            : report->series.count ? "Nothing stands out."
                                                   : "There is nothing to judge.";
    diagnosis.unknown = obstacle ? NULL : phrase_unknown(report);
    return diagnosis;
}

void diagnosis__free(struct diagnosis *diagnosis)
{
    array__free(&diagnosis->findings);
}
