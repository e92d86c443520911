// The reader gives back what the writer was given, and survives whatever is done to the file.
#include "unit.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "jfr/encode.h"
#include "jfr/reader.h"
#include "jfr/writer.h"
#include "model/frames.h"

#define START (1000 * SECOND)
#define INTERVAL 10101010

static struct dictionary *dict;
static unsigned seed;

static uint64_t below(uint64_t limit)
{
    return (uint64_t)rand_r(&seed) % limit;
}

// Of every width that a varint can have.
static uint64_t any_number(void)
{
    return (below(1U << 31) << 32 | below(1U << 31)) >> below(63);
}

static const struct symbol *any_symbol(void)
{
    static const char *const texts[] = {
        "", "run", "java/lang/String", "a/B$$Lambda/0x01", "wörker 🧵", "</script>\n"
    };
    char text[400];
    snprintf(text, sizeof(text), "%s%.*d", texts[below(COUNT_OF(texts))], below(9) ? 0 : 300, (int)below(3));
    return dictionary__text(dict, text);
}

#define MAYBE(value) (below(3) ? (value) : NULL)

static const struct type *any_type(void)
{
    return dictionary__type(dict, any_symbol(), below(2) ? TYPE_APPLICATION : TYPE_BOOTSTRAP);
}

static const struct stack *any_stack(void)
{
    const struct frame *frames[40];
    size_t depth = below(COUNT_OF(frames));
    const struct type *library = dictionary__library(dict, dictionary__text(dict, "libc.so.6"), MAYBE(any_symbol()));
    for (size_t i = 0; i < depth; i++) {
        const struct method *method =
            dictionary__method(dict, any_type(), any_symbol(), dictionary__text(dict, "(I)V"));
        frames[i] = below(4)   ? dictionary__frame(dict, method, below(FRAME_KIND_COUNT), below(70000), below(70000))
                    : below(9) ? dictionary__library_frame(dict, library, any_symbol()->text, below(2) * any_number(),
                                                           FRAME_NATIVE + below(3))
                               : dictionary__marker(dict, MARKER_TRUNCATED);
    }
    return dictionary__stack(dict, frames, depth);
}

static const struct process *any_process(void)
{
    return dictionary__process(dict,
                               &(struct process_info){ below(5), START - below(9), any_symbol(), MAYBE(any_symbol()),
                                                       MAYBE(any_symbol()), MAYBE(any_symbol()), MAYBE(any_symbol()),
                                                       MAYBE(any_symbol()) });
}

static const struct thread *any_thread(void)
{
    return dictionary__thread(dict, &(struct thread_info){ any_process(), below(9), any_symbol(), MAYBE(any_symbol()),
                                                           any_number(), below(2), MAYBE(any_symbol()) });
}

static const struct label_set *any_labels(void)
{
    const struct label_set *labels = NULL;
    for (size_t count = below(MAX_LABELS + 3); count; count--)
        labels = dictionary__with_label(dict, labels, any_symbol()->text, any_symbol()->text);
    return labels;
}

static const struct root_path *any_path(const struct event *event)
{
    static struct reference steps[8];
    static struct root_path path;
    path = (struct root_path){ steps, 1 + below(8), MAYBE(any_symbol()), MAYBE(any_symbol()), MAYBE(any_symbol()) };
    for (size_t i = 0; i < path.length; i++) {
        steps[i] = (struct reference){ .object_id = i ? below(3) : event->live.object_id,
                                       .type = i ? any_type() : event->type };
        if (i + 1 == path.length)
            break;
        steps[i].skipped = below(3);
        if (!(steps[i].field = MAYBE(any_symbol()))) {
            steps[i].array_length = 1 + below(1000);
            steps[i].array_index = below(steps[i].array_length);
        }
    }
    return &path;
}

static void fill_details(struct event *event)
{
    switch (event->kind) {
    case EVENT_CPU:
    case EVENT_WALL:
        event->count = 1 + below(4);
        event->weight = event->count * INTERVAL;
        break;
    case EVENT_LIVE:
        event->live = (__typeof__(event->live)){ any_number(), below(START),      any_number(), any_number(),
                                                 below(999),   (int)below(9) - 1, below(2),     NULL };
        event->live.path = MAYBE(any_path(event));
        break;
    case EVENT_LIVE_SITE:
        event->site = (__typeof__(event->site)){ any_number(), any_number(), any_number(), any_number(), below(2) };
        break;
    case EVENT_MONITOR:
    case EVENT_PARK:
    case EVENT_MUTEX:
        event->weight = event->duration_ns;
        event->lock.holder = MAYBE(any_thread());
        event->lock.id = ~any_number();
        event->lock.timeout_ns = event->kind == EVENT_PARK ? any_number() : 0;
        event->lock.has_holds = below(2);
        event->lock.unfinished = below(2);
        event->lock.deadlocked = below(2);
        event->lock.is_sampled = event->kind != EVENT_MUTEX && below(2);
        if (event->lock.is_sampled)
            event->weight = 1 + below(1000000);
        break;
    case EVENT_PINNED:
        event->pinned =
            (__typeof__(event->pinned)){ MAYBE(any_thread()), MAYBE(any_symbol()), MAYBE(any_symbol()), any_number() };
        break;
    case EVENT_LOCK_HOLD:
        event->lock.id = ~any_number();
        event->lock.is_exact = below(2);
        break;
    case EVENT_OFF_CPU:
        event->wait = (__typeof__(event->wait)){ any_number(), MAYBE(any_symbol()), MAYBE(any_symbol()),
                                                 MAYBE(any_thread()), below(2) };
        break;
    case EVENT_SAFEPOINT:
        event->weight = event->duration_ns;
        event->count = 1 + below(4);
        event->safepoint =
            (struct safepoint_details){ any_number(),        any_number(), any_number(), MAYBE(any_symbol()),
                                        MAYBE(any_symbol()), below(999),   below(2),     below(2) };
        break;
    case EVENT_COLLECTION:
        event->collection.number = any_number();
        break;
    case EVENT_MEMORY:
        event->memory =
            (__typeof__(event->memory)){ any_number(), any_number(), any_number(), any_number(), any_number(), { 0 } };
        break;
    case EVENT_LOSS:
        event->count = any_number();
        event->loss.code = MAYBE(any_symbol());
        break;
    case EVENT_SETTING:
        event->setting.value = any_symbol();
        break;
    case EVENT_GAP:
        event->gap.affects = any_symbol();
        break;
    default:
        break;
    }
}

// The members that each kind must keep: thread, stack, weight, duration, name and state. A kind that is not listed is
// taken for a plain sample.
static bool keeps(enum event_kind kind, char member)
{
    static const char *const members[EVENT_KIND_COUNT] = {
        [EVENT_CPU] = "ts",        [EVENT_WALL] = "tsdS", [EVENT_LIVE_SITE] = "sw",  [EVENT_MONITOR] = "tsd",
        [EVENT_PARK] = "tsd",      [EVENT_PERF] = "tswn", [EVENT_OFF_CPU] = "tswdS", [EVENT_COLLECTION] = "dn",
        [EVENT_MEMORY] = "",       [EVENT_LOSS] = "n",    [EVENT_SETTING] = "n",     [EVENT_GAP] = "n",
        [EVENT_SAFEPOINT] = "tsd", [EVENT_MUTEX] = "tsd", [EVENT_LOCK_HOLD] = "twd", [EVENT_PINNED] = "tswd",
    };
    return strchr(members[kind] ? members[kind] : "tsw", member);
}

static void make_event(struct event *event, uint64_t now)
{
    memset(event, 0, sizeof(*event));
    event->kind = below(EVENT_KIND_COUNT);
    event->time_ns = now - below(SECOND);
    event->count = 1;
    event->thread = keeps(event->kind, 't') ? any_thread() : NULL;
    event->process = event->thread ? event->thread->info.process : MAYBE(any_process());
    event->stack = keeps(event->kind, 's') ? MAYBE(any_stack()) : NULL;
    event->weight = keeps(event->kind, 'w') ? any_number() : 0;
    event->duration_ns = keeps(event->kind, 'd') ? any_number() : 0;
    event->type = event_kind_has(event->kind, KIND_HAS_CLASS) ? MAYBE(any_type()) : NULL;
    event->name = keeps(event->kind, 'n') ? any_symbol() : NULL;
    event->state = keeps(event->kind, 'S') ? below(THREAD_STATE_COUNT) : 0;
    if (!below(3))
        event->context = (struct event_context){ below(2) ? ~any_number() : 0, below(2) * any_number(),
                                                 below(2) * any_number(), .labels = MAYBE(any_labels()) };
    if (event->context.span_id)
        event->context.root_span_id = below(2) * any_number();
    fill_details(event);
}

// The writer and the reader share a dictionary here, so equal objects are equal pointers.
static void describe(void *context, const struct event *event)
{
    struct buffer *out = context;
    uint64_t repeats = event->kind == EVENT_CPU ? event->count : 1;
    for (uint64_t i = 0; i < repeats; i++) {
        buffer__printf(out, "%d %lu %lu %p %p %p %lu %lu %p %p %d", event->kind, event->time_ns, event->duration_ns,
                       event->process, event->thread, event->stack, event->count / repeats, event->weight / repeats,
                       event->type, event->name, event->state);
        buffer__printf(out, " %lu %lu %lu %p %lu", event->context.trace_id_hi, event->context.trace_id_lo,
                       event->context.span_id, event->context.labels, event->context.root_span_id);
        if (event->kind == EVENT_PINNED)
            buffer__printf(out, " %p %p %p %lu", event->pinned.carrier, event->pinned.operation, event->pinned.reason,
                           event->pinned.waiting);
        if (event->kind == EVENT_OFF_CPU) {
            buffer__printf(out, " %lu %p %p %p %d", event->wait.queue_ns, event->wait.call, event->wait.file,
                           event->wait.waker, event->wait.unfinished);
        } else if (event->kind == EVENT_SAFEPOINT) {
            const struct safepoint_details *stop = &event->safepoint;
            buffer__printf(out, " %lu %lu %lu %p %p %u %d %d", stop->id, stop->earlier_ns, stop->reach_ns,
                           stop->operation, stop->cause, stop->threads, stop->continued, stop->unfinished);
        } else if (event->kind == EVENT_LIVE) {
            buffer__printf(out, " %lu %lu %lu %lu %u %d %d", event->live.object_id, event->live.allocated_ns,
                           event->live.size, event->live.heap_used, event->live.collections, event->live.array_length,
                           event->live.last);
            const struct root_path *path = event->live.path;
            if (path)
                buffer__printf(out, " %p %p %p", path->root_system, path->root_type, path->root_description);
            for (const struct reference *step = path ? path->steps : NULL; path && step < path->steps + path->length;
                 step++)
                buffer__printf(out, " (%lu %p %p %u %u %u)", step->object_id, step->type, step->field,
                               step->array_index, step->array_length, step->skipped);
        } else { // the widest of the rest, which have no padding
            buffer__printf(out, " %lu %lu %lu %lu %lu", event->memory.rss, event->memory.heap_used,
                           event->memory.heap_committed, event->memory.cgroup_used, event->memory.cgroup_limit);
        }
        buffer__printf(out, "\n");
    }
}

struct flush_end {
    size_t file_size, description_size;
};

struct sample {
    struct buffer file, description;
    ARRAY(struct flush_end) flushes;
    size_t last_chunk;
};

static void append(struct sample *sample, struct jfr_flush *flush)
{
    if (flush->starts_chunk)
        sample->last_chunk = sample->file.size;
    buffer__append(&sample->file, flush->bytes.bytes, flush->bytes.size);
    memcpy(sample->file.bytes + sample->last_chunk, flush->header, JFR_HEADER_SIZE);
    array__push(&sample->flushes, (struct flush_end){ sample->file.size, sample->description.size });
    jfr_flush__free(flush);
}

static struct sample make_sample(unsigned first_seed, int flushes, int events_per_flush)
{
    seed = first_seed;
    dict = dictionary__new(0);
    struct sample sample = { 0 };
    struct jfr_writer *writer = jfr_writer__new(START, 0);
    jfr_writer__shift_ticks(writer, first_seed * (int64_t)SECOND);
    if (first_seed % 2)
        jfr_writer__put_context_in_events(writer);
    for (int flush = 1; flush <= flushes; flush++) {
        uint64_t now = START + flush * SECOND;
        for (int i = 0; i < events_per_flush + 2; i++) {
            struct event event = { .kind = EVENT_SETTING, .time_ns = now, .count = 1 };
            if (i < events_per_flush) {
                make_event(&event, now);
            } else { // after the samples that they weigh
                event.name = dictionary__text(dict, i % 2 ? SETTING_CPU_INTERVAL : SETTING_WALL_INTERVAL);
                event.setting.value = dictionary__text(dict, "10101010");
            }
            jfr_writer__event(writer, &event);
            describe(&sample.description, &event);
        }
        append(&sample, jfr_writer__flush(writer, now,
                                          flush == flushes ? JFR_END_RECORDING
                                          : flush % 3      ? JFR_FLUSH
                                                           : JFR_END_CHUNK));
    }
    jfr_writer__free(writer);
    return sample;
}

static void free_sample(struct sample *sample)
{
    buffer__free(&sample->file);
    buffer__free(&sample->description);
    array__free(&sample->flushes);
    dictionary__free(dict);
}

struct outcome {
    int status;
    bool warned;
    struct error error;
    struct buffer description;
};

static struct outcome read_back(const void *bytes, size_t size)
{
    struct outcome outcome = { 0 };
    SCOPED_FD fd = memfd_create("recording", 0);
    assert_int_equal(file_write_all(fd, bytes, size), 0);
    struct jfr_reader *reader;
    struct jfr_chunk chunk;
    assert_int_equal(jfr_reader__open(fd, "x.jfr", dict, &reader, &outcome.error), 0);
    while (outcome.status == 0 && (outcome.status = jfr_reader__next(reader, &chunk, &outcome.error)) > 0)
        outcome.status =
            jfr_reader__events(reader, (struct event_sink){ describe, &outcome.description }, &outcome.error);
    outcome.warned = jfr_reader__warning(reader);
    jfr_reader__free(reader);
    return outcome;
}

static void assert_reads_as(const struct sample *sample, size_t file_size, size_t description_size, bool warned)
{
    struct outcome outcome = read_back(sample->file.bytes, file_size);
    assert_string_equal(outcome.error.text, "");
    assert_int_equal(outcome.warned, warned);
    assert_int_equal(outcome.description.size, description_size);
    assert_memory_equal(buffer__text(&outcome.description), sample->description.bytes, description_size);
    buffer__free(&outcome.description);
}

TEST(every_field_of_every_kind_comes_back)
{
    for (unsigned round = 0; round < 12; round++) {
        struct sample sample = make_sample(round, 1 + round % 7, round ? 150 : 4000);
        assert_reads_as(&sample, sample.file.size, sample.description.size, false);
        free_sample(&sample);
    }
}

TEST(a_file_cut_anywhere_gives_its_whole_flushes)
{
    struct sample sample = make_sample(1, 5, 8);
    for (size_t size = JFR_HEADER_SIZE; size < sample.file.size; size += 1 + below(150)) {
        size_t whole = 0;
        array__each (flush, &sample.flushes)
            whole = flush->file_size <= size ? flush->description_size : whole;
        assert_reads_as(&sample, size, whole, size != sample.last_chunk);
    }
    free_sample(&sample);
}

TEST(a_growing_chunk_is_read_as_far_as_its_header_says)
{
    struct sample sample = make_sample(2, 2, 20);
    size_t size = sample.description.size;
    buffer__append(&sample.file, "the start of the next flush", 27);
    assert_reads_as(&sample, sample.file.size, size, true);
    ((struct jfr_header *)sample.file.bytes)->state = 3;
    assert_reads_as(&sample, sample.file.size, size, false);
    free_sample(&sample);
}

TEST(damage_is_refused_with_its_offset_or_harmless)
{
    struct sample sample = make_sample(3, 4, 12);
    int refused = 0;
    for (int round = 0; round < 1500; round++) {
        uint8_t *bytes = mem_copy(sample.file.bytes, sample.file.size);
        for (int changes = 1 + (int)below(3); changes; changes--)
            bytes[below(round % 8 ? sample.file.size : JFR_HEADER_SIZE - 4)] = below(256);
        struct outcome outcome = read_back(bytes, sample.file.size);
        refused += outcome.status < 0;
        if (outcome.status < 0)
            assert_non_null(strstr(outcome.error.text, "x.jfr: offset "));
        buffer__free(&outcome.description);
        free(bytes);
    }
    assert_in_range(refused, 100, 1400);
    free_sample(&sample);
}

TEST(a_record_counts_the_bytes_of_its_own_size)
{
    static const size_t cases[][2] = { { 125, 127 }, { 126, 129 }, { 16380, 16383 }, { 16381, 16385 } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = { 0 };
        size_t start = begin_record(&out, 7);
        memset(buffer__room(&out, cases[i][0]), 0, cases[i][0]);
        out.size += cases[i][0];
        end_record(&out, start);
        uint8_t size[MAX_VARINT_BYTES];
        size_t width = encode_varint(size, cases[i][1]);
        assert_int_equal(out.size, cases[i][1]);
        assert_memory_equal(out.bytes, size, width);
        assert_int_equal(out.bytes[width], 7);
        buffer__free(&out);
    }
}

RUN_TESTS(cmocka_unit_test(every_field_of_every_kind_comes_back),
          cmocka_unit_test(a_file_cut_anywhere_gives_its_whole_flushes),
          cmocka_unit_test(a_growing_chunk_is_read_as_far_as_its_header_says),
          cmocka_unit_test(damage_is_refused_with_its_offset_or_harmless),
          cmocka_unit_test(a_record_counts_the_bytes_of_its_own_size))
