// The process manager's books: each pid's holders in order of time, and which of them need work. The process manager
// decides who is in.
#pragma once

#include "base/map.h"
#include "recorder/profiled_process.h"

// A profiled process's place in its pid's history.
struct process_entry {
    struct profiled_process *profiled;
    pid_t pid;
    uint64_t since_ns;
    uint64_t adopted_ns; // when it was read from /proc, which shows all changes before that; else 0
    uint64_t ended_ns;
    struct process_entry *earlier, *later;
    size_t index;   // in `all`
    bool scheduled; // in `scheduled`
};

// Zeroed but for its wiring, it is empty.
struct process_table {
    struct session *session;
    struct map latest; // by pid
    ARRAY(struct process_entry *) all, scheduled;
};

void process_table__free(struct process_table *table);

// Takes over the target, and buries the pid's last holder.
struct process_entry *process_table__insert(struct process_table *table, struct target *target,
                                            const struct process_config *config, uint64_t since_ns);
// It is recorded no longer, and is freed once its last records are through.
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

// A member stays listed for as long as it needs attention.
void process_table__schedule(struct process_table *table, struct process_entry *entry);
enum poll_urgency process_table__poll(struct process_table *table, enum retry retry, uint64_t now_ns);
bool process_table__is_busy(const struct process_table *table);
