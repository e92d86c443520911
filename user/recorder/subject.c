#include "recorder/subject.h"

#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "host/cgroup.h"
#include "host/procfs.h"
#include "profile/frames.h"

// A thread's last samples, and what the agent has to say of it, come after the report of its exit.
#define THREAD_LINGERS_NS (500 * MILLISECOND)
#define MAPPINGS_LINGER_NS (10 * SECOND) // longer than a record can wait
#define NEW_CODE_LASTS_NS (250 * MILLISECOND)

struct subject {
    struct wiring *wiring;
    struct target *target;
    struct terms terms;
    struct feed *feed;
    uint64_t ended_ns;

    // NULL without BPF.
    struct unwinder *unwinder;
    struct sleepers *sleepers;
    struct batch *batch;
    struct target_entry entry; // as BPF has it
    bool identified;
    uint64_t process_start_ns;
    uint32_t exec_count;
    bool preparing, has_backlog;

    uint64_t mappings_seen;
    bool is_jvm;
    bool is_behind;               // some of its mappings or files did not answer in time
    bool name_is_due;             // its name is to be read again
    struct map exited_threads;    // tid -> when
    struct cgroup_memory *cgroup; // or NULL
    bool has_sought_cgroup;

    struct link *link;
    enum link_state link_state;
    bool link_has_failed;  // ever; it may be trying again
    bool link_is_outdated; // it is to be stopped, and replaced if the agent is still wanted
};

static struct process_facts facts_of(const struct subject *subject)
{
    struct profile *profile = subject->wiring->profile;
    const struct placement *placement = &subject->terms.placement;
    return (struct process_facts){
        .pid = target__view(subject->target)->pid,
        .start_ns = subject->terms.start_ns,
        .name = profile__text(profile, subject->terms.name.text),
        .container_id = profile__text_if_any(profile, placement->container_id),
        .container = profile__text_if_any(profile, placement->container),
        .pod = profile__text_if_any(profile, placement->pod),
        .pod_namespace = profile__text_if_any(profile, placement->pod_namespace),
    };
}

static void describe(struct subject *subject)
{
    struct process_facts facts = facts_of(subject);
    feed__describe(subject->feed, &facts);
}

static void tell_bpf(struct subject *subject)
{
    if (!capture__set_target(subject->wiring->capture, target__view(subject->target)->pid, &subject->entry) &&
        subject->terms.needs_entry)
        feed__lose(subject->feed, LOSS_TEXT_TOO_MANY_TARGETS, 1);
}

struct subject *subject__new(struct wiring *wiring, struct target *target, const struct terms *terms)
{
    struct subject *subject = mem_new(struct subject);
    *subject = (struct subject){ .wiring = wiring, .target = target, .terms = *terms };
    struct process_facts facts = facts_of(subject);
    subject->feed = feed__new(wiring->profile, &facts, terms->name_in_stacks, journal__sink(wiring->journal));
    if (!wiring->capture)
        return subject;

    subject->unwinder = unwinder__new(wiring->unwind, target__view(target), subject->feed);
    subject->sleepers = sleepers__new(&wiring->options.sampling, subject->feed, terms->start_ns);
    subject->batch = batch__new(wiring, subject->feed, subject->unwinder, subject->sleepers);
    subject->entry.flags = terms->follow ? TARGET_FOLLOW : 0;
    if (terms->needs_entry && target__pidfd(target) >= 0)
        tell_bpf(subject);
    return subject;
}

void subject__free(struct subject *subject)
{
    if (!subject)
        return;
    link__free(subject->link);
    batch__free(subject->batch);
    sleepers__free(subject->sleepers);
    unwinder__free(subject->unwinder);
    feed__free(subject->feed);
    cgroup_memory__free(subject->cgroup);
    map__free(&subject->exited_threads);
    target__free(subject->target);
    free(subject);
}

struct target *subject__target(const struct subject *subject)
{
    return subject->target;
}

const struct terms *subject__terms(const struct subject *subject)
{
    return &subject->terms;
}

bool subject__is_jvm(const struct subject *subject)
{
    return subject->is_jvm;
}

static bool same_request(const struct agent_request *a, const struct agent_request *b)
{
    return a->allocations == b->allocations && a->live == b->live && a->locks == b->locks &&
           a->java_stacks == b->java_stacks && a->allocation_interval == b->allocation_interval &&
           a->lock_ns == b->lock_ns && a->live_objects == b->live_objects;
}

void subject__revise(struct subject *subject, const struct placement *placement, const struct agent_request *agent)
{
    subject->terms.placement = *placement;
    describe(subject);
    cgroup_memory__free(subject->cgroup);
    subject->cgroup = NULL;
    subject->has_sought_cgroup = false;
    if (!same_request(agent, &subject->terms.agent))
        subject->link_is_outdated = subject->link != NULL;
    subject->terms.agent = *agent;
}

bool subject__owns(struct subject *subject, const struct record *record)
{
    // The kernel reports an exec a moment before it counts it.
    const struct snapshot *snapshot = record__snapshot(record);
    if (!snapshot || snapshot->flags & SNAPSHOT_IN_EXEC)
        return !subject->identified || subject->process_start_ns == record->process_start_ns;
    if (!subject->identified) {
        subject->identified = true;
        subject->process_start_ns = record->process_start_ns;
        subject->exec_count = record->exec_count;
    }
    return subject->process_start_ns == record->process_start_ns && subject->exec_count == record->exec_count;
}

void subject__take(struct subject *subject, const struct record *record, const struct thread *waker)
{
    subject->terms.is_lone_fork &= record->tid == record->pid; // the report of its thread may have been lost
    if (!subject->terms.before_command)
        batch__add(subject->batch, record, waker);
}

const struct thread *subject__thread(struct subject *subject, uint32_t tid, const char *os_name)
{
    return feed__thread(subject->feed, tid, os_name);
}

static void forget_thread(struct subject *subject, uint32_t tid)
{
    feed__end_thread(subject->feed, tid);
    target__forget_thread(subject->target, (pid_t)tid);
}

void subject__thread_began(struct subject *subject, uint32_t tid)
{
    subject->terms.is_lone_fork = false;
    if (map__remove(&subject->exited_threads, tid))
        forget_thread(subject, tid);
    if (subject->link)
        target__note_thread(subject->target, (pid_t)tid);
}

void subject__thread_ended(struct subject *subject, uint32_t tid, uint64_t time_ns)
{
    map__put_number(&subject->exited_threads, tid, time_ns);
}

static void read_name(struct subject *subject)
{
    const struct stalls *stalls = target__view(subject->target)->memory_stalls;
    struct program_name name = target__program_name(subject->target);
    subject->name_is_due = stalls__is_paused(stalls);
    if (name.text[0] && !subject->name_is_due) {
        subject->terms.name = name;
        describe(subject);
    }
}

static void notice_mappings(struct subject *subject)
{
    const struct target_view *view = target__view(subject->target);
    if (subject->mappings_seen == address_space__changes(view->space))
        return;
    subject->mappings_seen = address_space__changes(view->space);

    if (!subject->is_jvm && address_space__library(view->space, LIBRARY_JVM)) {
        subject->is_jvm = true;
        subject->name_is_due = true; // at the exec its arguments may not have been in place yet
    }
    if (!subject->unwinder || subject->ended_ns)
        return;
    subject->preparing = subject->is_jvm;
    capture__place_probes(subject->wiring->capture, view);
}

// What the walks have shown makes later snapshots smaller, and lets them carry the JVM's state.
static void teach_bpf(struct subject *subject)
{
    const struct jvm_probe *probe = unwinder__probe(subject->unwinder);
    uint64_t tls_gap = batch__tls_gap(subject->batch);
    if (subject->ended_ns || (!probe && !(tls_gap && subject->identified)))
        return;

    struct target_entry entry = { .flags = subject->entry.flags | TARGET_LEARNED, .tls_gap = tls_gap };
    entry.exec_count = subject->identified ? subject->exec_count : EXEC_COUNT_PRESENT;
    entry.probe = probe ? *probe : subject->entry.probe;
    if (memcmp(&entry, &subject->entry, sizeof(entry)) != 0) {
        subject->entry = entry;
        tell_bpf(subject);
    }
}

static void note_warming_up(const struct subject *subject, uint64_t now_ns)
{
    struct warming_jvm *youngest = &subject->wiring->warming_jvm;
    uint64_t until_ns = unwinder__new_code_ns(subject->unwinder) + NEW_CODE_LASTS_NS;
    if (!subject->ended_ns && until_ns > now_ns &&
        (youngest->until_ns <= now_ns || subject->process_start_ns >= youngest->start_ns))
        *youngest = (struct warming_jvm){ subject->process_start_ns, until_ns };
}

static bool wants_link(const struct subject *subject)
{
    return subject->is_jvm && !subject->terms.is_lone_fork && !subject->ended_ns &&
           agent_request__any(&subject->terms.agent);
}

static void poll_link(struct subject *subject, uint64_t now_ns)
{
    struct tally *tally = &subject->wiring->tally;
    if (!subject->link && wants_link(subject)) {
        subject->link = link__new(subject->target, subject->feed, &subject->terms.agent, subject->wiring->attachers);
        subject->link_state = LINK_CONNECTING;
        subject->link_has_failed = false;
    }
    if (!subject->link)
        return;

    bool ending = subject->link_is_outdated || subject->ended_ns;
    if (ending)
        link__stop(subject->link);
    bool had_run = link__has_run(subject->link);
    enum link_state state = link__poll(subject->link, now_ns);
    tally->agents_connected += link__has_run(subject->link) && !had_run;
    tally->agents_failed += state == LINK_FAILED && !subject->link_has_failed;
    subject->link_has_failed |= state == LINK_FAILED;
    subject->link_state = state;

    if (ending && (state == LINK_STOPPED || state == LINK_FAILED)) {
        link__emit_survivors(subject->link, now_ns, true);
        link__free(subject->link);
        subject->link = NULL;
        subject->link_is_outdated = false;
    }
}

enum attention subject__work(struct subject *subject, enum retry retry, uint64_t now_ns)
{
    subject->is_behind = !target__catch_up(subject->target);
    notice_mappings(subject);
    if (subject->name_is_due && !subject->ended_ns)
        read_name(subject);
    if (subject->unwinder) {
        if (subject->preparing)
            subject->preparing = !subject->ended_ns && !unwinder__prepare(subject->unwinder);
        struct link *supplier = subject->terms.agent.java_stacks ? subject->link : NULL;
        subject->has_backlog = batch__walk(subject->batch, supplier, retry, now_ns);
        teach_bpf(subject);
        note_warming_up(subject, now_ns);
        if (subject->ended_ns && !subject->has_backlog)
            sleepers__reset(subject->sleepers, subject->ended_ns);
    }
    poll_link(subject, now_ns);

    if (!subject->ended_ns && ((subject->unwinder && unwinder__in_haste(subject->unwinder)) ||
                               (subject->unwinder && subject->link && link__in_haste(subject->link))))
        return ATTENTION_HASTE;
    bool awaits_answer = !subject->ended_ns && (subject->is_behind || subject->name_is_due);
    return subject__is_busy(subject) || wants_link(subject) || awaits_answer ? ATTENTION_SOON : ATTENTION_NONE;
}

bool subject__is_busy(const struct subject *subject)
{
    return subject->preparing || subject->has_backlog ||
           (subject->link &&
            (subject->link_state == LINK_CONNECTING || subject->ended_ns || subject->link_is_outdated));
}

struct cgroup_memory *subject__cgroup(struct subject *subject)
{
    if (!subject->has_sought_cgroup)
        subject->cgroup = cgroup_memory__open(target__proc(subject->target));
    subject->has_sought_cgroup = true;
    return subject->ended_ns ? NULL : subject->cgroup;
}

static void emit_memory(struct subject *subject, uint64_t now_ns)
{
    struct event event = { .kind = EVENT_MEMORY, .time_ns = now_ns };
    event.memory.rss = procfs_resident(target__proc(subject->target));
    if (!event.memory.rss)
        return;
    cgroup_memory__read(subject__cgroup(subject), &event.memory.cgroup_used, &event.memory.cgroup_limit);
    if (subject->link)
        link__heap(subject->link, &event.memory.heap_used, &event.memory.heap_committed);
    feed__emit(subject->feed, &event);
}

static bool still_lingers(const struct map_slot *exited, void *context)
{
    if (clock_now_ns() < exited->number + THREAD_LINGERS_NS)
        return true;
    forget_thread(context, exited->key);
    return false;
}

void subject__settle(struct subject *subject, uint64_t now_ns, bool end_of_chunk)
{
    if (subject->ended_ns)
        return;
    // Reading this for every process of a host would cost more than sampling it.
    if ((subject->is_jvm || subject->terms.asked_for) && !subject->terms.before_command)
        emit_memory(subject, now_ns);
    if (subject->sleepers)
        sleepers__settle(subject->sleepers, now_ns, end_of_chunk);
    if (subject->link && end_of_chunk)
        link__emit_survivors(subject->link, now_ns, false);

    map__filter(&subject->exited_threads, still_lingers, subject);
    if (now_ns > MAPPINGS_LINGER_NS)
        address_space__forget(target__view(subject->target)->space, now_ns - MAPPINGS_LINGER_NS);
}

void subject__begin_chunk(struct subject *subject, uint64_t now_ns)
{
    feed__repeat_settings(subject->feed, now_ns);
    if (subject->unwinder)
        unwinder__trim(subject->unwinder, subject->wiring->memory_is_short);
}

void subject__forget_sleepers(struct subject *subject, uint64_t now_ns)
{
    if (subject->sleepers && !subject->ended_ns)
        sleepers__reset(subject->sleepers, now_ns);
}

void subject__end(struct subject *subject, uint64_t time_ns)
{
    if (!subject->ended_ns)
        subject->ended_ns = time_ns;
}
