// The findings about CPU time: where it goes, and what keeps a process from having it.
#include <fnmatch.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "report/diagnosis_rules.h"
#include "report/phrases.h"
#include "report/ranking.h"
#include "report/short_stacks.h"

// A share of the process's CPU time, and the least number of cores or threads that it must stand for.
struct threshold {
    double percent, threads;
};

static const struct threshold throttled = { 10, 0.05 }, run_queue = { 50, 0.5 }, hot_code = { 40, 0.5 },
                              collection = { 25, 0.2 }, compilation = { 30, 0.25 };
static const struct threshold class_loading = { 20, 0.1 }; // of the CPU time outside the collector and the compilers

#define MAX_DELAY 4 // per unit of CPU time. Beyond that it is the wake-ups of a pool that hardly runs.
#define MIN_STOPPED_PERCENT 5
#define LONG_STOP (500 * MILLISECOND)
#define MIN_FRAME_PERCENT 25 // of a finding's time, for a frame to be named

static bool exceeds(const struct examined *examined, struct threshold threshold, uint64_t ns, uint64_t whole_ns)
{
    return ns && (double)ns * 100 >= threshold.percent * (double)whole_ns &&
           examined__threads(examined, ns) >= threshold.threads;
}

// The object with the largest total, if that is MIN_FRAME_PERCENT of `whole_ns`; otherwise its `object` is NULL.
static struct ranked leader_of(const struct map *totals, uint64_t whole_ns)
{
    ranking ranked = rank(totals);
    struct ranked leader = { 0 };
    if (ranked.count && percent(ranked.items[0].total, whole_ns) >= MIN_FRAME_PERCENT)
        leader = ranked.items[0];
    array__free(&ranked);
    return leader;
}

// Adds to the total of the stack's own method.
static void add_own_method(const struct examined *examined, struct map *totals, const struct stack *stack, uint64_t ns)
{
    const struct frame *own = stack_own_frame(stack, examined->process);
    if (frame__is_java(own))
        totals_add(totals, dictionary__frame(examined->report->dict, own->method, FRAME_COMPILED, 0, 0), ns);
}

static const struct frame *leading_own_frame(const struct examined *examined, const struct map *stacks,
                                             uint64_t whole_ns)
{
    struct map methods = { 0 };
    map__each (slot, stacks)
        add_own_method(examined, &methods, (const void *)(uintptr_t)slot->key, slot->number);
    const struct frame *frame = leader_of(&methods, whole_ns).object;
    map__free(&methods);
    return frame;
}

static const struct frame *explain_safepoints(struct examined *examined, const struct process_stops *stops)
{
    const struct safepoint_totals *totals = &stops->safepoints;
    if (totals->reach_ns <= totals->total_ns / 2) {
        struct ranked operation = leader_of(&stops->operations, totals->total_ns);
        if (operation.object)
            buffer__printf(&examined->detail, "%s of that is %s",
                           format_percent(percent(operation.total, totals->total_ns)).text,
                           ((const struct stack *)operation.object)->frames[0]->method->name->text);
        return NULL;
    }
    buffer__printf(&examined->detail, "%s of that is time to safepoint",
                   format_percent(percent(totals->reach_ns, totals->total_ns)).text);
    struct ranked late = leader_of(&totals->late_methods, totals->reach_ns);
    if (!late.object)
        return NULL;
    buffer__printf(&examined->detail, ", %s of it waiting for a thread in ",
                   format_percent(percent(late.total, totals->reach_ns)).text);
    phrase_short_frame(&examined->detail, dictionary__frame(examined->report->dict, late.object, FRAME_COMPILED, 0, 0));
    return leading_own_frame(examined, &stops->late_stacks, totals->reach_ns);
}

void diagnose_stops(struct examined *examined)
{
    const struct process_stops *stops = map__get(&examined->report->stops.by_process, process__key(examined->process));
    if (!stops)
        return;
    // The JDK's recorder leaves out short safepoints, but no GC pause.
    bool by_safepoints = stops->safepoints.total_ns >= stops->pause_ns / 2 && stops->safepoints.total_ns;
    uint64_t ns = by_safepoints ? stops->safepoints.total_ns : stops->pause_ns;
    uint64_t longest_ns = by_safepoints ? stops->safepoints.longest_ns : stops->longest_pause_ns;
    uint64_t count = MAX(by_safepoints ? stops->safepoints.count : stops->pauses, 1);
    double share = percent(ns, examined->recorded_ns);
    if (share < MIN_STOPPED_PERCENT && longest_ns < LONG_STOP)
        return;
    struct quantity figure = share < MIN_STOPPED_PERCENT ? format_time(longest_ns) : format_percent(share);
    buffer__printf(&examined->sentence, "Java threads stand still for %s of the time, in %s %s%s of up to %s",
                   format_percent(share).text, format_count(count).text, by_safepoints ? "safepoint" : "GC pause",
                   count == 1 ? "" : "s", format_time(longest_ns).text);
    const struct frame *frame = by_safepoints ? explain_safepoints(examined, stops) : NULL;
    examined__add(examined,
                  (struct finding){ FINDING_STOPS, score_of(TIER_AFFECTS_ALL, share / 100), figure.text, .frame = frame,
                                    .view.kind = by_safepoints ? event_kind_name(EVENT_SAFEPOINT) : NULL });
}

static void report_delay(struct examined *examined, enum activity activity)
{
    bool is_limit = activity == ACTIVITY_THROTTLED;
    uint64_t ns = examined->ns[activity], cpu_ns = examined->ns[ACTIVITY_CPU];
    struct map stacks = { 0 };
    const struct thread_pool *most = NULL;
    array__each (pool, &examined->pools) {
        most = !most || (*pool)->ns[activity] > most->ns[activity] ? *pool : most;
        array__each (site, &(*pool)->sites)
            totals_add(&stacks, site->stack, site->activity == activity ? site->ns : 0);
    }
    if (!most || !exceeds(examined, is_limit ? throttled : run_queue, ns, cpu_ns)) {
        map__free(&stacks);
        return;
    }
    struct quantity figure = format_percent(percent(ns, ns + cpu_ns));
    buffer__printf(&examined->sentence,
                   "threads %s for %s and run for %s, so they lose %s of the time in which they could run",
                   is_limit           ? "are throttled by their cgroup"
                   : most->is_virtual ? "wait for a carrier or a CPU"
                                      : "wait for a CPU",
                   format_time(ns).text, format_time(cpu_ns).text, figure.text);
    buffer__printf(&examined->detail, "the process gets %.2f cores; %s of the delay is in %s",
                   examined__threads(examined, cpu_ns), format_percent(percent(most->ns[activity], ns)).text,
                   most->name);
    // A busy host delays a process's other waits too, but less surely than a limit does.
    double score = is_limit ? score_of(TIER_AFFECTS_ALL, (double)ns / (double)(cpu_ns + 1))
                            : score_of(TIER_SLOWS, examined__threads(examined, ns) / 4);
    bool has_reasons = most->blocked_kind == EVENT_OFF_CPU;
    examined__add(examined, (struct finding){ is_limit ? FINDING_THROTTLED : FINDING_RUN_QUEUE, score, figure.text,
                                              .frame = is_limit ? leading_own_frame(examined, &stacks, ns) : NULL,
                                              .view = { event_kind_name(most->blocked_kind),
                                                        .search = is_limit && has_reasons ? "[throttled" : NULL } });
    map__free(&stacks);
}

void diagnose_scheduling(struct examined *examined)
{
    report_delay(examined, ACTIVITY_THROTTLED);
    report_delay(examined, ACTIVITY_RUN_QUEUE);
}

enum work { WORK_PROGRAM, WORK_GC, WORK_JIT, WORK_CLASS_LOADING, WORK_COUNT };

struct work_name {
    const char *prefix;
    enum work work;
};

static enum work find_work(const struct work_name *names, const char *name)
{
    while (names->prefix && !text_starts_with(name, names->prefix))
        names++;
    return names->work;
}

// JDK 8 does not name its threads, and a stripped JVM does not name its functions, so both are tried.
static enum work work_of(const struct thread *thread, const struct stack *stack)
{
    static const struct work_name threads[] = {
        { "GC Thread#", WORK_GC },     { "G1 ", WORK_GC },          { "ZWorker", WORK_GC },
        { "ZDriver", WORK_GC },        { "XWorker", WORK_GC },      { "Shenandoah", WORK_GC },
        { "GC task thread", WORK_GC }, { "ParGC Thread", WORK_GC }, { "C1 Compiler", WORK_JIT },
        { "C2 Compiler", WORK_JIT },   { "JVMCI", WORK_JIT },       { 0 },
    };
    static const struct work_name functions[] = {
        { "GCTaskThread::run", WORK_GC },
        { "ConcurrentGCThread::run", WORK_GC },
        { "GangWorker::loop", WORK_GC },
        { "VM_GenCollect", WORK_GC },
        { "VM_Serial", WORK_GC },
        { "VM_ParallelGC", WORK_GC },
        { "VM_ParallelCollect", WORK_GC },
        { "VM_G1", WORK_GC },
        { "CompileBroker::compiler_thread_loop", WORK_JIT },
        { "SystemDictionary::resolve_", WORK_CLASS_LOADING },
        { "InstanceKlass::link_class", WORK_CLASS_LOADING },
        { 0 },
    };
    enum work work = find_work(threads, thread_name(thread));
    for (size_t i = 0; work == WORK_PROGRAM && i < stack->depth; i++) {
        const struct frame *frame = stack->frames[i];
        const char *name = frame->method->name->text;
        if (frame__is_in(frame, LIBRARY_JVM))
            work = find_work(functions, name);
        else if (frame__is_java(frame) && (strcmp(name, "loadClass") == 0 || text_starts_with(name, "defineClass")) &&
                 strstr(frame->method->type->name->text, "ClassLoader"))
            work = WORK_CLASS_LOADING;
    }
    return work;
}

struct cpu_use {
    const char *kind;
    uint64_t ns[WORK_COUNT], all_ns;
    double wanted_ns[WORK_COUNT]; // with its share of the time in which its threads waited for a CPU
    struct map stacks[WORK_COUNT];
    const struct thread_pool *pools[WORK_COUNT]; // that do the most of it
};

static struct cpu_use divide_cpu(const struct examined *examined)
{
    struct cpu_use use = { 0 };
    uint64_t most_ns[WORK_COUNT] = { 0 };
    array__each (pool, &examined->pools) {
        uint64_t pool_ns[WORK_COUNT] = { 0 };
        use.kind = event_kind_name((*pool)->running_kind);
        array__each (thread, &(*pool)->members) {
            array__each (time, &(*thread)->times) {
                if (time->kind != (*pool)->running_kind || time->state != THREAD_RUNNING)
                    continue;
                enum work work = work_of((*thread)->thread, time->stack);
                pool_ns[work] += time->ns;
                totals_add(&use.stacks[work], time->stack, time->ns);
            }
        }
        const uint64_t *ns = (*pool)->ns;
        double delay = percent(ns[ACTIVITY_RUN_QUEUE] + ns[ACTIVITY_THROTTLED], ns[ACTIVITY_CPU]) / 100;
        for (enum work work = 0; work < WORK_COUNT; work++) {
            use.wanted_ns[work] += (double)pool_ns[work] * (1 + fmin(delay, MAX_DELAY));
            use.ns[work] += pool_ns[work];
            use.all_ns += pool_ns[work];
            use.pools[work] = pool_ns[work] > most_ns[work] ? *pool : use.pools[work];
            most_ns[work] = MAX(most_ns[work], pool_ns[work]);
        }
    }
    return use;
}

// A shortage of CPUs must not hide that a JVM is starting, or short of heap.
static bool takes_much(const struct examined *examined, struct threshold threshold, const struct cpu_use *use,
                       enum work work, uint64_t ns, uint64_t whole_ns)
{
    if (ns)
        threshold.threads *= (double)use->ns[work] / use->wanted_ns[work];
    return exceeds(examined, threshold, ns, whole_ns);
}

static void report_share(struct examined *examined, struct finding finding, uint64_t ns, uint64_t whole_ns,
                         const char *whole)
{
    struct quantity figure = format_percent(percent(ns, whole_ns));
    buffer__printf(&examined->sentence, " %s of %s (%.2f cores)", figure.text, whole, examined__threads(examined, ns));
    finding.figure = figure.text;
    finding.score = score_of(TIER_SLOWS, examined__threads(examined, ns));
    examined__add(examined, finding);
}

// A method's time includes that of the JDK, the native code and the kernel that it calls.
static void diagnose_hot_code(struct examined *examined, const struct cpu_use *use)
{
    struct map methods = { 0 }, stacks = { 0 };
    map__each (slot, &use->stacks[WORK_PROGRAM]) {
        const struct stack *stack = (const void *)(uintptr_t)slot->key;
        const struct frame *site = stack->frames[stack_call_site(stack)];
        totals_add(&methods, site->method, frame_is_of_program(site) ? slot->number : 0);
    }
    struct ranked hot = leader_of(&methods, use->all_ns);
    const struct frame *site = NULL;
    map__each (slot, &use->stacks[WORK_PROGRAM]) {
        const struct stack *stack = (const void *)(uintptr_t)slot->key;
        if (stack->frames[stack_call_site(stack)]->method == hot.object) {
            site = stack->frames[stack_call_site(stack)];
            totals_add(&stacks, stack, slot->number);
        }
    }
    if (site && exceeds(examined, hot_code, hot.total, use->all_ns)) {
        site = dictionary__frame(examined->report->dict, site->method, site->kind, 0, 0);
        phrase_short_frame(&examined->sentence, site);
        buffer__printf(&examined->sentence, " takes");
        report_share(examined,
                     (struct finding){ FINDING_HOT_CODE,
                                       .frame = leading_own_frame(examined, &stacks, hot.total) ?: site,
                                       .view = { use->kind, .search = search_for(examined->report, site) } },
                     hot.total, use->all_ns, "the CPU time");
    }
    map__free(&methods);
    map__free(&stacks);
}

// Points to the code that allocates most, if the recording has that.
static void explain_collection(struct examined *examined, struct finding *finding)
{
    array__each (series, &examined->report->series) {
        if ((*series)->name != event_kind_name(EVENT_ALLOCATION))
            continue;
        finding->view = (struct finding_view){ .kind = (*series)->name };
        if (examined->diagnosis->has_several_processes) // its buckets are not divided by process
            return;
        struct map stacks = { 0 };
        array__each (bucket, &(*series)->buckets)
            totals_add(&stacks, bucket->stack, bucket->weight);
        finding->frame = leading_own_frame(examined, &stacks, (*series)->weight);
        buffer__printf(&examined->detail, "the program allocates %s/s%s",
                       format_size((uint64_t)MIN(examined__threads(examined, (*series)->weight) * SECOND, 1e18)).text,
                       finding->frame ? ", most of all in " : "");
        if (finding->frame)
            phrase_short_frame(&examined->detail, finding->frame);
        map__free(&stacks);
    }
}

void diagnose_cpu(struct examined *examined)
{
    struct cpu_use use = divide_cpu(examined);
    diagnose_hot_code(examined, &use);
    if (takes_much(examined, collection, &use, WORK_GC, use.ns[WORK_GC], use.all_ns)) {
        struct finding finding = { FINDING_GC, .view = { use.kind, .threads = use.pools[WORK_GC]->name } };
        explain_collection(examined, &finding);
        buffer__printf(&examined->sentence, "the collector takes");
        report_share(examined, finding, use.ns[WORK_GC], use.all_ns, "the CPU time");
    }
    if (takes_much(examined, compilation, &use, WORK_JIT, use.ns[WORK_JIT], use.all_ns)) {
        buffer__printf(&examined->sentence, "the JVM is warming up or recompiling: its compilers take");
        // C1 and C2 are a pool each.
        const char *pattern = "C* Compiler*", *busiest = use.pools[WORK_JIT]->name;
        const char *threads = fnmatch(pattern, busiest, 0) == 0 ? pattern : busiest;
        report_share(examined, (struct finding){ FINDING_JIT, .view = { use.kind, .threads = threads } },
                     use.ns[WORK_JIT], use.all_ns, "the CPU time");
    }
    uint64_t loading_ns = use.ns[WORK_CLASS_LOADING], program_ns = use.ns[WORK_PROGRAM] + loading_ns;
    if (takes_much(examined, class_loading, &use, WORK_CLASS_LOADING, loading_ns, program_ns)) {
        buffer__printf(&examined->sentence, "finding, parsing and verifying classes takes");
        report_share(
            examined,
            (struct finding){ FINDING_CLASS_LOADING,
                              .frame = leading_own_frame(examined, &use.stacks[WORK_CLASS_LOADING], loading_ns),
                              .view = { use.kind, .search = "ClassLoader" } },
            loading_ns, program_ns, "the CPU time outside GC and JIT");
    }
    for (enum work work = 0; work < WORK_COUNT; work++)
        map__free(&use.stacks[work]);
}
