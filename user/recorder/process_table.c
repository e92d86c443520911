#include "recorder/process_table.h"

#include "base/clock.h"

#define LINGER_NS (250 * MILLISECOND) // for the records of a profiled process that has ended

static void remove_entry(struct process_table *table, struct process_entry *entry)
{
    if (entry->earlier)
        entry->earlier->later = entry->later;
    if (entry->later)
        entry->later->earlier = entry->earlier;
    else if (entry->earlier)
        map__put(&table->latest, entry->pid, entry->earlier);
    else
        map__remove(&table->latest, entry->pid);
    table->all.items[table->all.count - 1]->index = entry->index;
    array__swap_remove(&table->all, entry->index);
    profiled_process__free(entry->profiled);
    free(entry);
}

void process_table__free(struct process_table *table)
{
    array__each (entry, &table->all) {
        profiled_process__free((*entry)->profiled);
        free(*entry);
    }
    array__free(&table->all);
    array__free(&table->scheduled);
    map__free(&table->latest);
}

void process_table__schedule(struct process_table *table, struct process_entry *entry)
{
    if (!entry->scheduled)
        array__push(&table->scheduled, entry);
    entry->scheduled = true;
}

void process_table__stop(struct process_table *table, struct process_entry *entry, uint64_t time_ns)
{
    if (entry->ended_ns)
        return;
    entry->ended_ns = time_ns;
    profiled_process__end(entry->profiled, time_ns);
    table->session->stats.processes_now--;
    process_table__schedule(table, entry);
}

void process_table__mark_exited(struct process_table *table, struct process_entry *entry, uint64_t time_ns)
{
    target__end(profiled_process__target(entry->profiled), time_ns);
    process_table__stop(table, entry, time_ns);
}

struct process_entry *process_table__insert(struct process_table *table, struct target *target,
                                            const struct process_config *config, uint64_t since_ns)
{
    struct process_entry *entry = mem_new(struct process_entry);
    entry->pid = target__view(target)->pid;
    entry->since_ns = since_ns;
    entry->earlier = map__get(&table->latest, entry->pid);
    if (entry->earlier) {
        entry->earlier->later = entry;
        process_table__mark_exited(table, entry->earlier, since_ns ? since_ns : table->session->now_ns());
    }
    entry->profiled = profiled_process__new(table->session, target, config);
    entry->index = table->all.count;
    array__push(&table->all, entry);
    map__put(&table->latest, entry->pid, entry);
    table->session->stats.processes_now++;
    process_table__schedule(table, entry);
    return entry;
}

struct process_entry *process_table__find_running(const struct process_table *table, pid_t pid)
{
    struct process_entry *entry = map__get(&table->latest, pid);
    return entry && !entry->ended_ns ? entry : NULL;
}

struct process_entry *process_table__find_at(const struct process_table *table, uint32_t pid, uint64_t time_ns)
{
    struct process_entry *entry = map__get(&table->latest, pid);
    while (entry && time_ns < entry->since_ns)
        entry = entry->earlier;
    return entry;
}

enum poll_urgency process_table__poll(struct process_table *table, enum retry retry, uint64_t now_ns)
{
    enum poll_urgency max = POLL_IDLE;
    size_t kept = 0;
    array__each (slot, &table->scheduled) {
        struct process_entry *entry = *slot;
        enum poll_urgency urgency = profiled_process__poll(entry->profiled, retry, now_ns);
        max = urgency > max ? urgency : max;
        if (urgency == POLL_IDLE && entry->ended_ns && now_ns > entry->ended_ns + LINGER_NS)
            remove_entry(table, entry);
        else if (urgency != POLL_IDLE || entry->ended_ns)
            table->scheduled.items[kept++] = entry;
        else
            entry->scheduled = false;
    }
    table->scheduled.count = kept;
    return max;
}

bool process_table__is_busy(const struct process_table *table)
{
    array__each (entry, &table->scheduled) {
        if (profiled_process__is_busy((*entry)->profiled))
            return true;
    }
    return false;
}
