// Maps a pid to the programs that have had it, in order of time, so that a late record finds the right one after an
// exec or the reuse of a pid. Also keeps the list of processes that need polling.
#pragma once

#include "base/map.h"
#include "recorder/profiled_process.h"

// A profiled process's place in its pid's history.
struct process_entry {
    struct profiled_process *profiled;
    pid_t pid;
    uint64_t since_ns;
    uint64_t adopted_ns; // when it was read from /proc, which makes earlier side-band events redundant; or 0
    uint64_t ended_ns;
    struct process_entry *earlier, *later;
    size_t index;   // in `all`
    bool scheduled; // in `scheduled`
};

// A table that is zeroed but for its session is empty.
struct process_table {
    struct session *session;
    struct map latest; // by pid
    ARRAY(struct process_entry *) all, scheduled;
};

void process_table__free(struct process_table *table);

// Takes over the target, and marks the pid's last holder as exited.
struct process_entry *process_table__insert(struct process_table *table, struct target *target,
                                            const struct process_config *config, uint64_t since_ns);
// Stops recording the process. The entry is freed by a later poll, once its last records have been handled.
void process_table__stop(struct process_table *table, struct process_entry *entry, uint64_t time_ns);
// The same, because its program is gone, by exit or exec.
void process_table__mark_exited(struct process_table *table, struct process_entry *entry, uint64_t time_ns);

// Each may give NULL.
static inline struct process_entry *process_table__latest(const struct process_table *table, uint32_t pid)
{
    return map__get(&table->latest, pid);
}
struct process_entry *process_table__find_running(const struct process_table *table, pid_t pid);
struct process_entry *process_table__find_at(const struct process_table *table, uint32_t pid, uint64_t time_ns);

// A scheduled process is polled at every step, until it answers POLL_IDLE.
void process_table__schedule(struct process_table *table, struct process_entry *entry);
enum poll_urgency process_table__poll(struct process_table *table, enum retry retry, uint64_t now_ns);
bool process_table__is_busy(const struct process_table *table);
