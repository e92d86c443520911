#include "recorder/journal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/workers.h"

#define PIECES_MOST 8
#define UNWRITTEN_MOST (32 * MIB)

struct setting {
    const char *name;
    char *value;
};

struct journal {
    struct profile *profile;
    struct tally *tally;
    struct jfr_writer *writer;
    struct workers *output;
    ARRAY(struct setting) settings;
    gap_list gaps;

    uint64_t chunk_ns, chunk_bytes;
    uint64_t chunk_start_ns;
    size_t cut_bytes, queued_bytes; // of the open chunk that were cut; of any chunk that are with the worker
    size_t max_unwritten_bytes;
    uint64_t dropped, flushes_lost;
    bool chunk_lost;
    int64_t clock_step_ns; // for the next chunk

    struct jfr_destination *destination; // while pieces are queued, the worker alone uses it
    bool destination_failed;             // the worker's
    int failure;
    struct error error;
};

struct delivery {
    struct journal *journal;
    struct jfr_piece *piece;
    size_t size;
    int result;
    struct error error;
};

struct journal *journal__new(struct profile *profile, const struct recorder_options *options, struct tally *tally)
{
    struct journal *journal = mem_new(struct journal);
    *journal = (struct journal){
        .profile = profile,
        .tally = tally,
        .output = workers__new("weft-output", 1, PIECES_MOST + 1, -1),
        .chunk_ns = options->chunk_ns,
        .chunk_bytes = options->chunk_bytes,
        .max_unwritten_bytes = UNWRITTEN_MOST,
        .chunk_start_ns = clock_now_ns(),
    };
    journal->writer = jfr_writer__new(journal->chunk_start_ns,
                                      options->epoch_offset_ns ? options->epoch_offset_ns : clock_epoch_offset_ns());
    jfr_writer__shift_ticks(journal->writer, options->tick_shift_ns);
    if (!options->first_id)
        jfr_writer__lend_short_ids(journal->writer);
    return journal;
}

void journal__set_destination(struct journal *journal, struct jfr_destination *destination)
{
    journal->destination = destination;
}

void journal__limit(struct journal *journal, size_t bytes)
{
    journal->max_unwritten_bytes = bytes < UNWRITTEN_MOST ? bytes : UNWRITTEN_MOST;
}

int journal__failure(struct journal *journal, struct error *error)
{
    workers__reap(journal->output);
    if (journal->failure)
        *error = journal->error;
    return journal->failure;
}

int journal__close(struct journal *journal, struct error *error)
{
    workers__drain(journal->output);
    int failure = journal->destination ? journal->destination->close(journal->destination, error) : 0;
    journal->destination = NULL;
    return journal->failure ? journal__failure(journal, error) : failure;
}

void journal__free(struct journal *journal)
{
    if (!journal)
        return;
    journal__close(journal, &(struct error){ "" });
    workers__free(journal->output);
    jfr_writer__free(journal->writer);
    array__each (setting, &journal->settings)
        free(setting->value);
    array__free(&journal->settings);
    gap_list__free(&journal->gaps);
    free(journal);
}

static void count_loss(struct tally *tally, const char *reason, uint64_t count)
{
    array__each (loss, &tally->losses) {
        if (strcmp(loss->reason, reason) == 0) {
            loss->count += count;
            return;
        }
    }
    array__push(&tally->losses, (struct loss_total){ mem_string(reason), count });
}

static void note_perf_event(struct tally *tally, const char *name)
{
    array__each (known, &tally->perf_events) {
        if (strcmp(*known, name) == 0)
            return;
    }
    array__push(&tally->perf_events, mem_string(name));
}

static void take_event(void *context, const struct event *event)
{
    struct journal *journal = context;
    size_t unwritten = jfr_writer__chunk_size(journal->writer) - journal->cut_bytes + journal->queued_bytes;
    bool bookkeeping = event->kind == EVENT_LOSS || event__lasts_for_chunk(event);
    if (unwritten > journal->max_unwritten_bytes && journal->queued_bytes && !bookkeeping) {
        journal->dropped += event->count;
        return;
    }
    if (event->kind == EVENT_LOSS)
        count_loss(journal->tally, event->name->text, event->count);
    if (event->kind == EVENT_PERF)
        note_perf_event(journal->tally, event->name->text);
    journal->tally->hides_inlining |= setting_hides_inlining(event);
    if (event->kind != EVENT_LIVE || event->live.last)
        journal->tally->events[event->kind] += event->count;
    jfr_writer__event(journal->writer, event);
}

struct event_sink journal__sink(struct journal *journal)
{
    return (struct event_sink){ take_event, journal };
}

void journal__lose(struct journal *journal, const char *reason, uint64_t count)
{
    if (count)
        take_event(journal, &(struct event){ .kind = EVENT_LOSS,
                                             .time_ns = clock_now_ns(),
                                             .count = count,
                                             .name = profile__text(journal->profile, reason) });
}

static void emit_setting(struct journal *journal, const struct setting *setting)
{
    take_event(journal, &(struct event){ .kind = EVENT_SETTING,
                                         .time_ns = journal->chunk_start_ns,
                                         .count = 1,
                                         .name = profile__text(journal->profile, setting->name),
                                         .setting.value = profile__text(journal->profile, setting->value) });
}

void journal__set(struct journal *journal, const char *name, const char *format, ...)
{
    char value[SYMBOL_MOST_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    array__push(&journal->settings, (struct setting){ name, mem_string(value) });
    emit_setting(journal, &journal->settings.items[journal->settings.count - 1]);
}

void journal__open_gap(struct journal *journal, const char *topic, const char *affects, const char *format, ...)
{
    struct event event;
    va_list arguments;
    va_start(arguments, format);
    bool is_new = gap_list__open(&journal->gaps, journal->profile, topic, affects, format, arguments, &event);
    va_end(arguments);
    if (!is_new)
        return;
    log_warning("%s", event.name->text);
    take_event(journal, &event);
}

void journal__close_gap(struct journal *journal, const char *topic)
{
    gap_list__close(&journal->gaps, topic);
}

bool journal__ready(struct journal *journal)
{
    workers__reap(journal->output);
    return workers__pending(journal->output) < PIECES_MOST;
}

bool journal__chunk_is_due(const struct journal *journal, uint64_t now_ns)
{
    return journal->chunk_lost || journal->clock_step_ns || now_ns - journal->chunk_start_ns >= journal->chunk_ns ||
           jfr_writer__chunk_size(journal->writer) >= journal->chunk_bytes;
}

void journal__step_clock(struct journal *journal, int64_t ahead_ns)
{
    journal->clock_step_ns += ahead_ns;
}

static void deliver(void *argument)
{
    struct delivery *delivery = argument;
    struct journal *journal = delivery->journal;
    if (!journal->destination_failed)
        delivery->result = journal->destination->write(journal->destination, delivery->piece, &delivery->error);
    journal->destination_failed |= delivery->result < 0;
}

static void delivered(void *argument)
{
    struct delivery *delivery = argument;
    struct journal *journal = delivery->journal;
    journal->queued_bytes -= delivery->size;
    if (delivery->result < 0) {
        journal->failure = delivery->result;
        journal->error = delivery->error;
    } else if (delivery->result == JFR_CHUNK_LOST) {
        journal->chunk_lost = true;
        journal->flushes_lost++;
    } else {
        journal->tally->bytes += delivery->size;
    }
    jfr_piece__free(delivery->piece);
    free(delivery);
}

static void count_lost_flushes(struct journal *journal)
{
    journal__lose(journal, "flushes dropped: the repository had no room", journal->flushes_lost);
    journal->flushes_lost = 0;
}

void journal__cut(struct journal *journal, uint64_t now_ns, enum jfr_cut cut)
{
    journal__lose(journal, "events dropped: the output was too slow", journal->dropped);
    journal->dropped = 0;
    if (cut == JFR_END_RECORDING)
        count_lost_flushes(journal);

    struct delivery *delivery = mem_new(struct delivery);
    delivery->journal = journal;
    delivery->piece = jfr_writer__cut(journal->writer, now_ns, cut);
    delivery->piece->next_id = profile__next_id(journal->profile);
    delivery->size = delivery->piece->bytes.size;
    journal->queued_bytes += delivery->size;
    journal->cut_bytes = jfr_writer__chunk_size(journal->writer);
    if (!workers__submit(journal->output, deliver, delivered, delivery)) {
        workers__drain(journal->output);
        deliver(delivery);
        delivered(delivery);
    }

    if (cut != JFR_END_CHUNK)
        return;
    journal->chunk_start_ns = now_ns;
    if (journal->clock_step_ns)
        jfr_writer__step_clock(journal->writer, now_ns, journal->clock_step_ns);
    journal->clock_step_ns = 0;
    array__each (setting, &journal->settings)
        emit_setting(journal, setting);
    array__each (gap, &journal->gaps) {
        struct event event = open_gap__event(gap, now_ns);
        take_event(journal, &event);
    }
    count_lost_flushes(journal);
    journal->chunk_lost = false;
}
