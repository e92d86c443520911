// Writes the HTML report: one self-contained page, made of the files in page/ and the report's data as JSON. The head
// of page/profile.js describes the data.
#include <string.h>
#include <sys/param.h>

#include "base/embed.h"
#include "base/text.h"
#include "model/process_name.h"
#include "report/formats.h"
#include "report/phrases.h"
#include "report/ranking.h"

EMBED(page_html, "user/report/page/page.html");
EMBED(page_css, "user/report/page/page.css");
EMBED(format_js, "user/report/page/format.js");
EMBED(profile_js, "user/report/page/profile.js");
EMBED(flame_js, "user/report/page/flame.js");
EMBED(timeline_js, "user/report/page/timeline.js");
EMBED(tables_js, "user/report/page/tables.js");
EMBED(memory_js, "user/report/page/memory.js");
EMBED(page_js, "user/report/page/page.js");

#define MAX_SUSPECTS 20
#define MAX_WAIT_GROUPS 100
#define MAX_MEMORY_PLOTS 50

// Numbers interned objects from 0, in the order in which the page first needs them.
struct numbering {
    struct map numbers;
    ARRAY(const void *) objects;
};

struct page {
    FILE *out;
    struct report *report;
    struct frame_names naming;
    struct buffer scratch;
    struct numbering stacks, frames, names, threads, processes;
};

// -1 for NULL.
static long number_of(struct numbering *numbering, const void *object)
{
    uint64_t number = object ? map__number(&numbering->numbers, (uintptr_t)object) : 0;
    if (object && !number) {
        array__push(&numbering->objects, object);
        map__put_number(&numbering->numbers, (uintptr_t)object, number = numbering->objects.count);
    }
    return (long)number - 1;
}

static void free_numbering(struct numbering *numbering)
{
    map__free(&numbering->numbers);
    array__free(&numbering->objects);
}

// Writes a JSON string. A < is escaped, so that no name can end the script element or open a comment.
static void put_string(struct page *page, const char *text)
{
    fputc_unlocked('"', page->out);
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || strchr("\"\\<\x7f", *text))
            fprintf(page->out, "\\u%04x", *text);
        else if (text_is_high_control(text))
            fprintf(page->out, "\\u%04x", (unsigned char)*++text);
        else
            fputc_unlocked(*text, page->out);
    }
    fputc_unlocked('"', page->out);
}

static void put_member(struct page *page, const char *key, const char *text)
{
    fprintf(page->out, "\"%s\":", key);
    put_string(page, text);
    fputc(',', page->out);
}

// Writes a member whose value is the text in the scratch buffer, and empties the buffer.
static void put_scratch(struct page *page, const char *key)
{
    put_member(page, key, buffer__text(&page->scratch));
    page->scratch.size = 0;
}

static const char *comma(size_t index)
{
    return index ? "," : "";
}

static void put_waits(struct page *page, const struct waits *waits)
{
    for (size_t i = 0; waits && i < MIN(waits->groups.count, MAX_WAIT_GROUPS); i++) {
        const struct wait_group *group = waits->groups.items[i];
        fprintf(page->out, "%s{", comma(i));
        phrase_frame(&page->scratch, group->site);
        put_scratch(page, "site");
        put_member(page, "reason", group->reason->method->name->text);
        phrase_wait_details(&page->scratch, page->report, group);
        put_scratch(page, "details");
        if (group->is_sampled)
            fprintf(page->out, "\"idle\":%d,\"total\":%lu,\"sampled\":1}", group->is_idle, group->total_ns);
        else
            fprintf(page->out, "\"idle\":%d,\"total\":%lu,\"count\":%.0f,\"p50\":%lu,\"p99\":%lu,\"slowest\":%lu}",
                    group->is_idle, group->total_ns, group->count, wait_group__percentile(group, 0.5),
                    wait_group__percentile(group, 0.99), group->slowest.duration_ns);
    }
}

static void put_series(struct page *page, const struct series *series)
{
    static const char *const units[] = {
        [VALUE_SAMPLES] = "samples", [VALUE_BYTES] = "bytes", [VALUE_NANOSECONDS] = "ns", [VALUE_OCCURRENCES] = "events"
    };
    fputc('{', page->out);
    put_member(page, "name", series->name);
    put_member(page, "title", series->title);
    put_member(page, "unit", units[series->unit]);
    phrase_omissions(&page->scratch, page->report, series->name);
    put_scratch(page, "omissions");
    fprintf(page->out, "\"decimals\":%d,\"waits\":[", series->scale > 1 ? 6 : 0);
    put_waits(page, series->waits);
    fputs("],\"buckets\":[", page->out);
    for (size_t i = 0; i < series->buckets.count; i++) {
        const struct bucket *bucket = &series->buckets.items[i];
        const struct stack *stack = bucket__stack(bucket, page->report->dict, (struct line_options){ .details = true });
        uint64_t value = series__value(series, bucket);
        fprintf(page->out, "%s%ld,%ld,%d,%lu%s,%d", comma(i), number_of(&page->stacks, stack),
                number_of(&page->threads, bucket->thread), bucket->slot * 2 + bucket->is_idle, value / series->scale,
                series__decimals(series, value).text, bucket->last_slot - bucket->slot);
    }
    fputs("]}", page->out);
}

static void put_suspect(struct page *page, const struct leaks *leaks, size_t index)
{
    const struct leak_site *site = leaks->sites.items[index];
    fputc('{', page->out);
    put_member(page, "trend", trend_name(site->trend));
    phrase_site_title(&page->scratch, page->report->dict, site);
    put_scratch(page, "type");
    phrase_retained(&page->scratch, site);
    put_scratch(page, "retained");
    phrase_holder(&page->scratch, site);
    put_scratch(page, site->heap->is_native ? "note" : "path");
    phrase_difference(&page->scratch, leaks, index);
    put_scratch(page, "difference");
    phrase_growth(&page->scratch, site);
    put_scratch(page, "growth");
    phrase_confidence(&page->scratch, site);
    put_scratch(page, "confidence");
    phrase_age(&page->scratch, site);
    put_scratch(page, "age");
    phrase_frame(&page->scratch, site->stack->frames[stack_call_site(site->stack)]);
    put_scratch(page, "site");
    fprintf(page->out, "\"bytes\":%lu,\"process\":%ld,\"history\":[", site->bytes,
            number_of(&page->processes, site->heap->process));
    // The site's history is extended to that of its heap: zero at the first snapshot, and unchanged up to the last.
    uint64_t start_ns = page->report->slots_start_ns, ns = 0, bytes = 0;
    if (!site->history.count || site->history.items[0].time_ns > site->heap->first_ns)
        fprintf(page->out, "[%ld,0],", (long)(site->heap->first_ns - start_ns));
    array__each (point, &site->history)
        fprintf(page->out, "[%ld,%lu],", (long)((ns = point->time_ns) - start_ns), bytes = point->bytes);
    fprintf(page->out, "[%ld,%lu]]}", (long)(MAX(site->heap->last_ns, ns) - start_ns), bytes);
}

static void put_leaks(struct page *page, const struct leaks *leaks, const char *notes_key, const char *key)
{
    phrase_leak_notes(&page->scratch, page->report, leaks);
    put_scratch(page, notes_key);
    fprintf(page->out, "\"%s\":[", key);
    for (size_t i = 0;
         !page->report->options->compare && i < MIN(leaks->sites.count, MAX_SUSPECTS) && leaks->sites.items[i]->samples;
         i++) {
        fputs(comma(i), page->out);
        put_suspect(page, leaks, i);
    }
    fputs("],\n", page->out);
}

static void put_memory(struct page *page)
{
    const struct report *report = page->report;
    fputs("\"memoryParts\":[", page->out);
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        fprintf(page->out, "%s\"%s\"", comma(part), memory_part_names[part]);
    fputs("],\"memory\":[", page->out);
    for (size_t i = 0; i < MIN(report->memory.histories.count, MAX_MEMORY_PLOTS); i++) {
        const struct memory_history *history = report->memory.histories.items[i];
        fprintf(page->out, "%s{", comma(i));
        memory_history__phrase(history, report->native.leaks.sites.count, &page->scratch);
        put_scratch(page, "verdict");
        fprintf(page->out, "\"process\":%ld,\"points\":[", number_of(&page->processes, history->process));
        array__each (point, &history->points) {
            fprintf(page->out, "%s[%ld,%lu,%lu", comma(point - history->points.items),
                    (long)(point->time_ns - report->origin_ns), point->cgroup_used, point->cgroup_limit);
            for (enum memory_part part = 0; part < PART_COUNT; part++)
                fprintf(page->out, ",%lu", point->parts[part]);
            fputc(']', page->out);
        }
        fputs("]}", page->out);
    }
    fputs("],\n", page->out);
}

static void put_threads(struct page *page)
{
    fputs("\"threads\":[", page->out);
    for (size_t i = 0; i < page->threads.objects.count; i++) {
        const struct thread *thread = page->threads.objects.items[i];
        fprintf(page->out, "%s{", comma(i));
        put_member(page, "name", thread_name(thread));
        fprintf(page->out, "\"frame\":%ld,\"process\":%ld}",
                number_of(&page->frames, thread_frame(page->report->dict, thread)),
                number_of(&page->processes, thread->info.process));
    }
    fputs("],\n\"processes\":[", page->out);
    for (size_t i = 0; i < page->processes.objects.count; i++) {
        const struct process *process = page->processes.objects.items[i];
        const struct process_info *info = &process->info;
        fprintf(page->out, "%s{", comma(i));
        phrase_process(&page->scratch, process);
        put_scratch(page, "name");
        process_name__pod(&page->scratch, info);
        put_scratch(page, "pod");
        fprintf(page->out, "\"pid\":%u}", info->pid);
    }
    fputs("],\n", page->out);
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
    fputs("\"stacks\":[", page->out);
    for (size_t i = 0; i < count; i++) {
        size_t shared = i ? shared_depth(stacks[i - 1], stacks[i]) : 0;
        fprintf(page->out, "%s%ld,%zu,%zu", comma(i), number_of(&page->stacks, stacks[i]), shared,
                stacks[i]->depth - shared);
        for (size_t depth = stacks[i]->depth - shared; depth--;)
            fprintf(page->out, ",%ld", number_of(&page->frames, stacks[i]->frames[depth]));
    }
    fputs("],\n", page->out);
}

static void put_frames(struct page *page)
{
    fputs("\"frames\":[", page->out);
    for (size_t i = 0; i < page->frames.objects.count; i++) {
        const struct frame *frame = page->frames.objects.items[i];
        enum frame_category category = frame_category(frame);
        const struct symbol *library =
            category >= CATEGORY_NATIVE && category <= CATEGORY_JVM ? frame->method->type->name : NULL;
        long name = number_of(&page->names, frame_names__of(&page->naming, frame));
        fprintf(page->out, "%s%ld,%d,%u,%ld", comma(i), name, category, frame->line, number_of(&page->names, library));
    }
    fputs("],\n\"names\":[", page->out);
    for (size_t i = 0; i < page->names.objects.count; i++) {
        fputs(comma(i), page->out);
        put_string(page, ((const struct symbol *)page->names.objects.items[i])->text);
    }
    fputs("]", page->out);
}

static void put_data(struct page *page, const struct series *chosen)
{
    const struct report *report = page->report;
    const struct report_options *options = report->options;
    fputc('{', page->out);
    for (int side = 0; side <= options->compare; side++) {
        phrase_side(&page->scratch, &report->sides[side]);
        phrase_processes(&page->scratch, report);
        put_scratch(page, side ? "after" : "heading");
    }
    phrase_omissions(&page->scratch, report, NULL);
    phrase_notes(&page->scratch, report);
    put_scratch(page, "notes");
    deadlocks__describe(&report->deadlocks, &page->scratch, report->dict, report->origin_ns);
    put_scratch(page, "deadlocks");
    put_member(page, "chosen", chosen->name);
    bool has_times = !options->compare && report->slots_start_ns;
    fprintf(page->out,
            "\"options\":{\"threads\":%d,\"lines\":%d,\"idle\":%d},\"slots\":%u,\"slotNs\":%lu,\"firstSlotNs\":%lu,"
            "\n\"series\":[",
            options->threads, options->lines, options->idle, has_times ? report->slot_count : 0, report->slot_ns,
            report->slots_start_ns - MIN(report->origin_ns, report->slots_start_ns));
    for (size_t i = 0; i < report->series.count; i++) {
        fputs(comma(i), page->out);
        put_series(page, report->series.items[i]);
    }
    fputs("],\n", page->out);
    put_leaks(page, &report->leaks, "leakNotes", "suspects");
    put_leaks(page, &report->native.leaks, "nativeLeakNotes", "nativeSuspects");
    put_memory(page);
    put_threads(page);
    put_stacks(page);
    put_frames(page);
    fputc('}', page->out);
}

// Copies the template up to a placeholder, and returns what follows that.
static const char *put_template(struct page *page, const char *template, const char *placeholder)
{
    const char *found = strstr(template, placeholder);
    fwrite(template, 1, found - template, page->out);
    return found + strlen(placeholder);
}

void write_html(FILE *out, struct report *report, const struct series *chosen)
{
    struct page page = { .out = out,
                         .report = report,
                         .naming = { .dict = report->dict,
                                     .signatures = report->options->signatures,
                                     .stable = report->options->compare } };
    const char *rest = put_template(&page, page_html, "/* STYLE */");
    fputs(page_css, out);
    rest = put_template(&page, rest, "/* DATA */");
    put_data(&page, chosen);
    rest = put_template(&page, rest, "/* SCRIPT */");
    fprintf(out, "%s%s%s%s%s%s%s%s", format_js, profile_js, flame_js, timeline_js, tables_js, memory_js, page_js, rest);

    frame_names__free(&page.naming);
    buffer__free(&page.scratch);
    free_numbering(&page.stacks);
    free_numbering(&page.frames);
    free_numbering(&page.names);
    free_numbering(&page.threads);
    free_numbering(&page.processes);
}
