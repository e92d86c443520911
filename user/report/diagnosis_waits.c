// The findings about threads that are blocked: deadlocks, locks, the disk, pools, and pinned carriers.
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "report/diagnosis_rules.h"
#include "report/holder_phrases.h"
#include "report/phrases.h"
#include "report/ranking.h"
#include "report/short_stacks.h"
#include "report/wait_shape.h"

#define MAX_PER_RULE 3
#define SATURATED 0.9 // the busy share from which a pool has no thread to spare
#define MAX_DEPTH_OF_REQUEST_READ 4
#define MIN_PINNED_THREADS 0.2

// Time of one sort is a finding if it takes `min_percent` of a pool's busy time, and the pools for which that holds
// lose `min_threads` to it on average.
struct wait_rule {
    enum finding_kind kind;
    double min_percent, min_threads;
    const char *verb;
};

static const struct wait_rule rules[] = {
    { FINDING_LOCK, 20, 0.2, "waiting for a lock" },   { FINDING_FLUSH, 10, 0.2, "flushing files" },
    { FINDING_DISK, 10, 0.2, "waiting for the disk" }, { FINDING_STARVED, 20, 0.2, "waiting for a pooled resource" },
    { FINDING_BLOCKED, 50, 1.5, "waiting" },
};

// A pool for which a rule holds.
struct suspect {
    const struct thread_pool *pool;
    const struct pool_site *site; // with the most time
    uint64_t ns;                  // at all the sites that the rule covers
    uint64_t site_ns;
};

static struct quantity format_threads(const struct examined *examined, uint64_t ns)
{
    struct quantity quantity;
    double threads = examined__threads(examined, ns);
    snprintf(quantity.text, sizeof(quantity.text), "%.*f",
             threads < 0.95   ? 2
             : threads < 9.95 ? 1
                              : 0,
             MIN(threads, 1e9));
    return quantity;
}

void diagnose_deadlocks(struct examined *examined)
{
    cycle_array cycles = deadlocks__cycles(&examined->report->deadlocks);
    array__each (cycle, &cycles) {
        const struct event *wait = cycle->first;
        if (cycle->has_timeout || process__key(wait->process) != process__key(examined->process))
            continue;
        struct quantity figure;
        snprintf(figure.text, sizeof(figure.text), "%u thread%s", (unsigned)cycle->threads,
                 cycle->threads == 1 ? "" : "s");
        buffer__printf(&examined->sentence, "%s in a cycle for at least %s: %s waits for a lock that %s holds",
                       figure.text, format_time(cycle->end_ns - MIN(cycle->start_ns, cycle->end_ns)).text,
                       thread_name(wait->thread), thread_name(wait->lock.holder));
        bool has_stack = wait->stack && wait->stack->depth;
        examined__add(examined,
                      (struct finding){ FINDING_DEADLOCK, score_of(TIER_FATAL, (double)cycle->threads), figure.text,
                                        .frame = has_stack ? stack_own_frame(wait->stack, wait->process) : NULL,
                                        .view.kind = event_kind_name(EVENT_MONITOR) });
    }
    array__free(&cycles);
}

static bool is_deadlocked(const struct examined *examined, const struct frame *site)
{
    array__each (wait, &examined->report->deadlocks.waits) {
        if (wait->stack && wait->stack->depth && !wait->lock.timeout_ns &&
            process__key(wait->process) == process__key(examined->process) &&
            call_site_place(wait->stack) == frame_place(site))
            return true;
    }
    return false;
}

static bool is_read(const struct frame *frame)
{
    return text_starts_with(frame->method->name->text, "read") ||
           strcmp(frame->method->type->name->text, "java/util/Scanner") == 0;
}

// Wall-clock samples do not name the socket. A server reads a request at the top of its task, apart from the methods
// that only pass the read on, whereas a driver reads an answer far below.
static bool reads_at_top_of_task(const struct stack *stack)
{
    size_t depth = 0;
    for (size_t i = 0; i < stack->depth; i++)
        depth += frame_counts_for_depth(stack->frames[i]) && !is_read(stack->frames[i]);
    return depth <= MAX_DEPTH_OF_REQUEST_READ;
}

// Whether the pool reads from sockets that a server accepted, which share their local address and port.
static bool reads_from_clients(const struct thread_pool *pool, const struct pool_site *site, struct wait_shape shape)
{
    const char *reason = site->reason ? site->reason->method->name->text : "", *peer = strstr(reason, " -> ");
    if (!shape.site || !is_read(site->stack->frames[shape.site - 1]))
        return false;
    if (!peer)
        return pool->blocked_kind == EVENT_WALL && shape.call == BLOCKS_ON_SOCKET && reads_at_top_of_task(site->stack);
    array__each (thread, &pool->members) {
        array__each (time, &(*thread)->times) {
            if (time->reason && time->reason != site->reason &&
                strncmp(time->reason->method->name->text, reason, peer + 1 - reason) == 0)
                return true;
        }
    }
    return false;
}

// Most services wait for others, so that is a finding only if it takes up a whole pool.
static bool blocks_tasks(const struct thread_pool *pool, const struct pool_site *site)
{
    struct wait_shape shape = wait_shape(site->stack);
    if (!pool->has_waits || pool->threads < 2 || thread_pool__busy_share(pool) < SATURATED || pool->carried_cpu_ns)
        return false;
    // A server with a thread for each connection waits for the next request in a task, and is none the worse for it.
    return shape.depth > MAX_LOOP_DEPTH || (shape.in_executor && shape.depth && !reads_from_clients(pool, site, shape));
}

static bool is_covered(const struct examined *examined, const struct wait_rule *rule, const struct thread_pool *pool,
                       const struct pool_site *site)
{
    if (stack_flush_frame(site->stack))
        return rule->kind == FINDING_FLUSH;
    if (site->activity == ACTIVITY_DISK)
        return rule->kind == FINDING_DISK;
    if (site->activity != ACTIVITY_LOCK && site->activity != ACTIVITY_WAIT && site->activity != ACTIVITY_NETWORK)
        return false;
    if (idleness__is_for_resource(&examined->report->idleness, site->stack))
        return rule->kind == FINDING_STARVED;
    if (site->activity == ACTIVITY_LOCK)
        return rule->kind == FINDING_LOCK && !is_deadlocked(examined, site->site) &&
               wait_shape(site->stack).call != BLOCKS_ON_SEMAPHORE;
    return rule->kind == FINDING_BLOCKED && blocks_tasks(pool, site);
}

// The largest group of waits for a lock at the call site, or NULL.
static const struct wait_group *lock_group(const struct examined *examined, const struct frame *site)
{
    array__each (series, &examined->report->series) {
        if ((*series)->kind != EVENT_MONITOR || series__is_of_conditions(*series) || !(*series)->waits)
            continue;
        array__each (group, &(*series)->waits->groups) {
            if (frame_place((*group)->site) == frame_place(site) &&
                process__key((*group)->slowest.process) == process__key(examined->process))
                return *group;
        }
    }
    return NULL;
}

// Returns whether the waits for the lock are in the series of locks, which has only those that were long enough.
static bool describe_lock(struct examined *examined, const struct suspect *suspect)
{
    const struct wait_group *group = lock_group(examined, suspect->site->site);
    if (!group)
        return false;
    buffer__printf(&examined->detail, "%s", group->reason->method->name->text);
    phrase_holder_briefly(&examined->detail, examined->report, group);
    return true;
}

// The recording does not say who has the resource, but the pool's other work is the place to look.
static void describe_other_work(struct examined *examined, const struct suspect *suspect)
{
    array__each (other, &suspect->pool->sites) {
        double share = percent(other->ns, suspect->pool->busy_ns);
        if (share < 5 || other->activity > ACTIVITY_WAIT ||
            frame_place(other->site) == frame_place(suspect->site->site))
            continue;
        buffer__printf(&examined->detail, "meanwhile these threads spend %s %s in ", format_percent(share).text,
                       other->activity == ACTIVITY_CPU ? "running" : "waiting");
        phrase_short_frame(&examined->detail, stack_own_frame(other->stack, examined->process));
        return;
    }
}

static void describe_flushes(struct examined *examined, const struct thread_pool *pool, const struct pool_site *site)
{
    struct thread_pool flushing = { 0 };
    array__each (other, &pool->sites) {
        uint64_t ns = stack_flush_frame(other->stack) ? other->ns : 0;
        flushing.ns[other->activity] += ns;
        flushing.busy_ns += ns;
    }
    buffer__printf(&examined->detail, "that time is ");
    thread_pool__phrase_activities(&flushing, &examined->detail);
    const char *call = site->reason ? strstr(site->reason->method->name->text, " in ") : NULL;
    if (call)
        buffer__printf(&examined->detail, "; one of the calls is %.*s", (int)strlen(call + 4) - 1, call + 4);
}

static void report_suspect(struct examined *examined, const struct wait_rule *rule, const struct suspect *suspect)
{
    const struct thread_pool *pool = suspect->pool;
    const struct pool_site *site = suspect->site;
    struct quantity figure =
        pool->has_waits ? format_percent(percent(suspect->ns, pool->busy_ns)) : format_time(suspect->ns);
    struct buffer *sentence = &examined->sentence;
    bool is_plural = pool->threads != 1;
    if (is_plural)
        buffer__printf(sentence, "%s %s threads ", rule->kind == FINDING_BLOCKED ? "all" : "the",
                       pool->is_virtual ? "virtual" : format_count(pool->threads).text);
    buffer__printf(sentence, "%s%s spend%s %s%s %s", pool->name, rule->kind == FINDING_BLOCKED ? " are busy, and" : "",
                   is_plural ? "" : "s", figure.text,
                   !pool->has_waits ? ""
                   : is_plural      ? " of their busy time"
                                    : " of its busy time",
                   rule->verb);
    if (is_plural)
        buffer__printf(sentence, " (%s at a time)", format_threads(examined, suspect->ns).text);
    buffer__printf(sentence, ", ");
    if (percent(suspect->site_ns, suspect->ns) < 95)
        buffer__printf(sentence, "%s of that ", format_percent(percent(suspect->site_ns, suspect->ns)).text);
    buffer__printf(sentence, "in ");
    phrase_short_frame(sentence, site->site);

    const char *kind = event_kind_name(pool->blocked_kind);
    // One write is often flushed from several call sites.
    const char *search = rule->kind == FINDING_FLUSH ? stack_flush_frame(site->stack)->method->name->text
                                                     : search_for(examined->report, site->site);
    if (rule->kind == FINDING_STARVED)
        describe_other_work(examined, suspect);
    else if (rule->kind == FINDING_FLUSH)
        describe_flushes(examined, pool, site);
    else if (rule->kind == FINDING_LOCK && describe_lock(examined, suspect))
        kind = event_kind_name(EVENT_MONITOR);
    else if (rule->kind != FINDING_LOCK && site->reason)
        buffer__printf(&examined->detail, "for example %s", site->reason->method->name->text);
    examined__add(examined,
                  (struct finding){ rule->kind, score_of(TIER_SLOWS, examined__threads(examined, suspect->ns)),
                                    figure.text, .frame = stack_own_frame(site->stack, examined->process),
                                    .view = { kind, .search = search } });
}

static int by_ns(const void *one, const void *other)
{
    const struct suspect *a = one, *b = other;
    return (a->ns < b->ns) - (a->ns > b->ns);
}

static struct suspect suspect_of(const struct examined *examined, const struct wait_rule *rule,
                                 const struct thread_pool *pool)
{
    struct suspect suspect = { .pool = pool };
    struct map place_ns = { 0 }, longest = { 0 }; // a call site has an entry for each activity
    array__each (site, &pool->sites) {
        if (!is_covered(examined, rule, pool, site))
            continue;
        uint64_t place = frame_place(site->site), ns = map__number(&place_ns, place) + site->ns;
        map__put_number(&place_ns, place, ns);
        if (!map__get(&longest, place))
            map__put(&longest, place, site);
        suspect.ns += site->ns;
        if (ns > suspect.site_ns) {
            suspect.site = map__get(&longest, place);
            suspect.site_ns = ns;
        }
    }
    map__free(&place_ns);
    map__free(&longest);
    return suspect;
}

// Threads with names of their own are a pool each, so the pools are added up for the threshold.
static void apply_rule(struct examined *examined, const struct wait_rule *rule)
{
    ARRAY(struct suspect) suspects = { 0 };
    uint64_t all_ns = 0;
    array__each (pool, &examined->pools) {
        struct suspect suspect = suspect_of(examined, rule, *pool);
        if (suspect.site && percent(suspect.ns, (*pool)->busy_ns) >= rule->min_percent) {
            array__push(&suspects, suspect);
            all_ns += suspect.ns;
        }
    }
    if (suspects.count && examined__threads(examined, all_ns) >= rule->min_threads) {
        qsort(suspects.items, suspects.count, sizeof(*suspects.items), by_ns);
        report_suspect(examined, rule, &suspects.items[0]);
        for (size_t i = 1; i < MIN(suspects.count, MAX_PER_RULE); i++) {
            const struct suspect *suspect = &suspects.items[i];
            if (examined__threads(examined, suspect->ns) >= rule->min_threads &&
                frame_place(suspect->site->site) != frame_place(suspects.items[0].site->site))
                report_suspect(examined, rule, suspect);
        }
    }
    array__free(&suspects);
}

static void diagnose_pinning(struct examined *examined)
{
    const struct thread_time *longest = NULL;
    uint64_t ns = 0;
    array__each (pool, &examined->pools) {
        array__each (thread, &(*pool)->members) {
            array__each (time, &(*thread)->times) {
                ns += time->kind == EVENT_PINNED ? time->ns : 0;
                longest = time->kind == EVENT_PINNED && (!longest || time->ns > longest->ns) ? time : longest;
            }
        }
    }
    if (!longest || examined__threads(examined, ns) < MIN_PINNED_THREADS)
        return;
    struct quantity figure = format_time(ns);
    buffer__printf(&examined->sentence, "virtual threads block their carriers for %s (%s carriers on average)",
                   figure.text, format_threads(examined, ns).text);
    if (longest->reason)
        buffer__printf(&examined->detail, "%s", longest->reason->method->name->text);
    examined__add(examined, (struct finding){ FINDING_PINNED, score_of(TIER_SLOWS, examined__threads(examined, ns)),
                                              figure.text, .frame = stack_own_frame(longest->stack, examined->process),
                                              .view.kind = event_kind_name(EVENT_PINNED) });
}

void diagnose_waits(struct examined *examined)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        apply_rule(examined, &rules[i]);
    diagnose_pinning(examined);
}
