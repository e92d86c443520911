#include "recorder/output_writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/workers.h"

#define MAX_QUEUED_FLUSHES 8
#define MAX_UNWRITTEN (32 * MIB)

struct setting {
    const char *name;
    char *value;
};

struct output_writer {
    struct dictionary *dict;
    struct recorder_stats *stats;
    struct jfr_writer *writer;
    struct workers *workers;
    ARRAY(struct setting) settings;
    gap_list gaps;

    uint64_t chunk_ns, chunk_bytes;
    uint64_t chunk_start_ns;
    uint64_t start_ns;                  // of the recording; UINT64_MAX until then
    uint64_t end_ns;                    // likewise
    size_t flushed_bytes, queued_bytes; // flushed of the open chunk; handed to the worker and not yet written
    size_t max_unwritten_bytes;
    uint64_t dropped, flushes_lost;
    bool chunk_lost, has_context_in_events;
    int64_t clock_step_ns; // for the next chunk

    struct chunk_sink *chunk_sink; // while flushes are queued, only the worker uses it
    bool sink_failed;              // used only by the worker
    int err;
    struct error error;
};

// One flush on its way to the chunk sink.
struct delivery {
    struct output_writer *output;
    struct jfr_flush *flush;
    size_t size;
    int result;
    struct error error;
};

struct output_writer *output_writer__new(struct dictionary *dict, const struct recorder_options *options,
                                         struct recorder_stats *stats)
{
    struct output_writer *output = mem_new(struct output_writer);
    *output = (struct output_writer){
        .dict = dict,
        .stats = stats,
        .workers = workers__new("weft-output", 1, MAX_QUEUED_FLUSHES + 1, -1),
        .chunk_ns = options->chunk_ns,
        .chunk_bytes = options->chunk_bytes,
        .max_unwritten_bytes = MAX_UNWRITTEN,
        .chunk_start_ns = clock_now_ns(),
        .start_ns = UINT64_MAX,
        .end_ns = UINT64_MAX,
    };
    output->writer = jfr_writer__new(output->chunk_start_ns,
                                     options->epoch_offset_ns ? options->epoch_offset_ns : clock_epoch_offset_ns());
    jfr_writer__shift_ticks(output->writer, options->tick_shift_ns);
    return output;
}

void output_writer__set_chunk_sink(struct output_writer *output, struct chunk_sink *chunk_sink)
{
    output->chunk_sink = chunk_sink;
}

void output_writer__start(struct output_writer *output)
{
    output->start_ns = output->chunk_start_ns = clock_now_ns();
    jfr_writer__start_at(output->writer, output->chunk_start_ns);
}

void output_writer__end(struct output_writer *output, uint64_t end_ns)
{
    output->end_ns = end_ns;
}

void output_writer__limit(struct output_writer *output, size_t bytes)
{
    output->max_unwritten_bytes = bytes < MAX_UNWRITTEN ? bytes : MAX_UNWRITTEN;
}

int output_writer__failure(struct output_writer *output, struct error *error)
{
    workers__reap(output->workers);
    if (output->err)
        *error = output->error;
    return output->err;
}

int output_writer__close(struct output_writer *output, struct error *error)
{
    workers__drain(output->workers);
    int err = output->chunk_sink ? output->chunk_sink->close(output->chunk_sink, error) : 0;
    output->chunk_sink = NULL;
    return output->err ? output_writer__failure(output, error) : err;
}

void output_writer__free(struct output_writer *output)
{
    if (!output)
        return;
    output_writer__close(output, &(struct error){ "" });
    workers__free(output->workers);
    jfr_writer__free(output->writer);
    array__each (setting, &output->settings)
        free(setting->value);
    array__free(&output->settings);
    gap_list__free(&output->gaps);
    free(output);
}

static void note_perf_event(struct recorder_stats *stats, const char *name)
{
    array__each (known, &stats->perf_events) {
        if (strcmp(*known, name) == 0)
            return;
    }
    array__push(&stats->perf_events, mem_string(name));
}

// Whether the same object or safepoint has another event, which is the one that counts.
static bool is_repeated(const struct event *event)
{
    if (event->kind == EVENT_NATIVE_BLOCK)
        return !event->native.last;
    if (event->kind == EVENT_SAFEPOINT)
        return event->safepoint.continued;
    return event_kind_has(event->kind, KIND_LIVE_OBJECT) && !event->live.last;
}

// A JVM sends events while weft still attaches to others, and until it has been told to stop. They would inflate rates.
// The pause for a final snapshot stays, since it shows that the snapshot has no garbage.
static bool is_outside_recording(const struct output_writer *output, const struct event *event)
{
    // Such a block's allocation is left out, so more could otherwise be unfreed than was allocated.
    if (event->kind == EVENT_FREE || event->kind == EVENT_NATIVE_BLOCK)
        return event->native.allocated_ns < output->start_ns;
    bool is_additive = event_kind_is_additive(event->kind);
    return ((is_additive || event->kind == EVENT_COLLECTION) && event__end_ns(event) < output->start_ns) ||
           (is_additive && event->time_ns > output->end_ns);
}

static void take_event(void *context, const struct event *event)
{
    struct output_writer *output = context;
    if (is_outside_recording(output, event))
        return;
    struct event part;
    if (event_kind_has(event->kind, KIND_LOCK) && event->time_ns < output->start_ns) {
        part = *event;
        event__clip(&part, output->start_ns, UINT64_MAX);
        event = &part;
    }
    size_t unwritten = jfr_writer__chunk_size(output->writer) - output->flushed_bytes + output->queued_bytes;
    bool bookkeeping = event_kinds[event->kind].class == EVENT_CLASS_META;
    if (unwritten > output->max_unwritten_bytes && output->queued_bytes && !bookkeeping) {
        output->dropped += event->count;
        return;
    }
    if (event->kind == EVENT_LOSS)
        output->stats->losses[event__loss_reason(event)] += event->count;
    if (event_kind_has(event->kind, KIND_NAMED_BY_EVENT))
        note_perf_event(output->stats, event->name->text);
    output->stats->hides_inlining |= setting_hides_inlining(event);
    output->stats->has_context_records |= !output->has_context_in_events && event_context__is_set(&event->context);
    if (!is_repeated(event))
        output->stats->events[event->kind] += event->count;
    jfr_writer__event(output->writer, event);
}

void output_writer__put_context_in_events(struct output_writer *output)
{
    output->has_context_in_events = jfr_writer__put_context_in_events(output->writer);
}

struct event_sink output_writer__sink(struct output_writer *output)
{
    return (struct event_sink){ take_event, output };
}

void output_writer__count_loss(struct output_writer *output, enum loss_reason reason, uint64_t count)
{
    if (count == 0)
        return;
    struct event loss = loss_event(output->dict, reason, count, clock_now_ns());
    take_event(output, &loss);
}

static void emit_setting(struct output_writer *output, const struct setting *setting)
{
    take_event(output, &(struct event){ .kind = EVENT_SETTING,
                                        .time_ns = output->chunk_start_ns,
                                        .count = 1,
                                        .name = dictionary__text(output->dict, setting->name),
                                        .setting.value = dictionary__text(output->dict, setting->value) });
}

void output_writer__set(struct output_writer *output, const char *name, const char *format, ...)
{
    char value[MAX_SYMBOL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    array__push(&output->settings, (struct setting){ name, mem_string(value) });
    emit_setting(output, &output->settings.items[output->settings.count - 1]);
}

void output_writer__open_gap(struct output_writer *output, const char *topic, const char *affects, const char *format,
                             ...)
{
    struct event event;
    va_list arguments;
    va_start(arguments, format);
    bool is_new = gap_list__open(&output->gaps, output->dict, topic, affects, format, arguments, &event);
    va_end(arguments);
    if (!is_new)
        return;
    log_warning("%s", event.name->text);
    take_event(output, &event);
}

void output_writer__close_gap(struct output_writer *output, const char *topic)
{
    gap_list__close(&output->gaps, topic);
}

bool output_writer__ready(struct output_writer *output)
{
    workers__reap(output->workers);
    return workers__pending(output->workers) < MAX_QUEUED_FLUSHES;
}

bool output_writer__chunk_is_due(const struct output_writer *output, uint64_t now_ns)
{
    return output->chunk_lost || output->clock_step_ns || now_ns - output->chunk_start_ns >= output->chunk_ns ||
           jfr_writer__chunk_size(output->writer) >= output->chunk_bytes;
}

void output_writer__step_clock(struct output_writer *output, int64_t ahead_ns)
{
    output->clock_step_ns += ahead_ns;
}

static void deliver(void *argument)
{
    struct delivery *delivery = argument;
    struct output_writer *output = delivery->output;
    if (!output->sink_failed)
        delivery->result = output->chunk_sink->write(output->chunk_sink, delivery->flush, &delivery->error);
    output->sink_failed |= delivery->result < 0;
}

static void delivered(void *argument)
{
    struct delivery *delivery = argument;
    struct output_writer *output = delivery->output;
    output->queued_bytes -= delivery->size;
    if (delivery->result < 0) {
        output->err = delivery->result;
        output->error = delivery->error;
    } else if (delivery->result == JFR_CHUNK_LOST) {
        output->chunk_lost = true;
        output->flushes_lost++;
    } else {
        output->stats->bytes += delivery->size;
    }
    jfr_flush__free(delivery->flush);
    free(delivery);
}

static void count_lost_flushes(struct output_writer *output)
{
    output_writer__count_loss(output, LOSS_REPOSITORY_FULL, output->flushes_lost);
    output->flushes_lost = 0;
}

void output_writer__flush(struct output_writer *output, uint64_t now_ns, enum jfr_flush_kind flush_kind)
{
    output_writer__count_loss(output, LOSS_OUTPUT_SLOW, output->dropped);
    output->dropped = 0;
    if (flush_kind == JFR_END_RECORDING)
        count_lost_flushes(output);

    struct delivery *delivery = mem_new(struct delivery);
    delivery->output = output;
    delivery->flush = jfr_writer__flush(output->writer, now_ns, flush_kind);
    delivery->flush->next_id = dictionary__next_id(output->dict);
    delivery->size = delivery->flush->bytes.size;
    output->queued_bytes += delivery->size;
    output->flushed_bytes = jfr_writer__chunk_size(output->writer);
    if (!workers__submit(output->workers, deliver, delivered, delivery)) {
        workers__drain(output->workers);
        deliver(delivery);
        delivered(delivery);
    }

    if (flush_kind != JFR_END_CHUNK)
        return;
    output->chunk_start_ns = now_ns;
    if (output->clock_step_ns)
        jfr_writer__step_clock(output->writer, now_ns, output->clock_step_ns);
    output->clock_step_ns = 0;
    array__each (setting, &output->settings)
        emit_setting(output, setting);
    array__each (gap, &output->gaps) {
        struct event event = open_gap__event(gap, now_ns);
        take_event(output, &event);
    }
    count_lost_flushes(output);
    output->chunk_lost = false;
}
