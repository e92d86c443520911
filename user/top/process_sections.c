// The sections about whole processes and their threads.
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "report/diagnosis.h"
#include "report/phrases.h"
#include "report/ranking.h"
#include "top/sections.h"

struct process_total {
    const struct process *process;
    uint64_t cpu_ns;
    size_t threads;
    bool has_waits;
};
typedef ARRAY(struct process_total) process_array;

const struct series *source__series(const struct screen_source *source, enum event_kind kind)
{
    array__each (series, &source->report->series) {
        if ((*series)->name == event_kind_name(kind))
            return *series;
    }
    return NULL;
}

double source__cpu(const struct screen_source *source)
{
    const struct series *cpu = source__series(source, EVENT_CPU);
    return cpu ? percent(cpu->weight, source->length_ns) : 0;
}

static void add_finding_in_full(struct screen_source *source, const struct finding *finding, row_array *rows)
{
    struct buffer *text = source__scratch(source);
    if (finding->detail)
        buffer__printf(text, "%s\n", finding->detail);
    if (finding->frame) {
        buffer__printf(text, "at ");
        phrase_frame(text, finding->frame);
    }
    rows__add_wrapped(rows, ROW_PLAIN, 3, source->width, buffer__text(text));
}

void add_findings(struct screen_source *source, row_array *rows)
{
    struct diagnosis diagnosis = diagnose(source->report);
    rows__add(rows, ROW_HEADING, diagnosis.findings.count > 1 ? " %zu FINDINGS" : " FINDINGS",
              diagnosis.findings.count);
    if (!diagnosis.findings.count && diagnosis.summary)
        rows__add_wrapped(rows, ROW_PLAIN, 1, source->width, diagnosis.summary);
    array__each (finding, &diagnosis.findings) {
        struct buffer *text = source__scratch(source);
        buffer__printf(text, "%s", finding_title(finding->kind));
        if (source->names_processes && finding->process) {
            buffer__printf(text, " in ");
            phrase_process(text, finding->process);
        }
        buffer__printf(text, ": %s", finding->sentence);
        size_t first = rows->count;
        rows__add_wrapped(rows, ROW_ALERT, 1, source->width, buffer__text(text));
        if (source__is_in_full(source) || !source->width)
            add_finding_in_full(source, finding, rows);
        for (size_t i = first; i < rows->count && !source__is_in_full(source); i++)
            row__lead(&rows->items[i], source__view(source, VIEW_FINDINGS, NULL));
    }
    if (diagnosis.unknown && (!diagnosis.findings.count || source__is_in_full(source)))
        rows__add_wrapped(rows, ROW_FAINT, 1, source->width, diagnosis.unknown);
    diagnosis__free(&diagnosis);
}

static int by_cpu(const void *one, const void *other)
{
    const struct process_total *a = one, *b = other;
    if (a->cpu_ns != b->cpu_ns)
        return a->cpu_ns < b->cpu_ns ? 1 : -1;
    return (a->process->info.pid > b->process->info.pid) - (a->process->info.pid < b->process->info.pid);
}

static process_array process_totals(const struct screen_source *source)
{
    process_array totals = { 0 };
    struct map positions = { 0 };
    array__reserve(&totals, 1);
    array__each (pool, &source->pools) {
        if (!pool->process)
            continue;
        size_t position = map__number(&positions, process__key(pool->process));
        if (!position) {
            array__push(&totals, (struct process_total){ .process = pool->process });
            map__put_number(&positions, process__key(pool->process), position = totals.count);
        }
        struct process_total *total = &totals.items[position - 1];
        total->cpu_ns += pool->ns[ACTIVITY_CPU] - pool->carried_cpu_ns;
        total->threads += pool->threads;
        total->has_waits |= pool->has_waits;
    }
    map__free(&positions);
    qsort(totals.items, totals.count, sizeof(*totals.items), by_cpu);
    return totals;
}

static struct quantity count_or_dash(bool is_known, size_t count)
{
    return is_known ? format_count(count) : (struct quantity){ "-" };
}

void add_processes(struct screen_source *source, row_array *rows)
{
    rows__add(rows, ROW_HEADING, "    CPU threads  resident  PROCESS");
    process_array totals = process_totals(source);
    for (size_t i = 0; i < MIN(totals.count, source->max_rows); i++) {
        const struct process_total *total = &totals.items[i];
        const struct memory_reading *memory = window__memory(source->window, total->process->info.pid);
        struct row *row = rows__add(rows, ROW_PLAIN, " %5.0f%% %7s %9s  ", percent(total->cpu_ns, source->length_ns),
                                    count_or_dash(total->has_waits, total->threads).text,
                                    memory ? format_size(memory->rss).text : "-");
        phrase_process(source__scratch(source), total->process);
        row__name(row, buffer__text(&source->scratch));
        row__lead(row, (struct view){ VIEW_OVERVIEW, .pid = total->process->info.pid });
    }
    array__free(&totals);
}

void add_pools(struct screen_source *source, row_array *rows)
{
    enum { MIN_NAME = 12, MAX_NAME = 36 };
    size_t count = MIN(source->pools.count, source->max_rows);
    int name_width = MIN_NAME, max_width = (int)MIN(MAX_NAME, source->width * 2 / 5 ?: MAX_NAME);
    for (size_t i = 0; i < count; i++)
        name_width = MAX(name_width, MIN(columns_of(source->pools.items[i].name), max_width));
    rows__add(rows, ROW_HEADING, "    CPU threads  busy  %s%-*s  where the busy time goes",
              source->names_processes ? "    pid  " : "", name_width, "POOL");
    for (const struct thread_pool *pool = source->pools.items; pool < source->pools.items + count; pool++) {
        uint32_t pid = pool->process ? pool->process->info.pid : 0;
        char owner[16] = "";
        if (source->names_processes)
            snprintf(owner, sizeof(owner), "%7u  ", pid);
        struct buffer *activities = source__scratch(source);
        thread_pool__phrase_busy_time(pool, activities);
        struct row *row = rows__add(
            rows, ROW_PLAIN, " %5.0f%% %7s %5s  %s%s%*s  %s", percent(pool->ns[ACTIVITY_CPU], source->length_ns),
            pool->is_virtual ? "virtual" : format_count(pool->threads).text, thread_pool__format_busy(pool).text, owner,
            pool->name, MAX(name_width - columns_of(pool->name), 0), "", buffer__text(activities));
        if (!source->view->threads)
            row__lead(row, (struct view){ VIEW_OVERVIEW, pid, .threads = (char *)pool->name });
    }
}

void add_threads(struct screen_source *source, row_array *rows)
{
    rows__add(rows, ROW_HEADING, "    CPU     tid  THREAD");
    const struct series *cpu = source__series(source, EVENT_CPU);
    if (!cpu)
        return;
    ranking threads = rank(&cpu->threads);
    for (size_t i = 0; i < MIN(threads.count, source->max_rows); i++) {
        const struct thread *thread = threads.items[i].object;
        struct thread_number tid = thread_number(thread);
        struct row *row = rows__add(rows, ROW_PLAIN, " %5.0f%% %7s  %s",
                                    source__cpu(source) * percent(threads.items[i].total, cpu->count) / 100, tid.text,
                                    thread_name(thread));
        struct view target = { VIEW_OVERVIEW, source->view->pid, .threads = tid.text };
        if (!thread->info.is_virtual && !view__equals(&target, source->view))
            row__lead(row, target);
    }
    array__free(&threads);
}

// Returns the parts that are not empty, the largest first, and how many there are.
static size_t rank_parts(const struct memory_reading *memory, enum memory_part order[PART_COUNT])
{
    size_t count = 0;
    for (enum memory_part part = 0; part < PART_COUNT; part++) {
        if (!memory->parts[part])
            continue;
        size_t at = count++;
        for (; at && memory->parts[order[at - 1]] < memory->parts[part]; at--)
            order[at] = order[at - 1];
        order[at] = part;
    }
    return count;
}

static void add_memory_of(struct screen_source *source, const struct process *process,
                          const struct memory_reading *memory, row_array *rows)
{
    enum { BRIEF_PARTS = 3 };
    enum memory_part order[PART_COUNT];
    size_t parts = rank_parts(memory, order);
    struct buffer *text = source__scratch(source);
    if (source->names_processes) {
        phrase_process(text, process);
        buffer__printf(text, ": ");
    }
    buffer__printf(text, "%s resident", format_size(memory->rss).text);
    if (memory->cgroup_limit)
        buffer__printf(text, "; cgroup %s of %s", format_size(memory->cgroup_used).text,
                       format_size(memory->cgroup_limit).text);
    for (size_t i = 0; i < MIN(parts, BRIEF_PARTS) && !source__is_in_full(source); i++)
        buffer__printf(text, "%s %s %s", i ? "," : ";", memory_part_names[order[i]],
                       format_size(memory->parts[order[i]]).text);
    struct row *row = rows__add(rows, ROW_PLAIN, " %s", buffer__text(text));
    if (!source__is_in_full(source))
        row__lead(row,
                  (struct view){ VIEW_MEMORY, .pid = source->names_processes ? process->info.pid : source->view->pid });
    for (size_t i = 0; i < parts && source__is_in_full(source); i++)
        rows__add(rows, ROW_PLAIN, "   %9s  %s", format_size(memory->parts[order[i]]).text,
                  memory_part_names[order[i]]);
}

void add_memory(struct screen_source *source, row_array *rows)
{
    rows__add(rows, ROW_HEADING, " MEMORY");
    // An idle process has no pool if waits are not recorded, but it has readings of its memory.
    ranking processes = window__measured_processes(source->window);
    array__each (entry, &processes) {
        const struct process *process = entry->object;
        if (!source->view->pid || source->view->pid == process->info.pid)
            add_memory_of(source, process, window__memory(source->window, process->info.pid), rows);
    }
    array__free(&processes);
}

void add_omissions(struct screen_source *source, row_array *rows)
{
    rows__add(rows, ROW_HEADING, " WHAT IS MISSING");
    struct buffer *text = source__scratch(source);
    omissions__describe(&source->report->sides[0].omissions, text, "", NULL);
    size_t first = rows->count;
    rows__add_wrapped(rows, ROW_FAINT, 1, source__is_in_full(source) ? source->width : 0, buffer__text(text));
    for (size_t i = first; i < rows->count && !source__is_in_full(source); i++)
        row__lead(&rows->items[i], source__view(source, VIEW_OMISSIONS, NULL));
}
