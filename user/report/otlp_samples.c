#include "report/otlp_samples.h"

#include <string.h>
#include <xxhash.h>

#include "base/text.h"

// A process gets a new entry when its name or its pod becomes known. All its samples go under the best one.
static struct otlp_process *process_of(struct otlp_samples *samples, const struct process *entry)
{
    struct otlp_process *process = map__get(&samples->processes, process__key(entry));
    if (!process)
        map__put(&samples->processes, process__key(entry), process = mem_new(struct otlp_process));
    if (entry && (entry->info.pod || !process->info.pod))
        process->info = entry->info;
    return process;
}

// A series changes its scale when it meets its first fraction.
static void rescale(struct otlp_sample *sample)
{
    if (sample->scale == sample->series->scale)
        return;
    sample->scale = sample->series->scale;
    sample->bucket.count *= sample->scale;
    sample->bucket.weight *= series__weight_scale(sample->series);
}

void otlp_samples__add(struct otlp_samples *samples, const struct series *series, const struct bucket *bucket,
                       const struct event *event)
{
    const struct otlp_process *process = process_of(samples, event->process);
    const struct event_context *context = &event->context;
    const uint64_t parts[] = {
        (uintptr_t)process,        (uintptr_t)series,         (uintptr_t)bucket->stack,
        (uintptr_t)bucket->detail, (uintptr_t)bucket->thread, (uintptr_t)context->labels,
        context->trace_id_hi,      context->trace_id_lo,      context->span_id,
    };
    uint64_t key = XXH3_64bits(parts, sizeof(parts)), position = map__number(&samples->positions, key);
    if (!position) {
        struct bucket empty = { .stack = bucket->stack, .detail = bucket->detail, .thread = bucket->thread };
        array__push(&samples->all, (struct otlp_sample){ process, series, empty, *context, .scale = series->scale });
        map__put_number(&samples->positions, key, position = samples->all.count);
    }
    struct otlp_sample *sample = &samples->all.items[position - 1];
    rescale(sample);
    sample->bucket.count += bucket->count;
    sample->bucket.weight += bucket->weight;
    if (event->kind == EVENT_CPU && event->time_ns && bucket->count == 1)
        array__push(&sample->times_ns, event->time_ns);
}

void otlp_samples__add_setting(struct otlp_samples *samples, const struct event *setting)
{
    struct label attribute = { setting->name, setting->setting.value };
    if (!setting->process || !attribute.key || !attribute.value ||
        !(text_starts_with(attribute.key->text, "service.") || text_starts_with(attribute.key->text, "deployment.")))
        return;
    struct otlp_process *process = process_of(samples, setting->process);
    array__each (known, &process->attributes) {
        if (known->key == attribute.key) {
            *known = attribute;
            return;
        }
    }
    array__push(&process->attributes, attribute);
}

static int by_number(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_text(const struct symbol *a, const struct symbol *b)
{
    return a == b ? 0 : strcmp(a ? a->text : "", b ? b->text : "");
}

static int by_process(const struct process_info *a, const struct process_info *b)
{
    return by_text(a->container_id, b->container_id) ?: by_number(a->pid, b->pid) ?: by_number(a->start_ns, b->start_ns);
}

static int by_thread(const struct thread *a, const struct thread *b)
{
    if (!a || !b)
        return !b - !a;
    return by_number(a->info.tid, b->info.tid) ?: strcmp(thread_name(a), thread_name(b));
}

static int by_context(const struct event_context *a, const struct event_context *b)
{
    return by_number(a->trace_id_hi, b->trace_id_hi) ?: by_number(a->trace_id_lo, b->trace_id_lo)
        ?: by_number(a->span_id, b->span_id)
        ?: by_text(a->labels ? a->labels->text : NULL, b->labels ? b->labels->text : NULL);
}

static const struct symbol *detail_of(const struct otlp_sample *sample)
{
    return sample->bucket.detail ? sample->bucket.detail->method->name : NULL;
}

// Some events reach a report in the order of a hash table, which differs from run to run.
static int by_place(const void *one, const void *other)
{
    const struct otlp_sample *a = one, *b = other;
    int order = by_process(&a->process->info, &b->process->info);
    order = order ?: by_number(a->series->kind, b->series->kind);
    order = order ?: strcmp(a->series->name, b->series->name);
    order = order ?: by_number(a->bucket.stack->entry.id, b->bucket.stack->entry.id);
    order = order ?: by_text(detail_of(a), detail_of(b));
    order = order ?: by_thread(a->bucket.thread, b->bucket.thread);
    return order ?: by_context(&a->context, &b->context);
}

void otlp_samples__finish(struct otlp_samples *samples, const char *kind)
{
    map__free(&samples->positions);
    size_t kept = 0;
    array__each (sample, &samples->all) {
        rescale(sample);
        if (series__value(sample->series, &sample->bucket) && (!kind || series__is_called(sample->series, kind)))
            samples->all.items[kept++] = *sample;
        else
            array__free(&sample->times_ns);
    }
    samples->all.count = kept;
    if (kept)
        qsort(samples->all.items, kept, sizeof(*samples->all.items), by_place);
}

void otlp_samples__free(struct otlp_samples *samples)
{
    array__each (sample, &samples->all)
        array__free(&sample->times_ns);
    array__free(&samples->all);
    map__free(&samples->positions);
    map__each (slot, &samples->processes) {
        struct otlp_process *process = slot->value;
        array__free(&process->attributes);
        free(process);
    }
    map__free(&samples->processes);
}
