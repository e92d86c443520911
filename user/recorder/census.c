#include "recorder/census.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "host/procfs.h"
#include "recorder/roster.h"

#define RECOVER_EVERY_NS (250 * MILLISECOND)

struct census {
    struct wiring *wiring;
    const struct selector *selector; // or NULL
    bool follows;                    // some subject's children are recorded
    struct placements *placements;

    struct roster roster;
    bool has_news, has_returners, must_recover;
    uint64_t recovered_ns, polled_ns;
    struct map passed_over; // the pids in /proc at the last poll
    struct map let_go;      // the pids of living processes that ceased to be wanted
};

struct census *census__new(struct wiring *wiring)
{
    struct census *census = mem_new(struct census);
    census->wiring = census->roster.wiring = wiring;
    census->placements = placements__new();
    return census;
}

void census__free(struct census *census)
{
    if (!census)
        return;
    roster__free(&census->roster);
    map__free(&census->passed_over);
    map__free(&census->let_go);
    placements__free(census->placements);
    free(census);
}

static void drop_from_bpf(struct census *census, pid_t pid)
{
    if (census->wiring->capture)
        capture__remove_target(census->wiring->capture, pid);
}

void census__note_exit(struct census *census, pid_t pid)
{
    struct member *member = roster__latest(&census->roster, pid);
    if (!member || target__alive(subject__target(member->subject)))
        return;
    roster__bury(&census->roster, member, clock_now_ns());
    drop_from_bpf(census, pid);
}

static struct member *enter(struct census *census, struct target *target, const struct terms *terms, uint64_t since_ns)
{
    struct member *member = roster__enter(&census->roster, target, terms, since_ns);
    struct epoll_event exit = { .events = EPOLLIN | EPOLLONESHOT, .data.u64 = member->pid };
    if (epoll_ctl(census->wiring->poller, EPOLL_CTL_ADD, target__pidfd(target), &exit) != 0)
        census__note_exit(census, member->pid);
    return member;
}

static struct terms usual_terms(const struct census *census)
{
    bool everything = census->selector && census->selector->wants_all;
    return (struct terms){
        .agent = census->wiring->options.agent,
        .start_ns = clock_now_ns(),
        .follow = !everything && (census->selector || census->follows),
        .name_in_stacks = census->wiring->options.name_processes || census->follows,
        .needs_entry = !everything,
    };
}

// Finds the placement too.
static bool is_wanted(struct census *census, const struct target *target, struct terms *terms)
{
    placements__find(census->placements, target, &terms->placement);
    terms->agent = census->wiring->options.agent;
    return !census->selector ||
           census->selector->wants(census->selector->context, target, &terms->placement, &terms->agent);
}

// Takes in a process that is running already. Frees the target if it fails.
static int adopt(struct census *census, struct target *target, struct terms *terms, uint64_t since_ns)
{
    uint64_t adopted_ns = clock_now_ns();
    int failure = is_wanted(census, target, terms) ? target__rescan(target) : -ECANCELED;
    // One whose memory weft may not read is still worth its kernel frames.
    if (failure && (failure == -ECANCELED || terms->asked_for)) {
        target__free(target);
        return failure;
    }
    terms->name = target__program_name(target);
    census->has_returners |= map__remove(&census->let_go, target__view(target)->pid) != NULL;
    enter(census, target, terms, since_ns)->adopted_ns = adopted_ns;
    census->wiring->tally.processes++;
    census->has_news = true;
    return 0;
}

static int describe_failure(pid_t pid, int cause, struct error *error)
{
    if (cause == ENOTDIR)
        return error__set(error, cause, "%d is a thread, not a process; give the Tgid from /proc/%d/status", pid, pid);
    if (cause == EACCES || cause == EPERM)
        return error__set(error, cause,
                          "pid %d: weft may not read its memory; run it with sudo, or with CAP_SYS_PTRACE", pid);
    if (cause == ESRCH)
        return error__set(error, cause, "pid %d: no such process; 'ps -e' or 'jcmd -l' lists those that run", pid);
    return error__set(error, cause, "pid %d: %m", pid);
}

int census__add(struct census *census, pid_t pid, bool is_command, struct error *error)
{
    if (roster__latest(&census->roster, pid))
        return 0;
    struct target *target = target__glance(pid, census->wiring->files);
    if (!target)
        return describe_failure(pid, errno, error);
    struct terms terms = usual_terms(census);
    terms.asked_for = true;
    terms.follow = is_command;
    terms.before_command = is_command && census->wiring->capture;
    census->follows |= is_command;
    int failure = adopt(census, target, &terms, 0);
    if (failure)
        return describe_failure(pid, -failure, error);
    if (!census->wiring->capture)
        return 0;
    capture__place_probes(census->wiring->capture, target__view(target));
    return capture__wait_for_probes(census->wiring->capture, error);
}

void census__select(struct census *census, const struct selector *selector)
{
    census->selector = selector;
}

static bool still_runs(const struct map_slot *process, __attribute__((unused)) void *context)
{
    return getpgid((pid_t)process->key) >= 0;
}

static void consider(struct census *census, pid_t pid)
{
    struct member *member = roster__living(&census->roster, pid);
    if (member) {
        struct terms terms = *subject__terms(member->subject);
        struct target *target = subject__target(member->subject);
        bool wanted = is_wanted(census, target, &terms);
        // Of one that is on its way out, /proc says nothing that can be relied on.
        if (!target__alive(target) || !procfs_resident(target__proc(target)))
            return;
        roster__list(&census->roster, member);
        if (wanted) {
            subject__revise(member->subject, &terms.placement, &terms.agent);
        } else {
            roster__stop(&census->roster, member, clock_now_ns());
            drop_from_bpf(census, pid);
            map__filter(&census->let_go, still_runs, NULL);
            map__put_number(&census->let_go, pid, 1);
        }
        return;
    }

    struct target *target = census->selector || census->follows ? target__glance(pid, census->wiring->files) : NULL;
    struct terms terms = usual_terms(census);
    if (target && (census->selector || roster__living(&census->roster, (pid_t)target__status(target, "PPid"))))
        adopt(census, target, &terms, roster__latest(&census->roster, pid) ? clock_now_ns() : 0);
    else
        target__free(target);
}

static void scan(struct census *census, bool only_new)
{
    if (!census->selector && !census->follows)
        return;
    pid_array pids = { 0 };
    struct map seen = { 0 };
    procfs_list(AT_FDCWD, "/proc", &pids);
    array__each (pid, &pids) {
        if (!only_new || !map__number(&census->passed_over, *pid))
            consider(census, *pid);
        if (only_new)
            map__put_number(&seen, *pid, 1);
    }
    map__free(&census->passed_over);
    census->passed_over = seen;
    array__free(&pids);
}

void census__scan(struct census *census)
{
    scan(census, false);
}

void census__recover(struct census *census)
{
    census->must_recover = true;
}

static void read_mappings(struct census *census, bool of_jvms)
{
    array__each (member, &census->roster.all) {
        if (!(*member)->ended_ns && (of_jvms || !subject__is_jvm((*member)->subject))) {
            target__rescan(subject__target((*member)->subject));
            roster__list(&census->roster, *member);
        }
    }
}

static void take_fork(struct census *census, const struct change *fork, uint64_t time_ns)
{
    const struct member *parent = roster__latest(&census->roster, fork->parent_pid);
    bool inherits = parent && (subject__terms(parent->subject)->follow || census->selector) &&
                    (!parent->ended_ns || target__view(subject__target(parent->subject))->ended_ns);
    if (!inherits) {
        struct member *holder = roster__latest(&census->roster, fork->pid);
        if (holder)
            roster__bury(&census->roster, holder, time_ns);
        return;
    }
    struct terms terms = *subject__terms(parent->subject);
    terms.start_ns = time_ns;
    terms.name_in_stacks = true;
    terms.asked_for = false;
    terms.is_lone_fork = true;
    enter(census, target__fork(subject__target(parent->subject), (pid_t)fork->pid), &terms, time_ns);
    census->wiring->tally.processes++;
}

static void take_exec(struct census *census, struct member *before, const struct change *exec, uint64_t time_ns)
{
    struct target *target = target__exec(subject__target(before->subject));
    struct terms terms = *subject__terms(before->subject);
    terms.before_command = terms.is_lone_fork = false;
    // /proc has the longer name, unless the process has gone on to yet another program.
    terms.name = target__program_name(target);
    if (strcmp(exec->text, "java") != 0 && strncmp(terms.name.text, exec->text, strlen(exec->text)) != 0)
        terms.name.text[0] = '\0';
    if (!terms.name.text[0])
        snprintf(terms.name.text, sizeof(terms.name.text), "%s", exec->text);
    enter(census, target, &terms, time_ns);
    // It may have been cloned straight into another cgroup.
    if (census->selector && roster__living(&census->roster, before->pid))
        consider(census, before->pid);
}

static void take_change(struct census *census, const struct change *change, uint64_t time_ns)
{
    struct member *member = roster__latest(&census->roster, change->pid);
    if (change->kind == CHANGE_LOST) {
        journal__lose(census->wiring->journal, "gaps in the kernel's reports of mappings; they were read again", 1);
        census__recover(census);
    } else if (member && time_ns < member->adopted_ns) {
        return;
    } else if (change->kind == CHANGE_FORK && change->pid != change->parent_pid) {
        take_fork(census, change, time_ns);
    } else if (!member || (member->ended_ns && !target__view(subject__target(member->subject))->ended_ns) ||
               (member->ended_ns && member->ended_ns < time_ns)) {
        if (change->kind == CHANGE_EXEC && census->selector)
            consider(census, (pid_t)change->pid);
    } else if (change->kind == CHANGE_EXEC) {
        take_exec(census, member, change, time_ns);
    } else if (change->kind == CHANGE_MAP) {
        const struct mapping mapping = { change->start, change->end, change->offset, .since_ns = time_ns };
        target__map(subject__target(member->subject), mapping, change->inode, change->text);
        roster__list(&census->roster, member);
    } else if (change->kind == CHANGE_FORK) {
        if (subject__terms(member->subject)->is_lone_fork)
            roster__list(&census->roster, member);
        subject__thread_began(member->subject, change->tid);
    } else {
        subject__thread_ended(member->subject, change->tid, time_ns);
    }
}

// BPF took it for a target, though no report said so: reports were lost, or it came from outside the PID namespace.
static struct member *take_stranger(struct census *census, const struct record *record)
{
    struct terms terms = usual_terms(census);
    const struct member *before = roster__latest(&census->roster, record->pid);
    if (before && record->time_ns < before->since_ns)
        return NULL;
    if (before && !census->selector)
        terms = *subject__terms(before->subject);
    terms.before_command = terms.is_lone_fork = false;

    struct target *target = target__glance((pid_t)record->pid, census->wiring->files);
    if (target && adopt(census, target, &terms, record->time_ns) != 0) {
        drop_from_bpf(census, (pid_t)record->pid);
        return NULL;
    }
    if (!target) {
        const struct snapshot *snapshot = record__snapshot(record);
        snprintf(terms.name.text, sizeof(terms.name.text), "%s", snapshot ? snapshot->thread_name : "");
        enter(census, target__missed((pid_t)record->pid, census->wiring->files), &terms, record->time_ns);
    }
    return roster__latest(&census->roster, record->pid);
}

static const struct thread *waker_of(struct census *census, const struct record *record)
{
    const struct wait_account *account = &((const struct wait *)record)->account;
    if (record->type != RECORD_WAIT_ENDED || !account->waker_name[0])
        return NULL;
    const struct member *member = roster__holder_at(&census->roster, account->waker_pid, account->ready_ns);
    if (member)
        return subject__thread(member->subject, account->waker_tid, account->waker_name);

    struct profile *profile = census->wiring->profile;
    const struct symbol *name = profile__text(profile, account->waker_name);
    const struct process *process =
        profile__process(profile, &(struct process_facts){ .pid = account->waker_pid, .name = name });
    return profile__thread(profile, &(struct thread_facts){ process, account->waker_tid, .os_name = name });
}

static void take_record(struct census *census, const struct record *record)
{
    if (record->type == RECORD_CGROUP_CHANGED) {
        consider(census, (pid_t)record->pid);
        return;
    }
    struct member *member = roster__holder_at(&census->roster, record->pid, record->time_ns);
    if (!member || !subject__owns(member->subject, record))
        member = take_stranger(census, record);
    if (!member || !subject__owns(member->subject, record))
        return;
    subject__take(member->subject, record, waker_of(census, record));
    roster__list(&census->roster, member);
}

void census__take(struct census *census, const struct arrival *arrival)
{
    if (arrival->change)
        take_change(census, arrival->change, arrival->time_ns);
    else
        take_record(census, arrival->record);
}

// Without BPF and perf, new processes and a JVM's library are found by looking.
static void catch_up(struct census *census, uint64_t now_ns)
{
    if (census->must_recover && now_ns > census->recovered_ns + RECOVER_EVERY_NS) {
        census->must_recover = false;
        census->recovered_ns = now_ns;
        read_mappings(census, true);
        scan(census, false);
    }
    if (!census->wiring->capture && now_ns > census->polled_ns + (census->selector ? SECOND : 20 * MILLISECOND)) {
        census->polled_ns = now_ns;
        read_mappings(census, false);
        scan(census, true);
    }
}

enum attention census__work(struct census *census, enum retry retry, uint64_t now_ns)
{
    catch_up(census, now_ns);
    return roster__work(&census->roster, retry, now_ns);
}

bool census__is_busy(const struct census *census)
{
    return roster__is_busy(&census->roster);
}

void census__tend(struct census *census)
{
    if (!placements__refresh(census->placements))
        return;
    scan(census, false);
}

void census__end_all(struct census *census, uint64_t time_ns)
{
    census->selector = NULL;
    census->follows = false;
    array__each (member, &census->roster.all)
        roster__stop(&census->roster, *member, time_ns);
}

struct subject *census__subject(const struct census *census, size_t index)
{
    return index < census->roster.all.count ? census->roster.all.items[index]->subject : NULL;
}

pid_t census__only_pid(const struct census *census)
{
    return !census->selector && census->roster.all.count == 1 ? census->roster.all.items[0]->pid : 0;
}

bool census__take_news(struct census *census)
{
    bool had = census->has_news;
    census->has_news = false;
    return had;
}

bool census__take_returners(struct census *census)
{
    bool had = census->has_returners;
    census->has_returners = false;
    return had;
}
