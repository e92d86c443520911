#include "recorder/process_manager.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "host/procfs.h"
#include "recorder/process_table.h"

#define RECOVER_EVERY_NS (250 * MILLISECOND)

struct process_manager {
    struct session *session;
    const struct selector *selector; // or NULL
    bool follows;                    // some profiled process's children are recorded
    struct container_cache *containers;

    struct process_table table;
    bool has_added, has_readded, must_recover;
    uint64_t recovered_ns, polled_ns;
    struct map seen_pids;  // the pids in /proc at the last poll
    struct map deselected; // the pids of living processes that ceased to be wanted
};

struct process_manager *process_manager__new(struct session *session)
{
    struct process_manager *manager = mem_new(struct process_manager);
    manager->session = manager->table.session = session;
    manager->containers = container_cache__new();
    return manager;
}

void process_manager__free(struct process_manager *manager)
{
    if (!manager)
        return;
    process_table__free(&manager->table);
    map__free(&manager->seen_pids);
    map__free(&manager->deselected);
    container_cache__free(manager->containers);
    free(manager);
}

static void drop_from_bpf(struct process_manager *manager, pid_t pid)
{
    if (manager->session->capture)
        capture__remove_target(manager->session->capture, pid);
}

void process_manager__note_exit(struct process_manager *manager, pid_t pid)
{
    struct process_entry *entry = process_table__latest(&manager->table, pid);
    if (!entry || target__alive(profiled_process__target(entry->profiled)))
        return;
    process_table__mark_exited(&manager->table, entry, manager->session->now_ns());
    drop_from_bpf(manager, pid);
}

static struct process_entry *insert(struct process_manager *manager, struct target *target,
                                    const struct process_config *config, uint64_t since_ns)
{
    struct process_entry *entry = process_table__insert(&manager->table, target, config, since_ns);
    struct epoll_event exit = { .events = EPOLLIN | EPOLLONESHOT, .data.u64 = entry->pid };
    if (epoll_ctl(manager->session->poller, EPOLL_CTL_ADD, target__pidfd(target), &exit) != 0)
        process_manager__note_exit(manager, entry->pid);
    return entry;
}

static struct process_config default_config(const struct process_manager *manager)
{
    bool everything = manager->selector && manager->selector->wants_all;
    return (struct process_config){
        .agent = manager->session->options.agent,
        .start_ns = manager->session->now_ns(),
        .follow = !everything && (manager->selector || manager->follows),
        .name_in_stacks = manager->session->options.name_processes || manager->follows,
        .needs_entry = !everything,
    };
}

// Also fills in the process's container and what is wanted of its agent.
static bool is_wanted(struct process_manager *manager, const struct target *target, struct process_config *config)
{
    container_cache__find(manager->containers, target, &config->container_info);
    config->agent = manager->session->options.agent;
    config->agent.spares_virtual_threads = manager->selector;
    return !manager->selector ||
           manager->selector->wants(manager->selector->context, target, &config->container_info, &config->agent);
}

// Adds a process that is running already. Frees the target on failure.
static int adopt(struct process_manager *manager, struct target *target, struct process_config *config,
                 uint64_t since_ns)
{
    uint64_t adopted_ns = manager->session->now_ns();
    int err = is_wanted(manager, target, config) ? target__rescan(target) : -ECANCELED;
    // A process whose memory weft may not read is still worth its kernel frames.
    if (err && (err == -ECANCELED || config->asked_for)) {
        target__free(target);
        return err;
    }
    config->name = target__program_name(target);
    manager->has_readded |= map__remove(&manager->deselected, target__view(target)->pid) != NULL;
    insert(manager, target, config, since_ns)->adopted_ns = adopted_ns;
    manager->session->stats.processes++;
    manager->has_added = true;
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

int process_manager__add(struct process_manager *manager, pid_t pid, bool is_command, struct error *error)
{
    if (process_table__latest(&manager->table, pid))
        return 0;
    struct target *target = target__open_lazy(pid, manager->session->files);
    if (!target)
        return describe_failure(pid, errno, error);
    struct process_config config = default_config(manager);
    config.asked_for = true;
    config.follow = is_command;
    config.before_command = is_command && manager->session->capture;
    manager->follows |= is_command;
    int err = adopt(manager, target, &config, 0);
    if (err)
        return describe_failure(pid, -err, error);
    if (!manager->session->capture)
        return 0;
    capture__place_probes(manager->session->capture, target__view(target));
    return capture__wait_for_probes(manager->session->capture, error);
}

void process_manager__select(struct process_manager *manager, const struct selector *selector)
{
    manager->selector = selector;
}

static bool still_runs(const struct map_slot *process, __attribute__((unused)) void *context)
{
    return getpgid((pid_t)process->key) >= 0;
}

static void consider(struct process_manager *manager, pid_t pid)
{
    struct process_entry *entry = process_table__find_running(&manager->table, pid);
    if (entry) {
        struct process_config config = *profiled_process__config(entry->profiled);
        struct target *target = profiled_process__target(entry->profiled);
        bool wanted = is_wanted(manager, target, &config);
        // /proc says nothing reliable about a process that is exiting.
        if (!target__alive(target) || !procfs_resident(target__proc(target)))
            return;
        process_table__schedule(&manager->table, entry);
        if (wanted) {
            profiled_process__reconfigure(entry->profiled, &config.container_info, &config.agent);
        } else {
            process_table__stop(&manager->table, entry, manager->session->now_ns());
            drop_from_bpf(manager, pid);
            map__filter(&manager->deselected, still_runs, NULL);
            map__put_number(&manager->deselected, pid, 1);
        }
        return;
    }

    struct target *target =
        manager->selector || manager->follows ? target__open_lazy(pid, manager->session->files) : NULL;
    struct process_config config = default_config(manager);
    if (target &&
        (manager->selector || process_table__find_running(&manager->table, (pid_t)target__status(target, "PPid"))))
        adopt(manager, target, &config, process_table__latest(&manager->table, pid) ? manager->session->now_ns() : 0);
    else
        target__free(target);
}

static void scan(struct process_manager *manager, bool only_new)
{
    if (!manager->selector && !manager->follows)
        return;
    pid_array pids = { 0 };
    struct map seen = { 0 };
    procfs_list(AT_FDCWD, "/proc", &pids);
    array__each (pid, &pids) {
        if (!only_new || !map__number(&manager->seen_pids, *pid))
            consider(manager, *pid);
        if (only_new)
            map__put_number(&seen, *pid, 1);
    }
    map__free(&manager->seen_pids);
    manager->seen_pids = seen;
    array__free(&pids);
}

void process_manager__scan(struct process_manager *manager)
{
    scan(manager, false);
}

void process_manager__recover(struct process_manager *manager)
{
    manager->must_recover = true;
}

static void read_mappings(struct process_manager *manager, bool of_jvms)
{
    array__each (entry, &manager->table.all) {
        if (!(*entry)->ended_ns && (of_jvms || !profiled_process__is_jvm((*entry)->profiled))) {
            target__rescan(profiled_process__target((*entry)->profiled));
            process_table__schedule(&manager->table, *entry);
        }
    }
}

static void take_fork(struct process_manager *manager, const struct sideband_event *fork, uint64_t time_ns)
{
    const struct process_entry *parent = process_table__latest(&manager->table, fork->parent_pid);
    bool inherits = parent && (profiled_process__config(parent->profiled)->follow || manager->selector) &&
                    (!parent->ended_ns || target__view(profiled_process__target(parent->profiled))->ended_ns);
    if (!inherits) {
        struct process_entry *holder = process_table__latest(&manager->table, fork->pid);
        if (holder)
            process_table__mark_exited(&manager->table, holder, time_ns);
        return;
    }
    struct process_config config = *profiled_process__config(parent->profiled);
    config.start_ns = time_ns;
    config.name_in_stacks = true;
    config.asked_for = false;
    config.is_forked_without_exec = true;
    insert(manager, target__fork(profiled_process__target(parent->profiled), (pid_t)fork->pid), &config, time_ns);
    manager->session->stats.processes++;
}

static void take_exec(struct process_manager *manager, struct process_entry *before, const struct sideband_event *exec,
                      uint64_t time_ns)
{
    struct target *target = target__exec(profiled_process__target(before->profiled));
    struct process_config config = *profiled_process__config(before->profiled);
    config.before_command = config.is_forked_without_exec = false;
    // /proc has the longer name, unless the process has gone on to yet another program.
    config.name = target__program_name(target);
    if (strcmp(exec->text, "java") != 0 && strncmp(config.name.text, exec->text, strlen(exec->text)) != 0)
        config.name.text[0] = '\0';
    if (!config.name.text[0])
        snprintf(config.name.text, sizeof(config.name.text), "%s", exec->text);
    insert(manager, target, &config, time_ns);
    // It may have been cloned straight into another cgroup.
    if (manager->selector && process_table__find_running(&manager->table, before->pid))
        consider(manager, before->pid);
}

// Whether the entry stands for the process at that time. An exit can be noticed, through the pidfd, before the
// side-band events that led up to it are read, and those still apply. A process that was merely deselected takes none.
static bool was_recorded_at(const struct process_entry *entry, uint64_t time_ns)
{
    if (!entry || !entry->ended_ns)
        return entry;
    bool has_exited = target__view(profiled_process__target(entry->profiled))->ended_ns;
    return has_exited && time_ns <= entry->ended_ns;
}

static void take_sideband(struct process_manager *manager, const struct sideband_event *sideband, uint64_t time_ns)
{
    struct process_entry *entry = process_table__latest(&manager->table, sideband->pid);
    if (sideband->kind == SIDEBAND_LOST) {
        struct event loss = loss_event(manager->session->dict, LOSS_SIDEBAND, 1, manager->session->now_ns());
        manager->session->sink.take(manager->session->sink.context, &loss);
        process_manager__recover(manager);
    } else if (entry && time_ns < entry->adopted_ns) {
        return;
    } else if (sideband->kind == SIDEBAND_FORK && sideband->pid != sideband->parent_pid) {
        take_fork(manager, sideband, time_ns);
    } else if (!was_recorded_at(entry, time_ns)) {
        if (sideband->kind == SIDEBAND_EXEC && manager->selector)
            consider(manager, (pid_t)sideband->pid);
    } else if (sideband->kind == SIDEBAND_EXEC) {
        take_exec(manager, entry, sideband, time_ns);
    } else if (sideband->kind == SIDEBAND_MAP) {
        const struct mapping mapping = { sideband->start, sideband->end, sideband->offset, .since_ns = time_ns };
        target__map(profiled_process__target(entry->profiled), mapping, sideband->inode, sideband->text);
        process_table__schedule(&manager->table, entry);
    } else if (sideband->kind == SIDEBAND_FORK) {
        if (profiled_process__config(entry->profiled)->is_forked_without_exec)
            process_table__schedule(&manager->table, entry);
        profiled_process__thread_began(entry->profiled, sideband->tid);
    } else {
        profiled_process__thread_ended(entry->profiled, sideband->tid, time_ns);
    }
}

// BPF has sampled a program that no side-band event announced: the event was lost, or the process was started from
// outside this PID namespace.
static struct process_entry *add_unknown_pid(struct process_manager *manager, const struct record *record)
{
    struct process_config config = default_config(manager);
    const struct process_entry *before = process_table__latest(&manager->table, record->pid);
    if (before && record->time_ns < before->since_ns)
        return NULL;
    if (before && !manager->selector)
        config = *profiled_process__config(before->profiled);
    config.before_command = config.is_forked_without_exec = false;

    struct target *target = target__open_lazy((pid_t)record->pid, manager->session->files);
    if (target && adopt(manager, target, &config, record->time_ns) != 0) {
        drop_from_bpf(manager, (pid_t)record->pid);
        return NULL;
    }
    if (!target) {
        const struct snapshot *snapshot = record__snapshot(record);
        snprintf(config.name.text, sizeof(config.name.text), "%s", snapshot ? snapshot->thread_name : "");
        insert(manager, target__new_placeholder((pid_t)record->pid, manager->session->files), &config, record->time_ns);
    }
    return process_table__latest(&manager->table, record->pid);
}

static const struct thread *waker_of(struct process_manager *manager, const struct record *record)
{
    const struct wait_info *info = &((const struct wait *)record)->info;
    if (record->type != RECORD_WAIT_ENDED || !info->waker_name[0])
        return NULL;
    const struct process_entry *entry = process_table__find_at(&manager->table, info->waker_pid, info->ready_ns);
    if (entry)
        return profiled_process__thread(entry->profiled, info->waker_tid, info->waker_name);

    struct dictionary *dict = manager->session->dict;
    const struct symbol *name = dictionary__text(dict, info->waker_name);
    const struct process *process =
        dictionary__process(dict, &(struct process_info){ .pid = info->waker_pid, .name = name });
    return dictionary__thread(dict, &(struct thread_info){ process, info->waker_tid, .os_name = name });
}

static void take_record(struct process_manager *manager, const struct record *record)
{
    if (record->type == RECORD_CGROUP_CHANGED) {
        consider(manager, (pid_t)record->pid);
        return;
    }
    struct process_entry *entry = process_table__find_at(&manager->table, record->pid, record->time_ns);
    if (record->type != RECORD_EXIT && (!entry || !profiled_process__owns(entry->profiled, record)))
        entry = add_unknown_pid(manager, record);
    if (!entry || !profiled_process__owns(entry->profiled, record))
        return;
    profiled_process__take(entry->profiled, record, waker_of(manager, record));
    process_table__schedule(&manager->table, entry);
}

void process_manager__take(struct process_manager *manager, const struct timed_record *timed)
{
    if (timed->sideband)
        take_sideband(manager, timed->sideband, timed->time_ns);
    else
        take_record(manager, timed->record);
}

// Reads /proc in place of side-band events: after some were lost, and all the time in a recording without BPF.
static void catch_up(struct process_manager *manager, uint64_t now_ns)
{
    if (manager->must_recover && now_ns > manager->recovered_ns + RECOVER_EVERY_NS) {
        manager->must_recover = false;
        manager->recovered_ns = now_ns;
        read_mappings(manager, true);
        scan(manager, false);
    }
    if (!manager->session->capture && now_ns > manager->polled_ns + (manager->selector ? SECOND : 20 * MILLISECOND)) {
        manager->polled_ns = now_ns;
        read_mappings(manager, false);
        scan(manager, true);
    }
}

enum poll_urgency process_manager__poll(struct process_manager *manager, enum retry retry, uint64_t now_ns)
{
    catch_up(manager, now_ns);
    return process_table__poll(&manager->table, retry, now_ns);
}

bool process_manager__is_busy(const struct process_manager *manager)
{
    return process_table__is_busy(&manager->table);
}

void process_manager__tick(struct process_manager *manager)
{
    if (!container_cache__refresh(manager->containers))
        return;
    scan(manager, false);
}

void process_manager__end_all(struct process_manager *manager, uint64_t time_ns)
{
    manager->selector = NULL;
    manager->follows = false;
    array__each (entry, &manager->table.all)
        process_table__stop(&manager->table, *entry, time_ns);
}

struct profiled_process *process_manager__at(const struct process_manager *manager, size_t index)
{
    return index < manager->table.all.count ? manager->table.all.items[index]->profiled : NULL;
}

pid_t process_manager__only_pid(const struct process_manager *manager)
{
    return !manager->selector && manager->table.all.count == 1 ? manager->table.all.items[0]->pid : 0;
}

bool process_manager__take_added(struct process_manager *manager)
{
    bool had = manager->has_added;
    manager->has_added = false;
    return had;
}

bool process_manager__take_readded(struct process_manager *manager)
{
    bool had = manager->has_readded;
    manager->has_readded = false;
    return had;
}
