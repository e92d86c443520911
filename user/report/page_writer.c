#include "report/page_writer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "model/process_name.h"
#include "report/phrases.h"
#include "report/thread_pools.h"

static long number_by_key(struct numbering *numbering, uint64_t key, const void *object)
{
    uint64_t number = map__number(&numbering->numbers, key);
    if (!number) {
        array__push(&numbering->objects, object);
        map__put_number(&numbering->numbers, key, number = numbering->objects.count);
    }
    return (long)number - 1;
}

long numbering__of(struct numbering *numbering, const void *object)
{
    return object ? number_by_key(numbering, (uintptr_t)object, object) : -1;
}

void numbering__free(struct numbering *numbering)
{
    map__free(&numbering->numbers);
    array__free(&numbering->objects);
}

static void start_value(struct page *page, const char *key)
{
    if (page->needs_comma)
        fputc_unlocked(',', page->out);
    if (key)
        fprintf(page->out, "\"%s\":", key);
    page->needs_comma = true;
}

void page__open(struct page *page, const char *key, char bracket)
{
    start_value(page, key);
    fputc_unlocked(bracket, page->out);
    page->needs_comma = false;
}

void page__close(struct page *page, char bracket)
{
    fputc_unlocked(bracket, page->out);
    page->needs_comma = true;
}

void page__integer(struct page *page, const char *key, int64_t value)
{
    start_value(page, key);
    fprintf(page->out, "%" PRId64, value);
}

void page__real(struct page *page, const char *key, double value)
{
    if (fabs(value) < 0x1p62 && (value == floor(value) || fabs(value) > 1e9)) {
        page__integer(page, key, (int64_t)value);
        return;
    }
    start_value(page, key);
    fprintf(page->out, "%.15g", isfinite(value) ? value : 0);
}

void page__flag(struct page *page, const char *key, bool is_set)
{
    if (is_set)
        page__integer(page, key, 1);
}

// A < is escaped, so that no name can end the script element or open a comment.
void page__string(struct page *page, const char *key, const char *text)
{
    if (!text && key)
        return;
    start_value(page, key);
    fputc_unlocked('"', page->out);
    for (; text && *text; text++) {
        if ((unsigned char)*text < ' ' || strchr("\"\\<\x7f", *text))
            fprintf(page->out, "\\u%04x", *text);
        else if (text_is_high_control(text))
            fprintf(page->out, "\\u%04x", (unsigned char)*++text);
        else
            fputc_unlocked(*text, page->out);
    }
    fputc_unlocked('"', page->out);
}

void page__scratch(struct page *page, const char *key)
{
    page__string(page, key, buffer__text(&page->scratch));
    page->scratch.size = 0;
}

void page__time(struct page *page, const char *key, uint64_t time_ns)
{
    page__integer(page, key, (int64_t)(time_ns - page->report->origin_ns));
}

// A process gets a new entry when its name or its pod becomes known. The page shows it once, under the latest.
long page__process(struct page *page, const struct process *process)
{
    if (!process)
        return -1;
    long number = number_by_key(&page->processes, process__key(process), process);
    const void **shown = &page->processes.objects.items[number];
    if (((const struct process *)*shown)->entry.id < process->entry.id)
        *shown = process;
    return number;
}

long page__owner(struct page *page, const struct thread *thread, const struct process *process)
{
    return timed_table__key(&page->owners,
                            (struct timed_key){ .thread = thread, .process = thread ? thread->info.process : process });
}

// The columns of a table whose rows have merged are written in coarser units, which nearly halves a large page.
struct column {
    const char *name;
    enum page_column holds; // 0 for the duration
    double unit;
};

static double cell_of(const struct timed_row *row, const struct column *column)
{
    double value = column->holds == COLUMN_COUNT    ? row->count
                   : column->holds == COLUMN_WEIGHT ? row->weight
                   : column->holds == COLUMN_PART   ? round(row->part)
                                                    : (double)(row->end_ns - row->start_ns);
    // Estimated counts and collapsed text have fractions, but need few of them.
    return column->unit == 1 ? round(value * FRACTION_SCALE) / FRACTION_SCALE : round(value / column->unit);
}

static void put_column(struct page *page, const struct timed_table *table, struct column column)
{
    const struct timed_row *rows = table->rows.items;
    size_t equal = 0, as_duration = 0;
    while (equal < table->rows.count && cell_of(&rows[equal], &column) == cell_of(rows, &column))
        equal++;
    while (column.holds && !table->slot_ns && as_duration < table->rows.count &&
           cell_of(&rows[as_duration], &column) == (double)(rows[as_duration].end_ns - rows[as_duration].start_ns))
        as_duration++;
    if (equal == table->rows.count) {
        page__real(page, column.name, equal ? cell_of(rows, &column) * column.unit : 0);
    } else if (as_duration == table->rows.count) {
        page__string(page, column.name, "duration");
    } else {
        page__open(page, column.name, '[');
        page__real(page, NULL, column.unit);
        array__each (row, &table->rows)
            page__real(page, NULL, cell_of(row, &column));
        page__close(page, ']');
    }
}

// Each as its distance from the one before.
static void put_starts(struct page *page, const struct timed_table *table, int64_t unit_ns)
{
    if (!table->rows.count || !table->rows.items[table->rows.count - 1].start_ns)
        return;
    page__open(page, "start", '[');
    page__integer(page, NULL, unit_ns);
    uint64_t before = 0;
    array__each (row, &table->rows) {
        // Collapsed text has no times.
        uint64_t start = row->start_ns ? (int64_t)(row->start_ns - page->report->origin_ns) / unit_ns : 0;
        page__integer(page, NULL, (int64_t)(start - before));
        before = start;
    }
    page__close(page, ']');
}

void page__open_table(struct page *page, const char *key, const char *fields)
{
    page__open(page, key, '{');
    page__string(page, "fields", fields);
    page__open(page, "keys", '[');
}

void page__close_table(struct page *page, struct timed_table *table, unsigned columns)
{
    page__close(page, ']');
    timed_table__sort(table);
    page__integer(page, "slot", (int64_t)table->slot_ns);
    page__open(page, "key", '[');
    array__each (row, &table->rows)
        page__integer(page, NULL, row->key);
    page__close(page, ']');

    double ns_unit = table->slot_ns ? MICROSECOND : 1,
           time_unit = table->slot_ns >= SECOND / 10 ? 100 * ns_unit : ns_unit;
    bool are_waits = table->merging == MERGE_LONGEST;
    put_starts(page, table, (int64_t)time_unit);
    put_column(page, table, (struct column){ "duration", .unit = are_waits ? ns_unit : time_unit });
    if (columns & COLUMN_COUNT)
        put_column(page, table, (struct column){ "count", COLUMN_COUNT, are_waits && table->slot_ns ? 0.1 : 1 });
    if (columns & (COLUMN_WEIGHT | COLUMN_TIME))
        put_column(page, table, (struct column){ "weight", COLUMN_WEIGHT, columns & COLUMN_TIME ? ns_unit : 1 });
    if (columns & COLUMN_PART)
        put_column(page, table, (struct column){ "part", COLUMN_PART, ns_unit });
    page__put_request_columns(page, table);
    page__close(page, '}');
}

static void put_owners(struct page *page)
{
    struct dictionary *dict = page->report->dict;
    thread_pool_array pools = page->report->log ? thread_pools(page->report) : (thread_pool_array){ 0 };
    struct map pool_names = { 0 };
    array__each (pool, &pools) {
        array__each (member, &pool->members)
            map__put(&pool_names, (uintptr_t)(*member)->thread, pool->name);
    }
    page__open(page, "owners", '[');
    array__each (owner, &page->owners.keys) {
        const struct thread *thread = owner->thread;
        page__open(page, NULL, '{');
        page__integer(page, "process", page__process(page, owner->process));
        page__integer(page, "frame", thread ? numbering__of(&page->frames, thread_frame(dict, thread)) : -1);
        if (thread) {
            page__string(page, "name", thread_name(thread));
            page__integer(page, "tid", thread->info.is_virtual ? 0 : thread->info.tid);
            page__string(page, "pool",
                         map__get(&pool_names, (uintptr_t)thread)
                             ?: dictionary__group_name(dict, thread_name(thread))->text);
        }
        page__close(page, '}');
    }
    page__close(page, ']');
    map__free(&pool_names);
    thread_pools__free(&pools);
}

static void put_processes(struct page *page)
{
    page__open(page, "processes", '[');
    array__each (entry, &page->processes.objects) {
        const struct process *process = *entry;
        struct buffer whole = { 0 };
        page__open(page, NULL, '{');
        phrase_process(&page->scratch, process);
        page__scratch(page, "name");
        process_name__whole(&whole, &process->info);
        process_name__stable(&page->scratch, buffer__text(&whole));
        page__scratch(page, "program");
        process_name__pod(&page->scratch, &process->info);
        page__scratch(page, "pod");
        page__integer(page, "pid", process->info.pid);
        page__close(page, '}');
        buffer__free(&whole);
    }
    page__close(page, ']');
}

static size_t shared_depth(const struct stack *a, const struct stack *b)
{
    size_t shared = 0;
    while (shared < MIN(a->depth, b->depth) && a->frames[a->depth - 1 - shared] == b->frames[b->depth - 1 - shared])
        shared++;
    return shared;
}

static int by_outer_frames(const void *one, const void *other)
{
    const struct stack *a = *(const struct stack *const *)one, *b = *(const struct stack *const *)other;
    size_t shared = shared_depth(a, b);
    if (shared == a->depth || shared == b->depth)
        return (a->depth > b->depth) - (a->depth < b->depth);
    return a->frames[a->depth - 1 - shared]->entry.id < b->frames[b->depth - 1 - shared]->entry.id ? -1 : 1;
}

// The stacks are sorted, so that each can be written as its difference from the one before.
static void put_stacks(struct page *page)
{
    const struct stack **stacks = (const struct stack **)page->stacks.objects.items;
    size_t count = page->stacks.objects.count;
    if (count)
        qsort((void *)stacks, count, sizeof(*stacks), by_outer_frames);
    page__open(page, "stacks", '[');
    for (size_t i = 0; i < count; i++) {
        size_t shared = i ? shared_depth(stacks[i - 1], stacks[i]) : 0;
        page__integer(page, NULL, numbering__of(&page->stacks, stacks[i]));
        page__integer(page, NULL, (int64_t)shared);
        page__integer(page, NULL, (int64_t)(stacks[i]->depth - shared));
        for (size_t depth = stacks[i]->depth - shared; depth--;)
            page__integer(page, NULL, numbering__of(&page->frames, stacks[i]->frames[depth]));
    }
    page__close(page, ']');
}

static void put_frames(struct page *page)
{
    page__open(page, "frames", '[');
    array__each (entry, &page->frames.objects) {
        const struct frame *frame = *entry;
        enum frame_category category = frame_category(frame);
        bool has_library = category >= CATEGORY_NATIVE && category <= CATEGORY_JVM;
        page__integer(page, NULL, numbering__of(&page->names, frame_names__of(&page->naming, frame)));
        page__integer(page, NULL, category);
        page__integer(page, NULL, frame->line);
        page__integer(page, NULL, numbering__of(&page->names, has_library ? frame->method->type->name : NULL));
    }
    page__close(page, ']');
    page__open(page, "names", '[');
    array__each (name, &page->names.objects)
        page__string(page, NULL, ((const struct symbol *)*name)->text);
    page__close(page, ']');
}

void page__put_references(struct page *page)
{
    put_owners(page);
    put_processes(page);
    put_stacks(page);
    put_frames(page);
}

void page__free(struct page *page)
{
    frame_names__free(&page->naming);
    buffer__free(&page->scratch);
    numbering__free(&page->stacks);
    numbering__free(&page->frames);
    numbering__free(&page->names);
    numbering__free(&page->groups);
    numbering__free(&page->processes);
    numbering__free(&page->endpoints);
    map__free(&page->traces);
    timed_table__free(&page->owners);
}
