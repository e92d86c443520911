// The tables of event kinds and of losses are complete, and every kind reaches every output. A new kind needs no
// change here.
#include "unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "daemon/metrics.h"
#include "export/uploads.h"
#include "jfr/decode.h"
#include "jfr/schema.h"
#include "model/gaps.h"
#include "recorder/requested.h"
#include "report_kit.h"
#include "repository/chunks.h"
#include "repository/dump.h"
#include "scratch.h"

#define FRAMES "a/Main.run;a/Main.work"
#define WEIGHT (3 * SAMPLE_INTERVAL)
#define SPAN_ID 0xfedcba9876543210
#define EVENT_NAME "events" // serves a perf event, a loss and a gap, and is a setting that reports show
#define CHUNK (chunk_name(RECORDING_START).text)

static const char *dir;

PRINTF_LIKE(2) static void assert_contains_formatted(const char *text, const char *format, ...)
{
    char part[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(part, sizeof(part), format, arguments);
    va_end(arguments);
    assert_contains(text, part);
}

TEST(every_kind_has_a_whole_row_and_a_jfr_type)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        const struct event_kind_info *info = &event_kinds[kind], *shown = &event_kinds[event_kind_reported_as(kind)];
        if (!info->class)
            fail_msg("kind %d has no row in event_kinds.c", kind);
        if (jfr_schema__type_of(kind) == JFR_UNKNOWN)
            fail_msg("kind %d has no type in jfr/schema.c", kind);
        if (!event_kind_has_stacks(kind)) {
            assert_null(info->name);
            continue;
        }
        assert_true(shown->name && shown->title && shown->rank && shown->noun);
        assert_true(info->class == shown->class && info->unit == shown->unit);
        assert_true(info->noun || !event_kind_is_additive(kind));
        // They share a union in struct event.
        assert_in_range(__builtin_popcount(info->flags & (KIND_LOCK | KIND_SCHEDULER | KIND_LIVE_OBJECT | KIND_NATIVE)),
                        0, 1);
        enum event_kind found;
        if (event_kind_name(kind))
            assert_true(event_kind_by_name(info->name, &found) && found == kind);
    }
}

// Saves a repository of one chunk with one event, or with none for EVENT_KIND_COUNT.
static void save_one(enum event_kind kind)
{
    struct recording recording = recording__new();
    if (kind != EVENT_KIND_COUNT) {
        struct event event = recording__event(&recording, kind, SECOND, event_kind_has_stacks(kind) ? FRAMES : NULL);
        event.weight = WEIGHT;
        event.duration_ns = event_kinds[kind].class == EVENT_CLASS_SNAPSHOT ? 0 : WEIGHT;
        event.context.span_id = SPAN_ID;
        event.context.labels = dictionary__with_label(recording.dict, NULL, "tenant", "acme");
        if (event_kind_has(kind, KIND_NAMED_BY_EVENT) || event_kinds[kind].class == EVENT_CLASS_META)
            event.name = dictionary__text(recording.dict, EVENT_NAME);
        if (kind == EVENT_LIVE_SITE)
            event.site.samples = 1;
        else if (kind == EVENT_PARK)
            event.lock.holder = event.thread; // which makes it a wait for a lock
        else if (kind == EVENT_SAFEPOINT)
            event.safepoint.reach_ns = WEIGHT;
        else if (kind == EVENT_MEMORY)
            event.memory.rss = MIB;
        else if (kind == EVENT_SETTING)
            event.setting.value = dictionary__text(recording.dict, "cpu");
        else if (kind == EVENT_GAP)
            event.gap.affects = dictionary__text(recording.dict, AFFECTS_ALL);
        jfr_writer__event(recording.writer, &event);
    }
    dir = scratch_new();
    recording__save(&recording, CHUNK);
}

static void count_event(void *counts, const struct event *event)
{
    if (!event->process) // the intervals
        return;
    assert_int_equal(event->context.span_id, SPAN_ID);
    assert_string_equal(event->context.labels->text->text, "tenant=acme");
    ((uint64_t *)counts)[event->kind]++;
}

static void assert_holds_only(int fd, enum event_kind kind)
{
    uint64_t counts[EVENT_KIND_COUNT] = { 0 };
    struct dictionary *dict = dictionary__new(0);
    assert_int_equal(chunk_read(fd, 0, dict, (struct event_sink){ count_event, counts }, &(struct error){ 0 }), 0);
    dictionary__free(dict);
    for (enum event_kind other = 0; other < EVENT_KIND_COUNT; other++)
        assert_int_equal(counts[other], other == kind);
}

// For a dump or an upload, which has the context among the fields of any event with a stack.
static void assert_copy_holds_only(const struct buffer *bytes, enum event_kind kind)
{
    SCOPED_FD fd = memfd_create("recording", 0);
    assert_int_equal(file_write_all(fd, bytes->bytes, bytes->size), 0);
    assert_holds_only(fd, kind);
    for (size_t offset = JFR_HEADER_SIZE; event_kind_has_stacks(kind) && offset < bytes->size;) {
        struct jfr_cursor record = { .at = bytes->bytes + offset, .end = bytes->bytes + bytes->size };
        offset += take_varint(&record);
        assert_int_not_equal(take_varint(&record), JFR_CONTEXT);
    }
}

TEST(every_kind_is_read_back_with_its_context)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        save_one(kind);
        SCOPED_FD fd = open(scratch_path("%s", CHUNK), O_RDONLY);
        assert_holds_only(fd, kind);
    }
}

static void check_reports(enum event_kind kind)
{
    const struct event_kind_info *shown = &event_kinds[event_kind_reported_as(kind)];
    bool is_named = event_kind_has(kind, KIND_NAMED_BY_EVENT);
    struct report_options options = { .format = FORMAT_TEXT, .kind = is_named ? EVENT_NAME : shown->name };
    const char *text = report_of(options, CHUNK, NULL);
    assert_contains_formatted(text, "== %s: ", is_named ? EVENT_NAME : shown->title);
    assert_contains(text, "a/Main.work");

    options.format = FORMAT_HTML;
    text = report_of(options, CHUNK, NULL);
    assert_contains_formatted(text, "\"series\":[{\"name\":\"%s\"", options.kind);
    assert_contains(text, "\"a/Main.work\"");

    options.format = FORMAT_COLLAPSED;
    text = report_of(options, CHUNK, NULL);
    assert_contains(text, FRAMES);
    assert_contains_formatted(text, " %d\n", shown->unit == VALUE_SAMPLES ? 1 : (int)WEIGHT);

    options.format = FORMAT_PPROF;
    text = report_of(options, CHUNK, NULL);
    assert_contains(text, shown->pprof_type ? shown->pprof_type : options.kind);
    assert_contains(text, "a/Main.work");
    if (kind != EVENT_LIVE_SITE) // a site is the total of objects with any labels
        assert_contains(text, "acme");

    options.format = FORMAT_OTLP;
    text = report_of(options, CHUNK, NULL);
    assert_contains(text, "a/Main.work");
    if (kind != EVENT_LIVE_SITE)
        assert_contains(text, "acme");
}

TEST(every_kind_shows_in_reports)
{
    save_one(EVENT_KIND_COUNT);
    char *of_nothing = mem_string(report_of((struct report_options){ 0 }, CHUNK, NULL));
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        save_one(kind);
        if (event_kind_has_stacks(kind))
            check_reports(kind);
        else if (kind != EVENT_LOCK_HOLD && kind != EVENT_FREE) // they show only through other events
            assert_string_not_equal(report_of((struct report_options){ 0 }, CHUNK, NULL), of_nothing);
    }
    free(of_nothing);
}

TEST(every_kind_of_sample_is_counted_in_the_summary_and_the_metrics)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        struct recorder_stats stats = { 0 };
        stats.events[kind] = 7;
        struct buffer summary = { 0 }, metrics = { 0 };
        list_event_counts(&summary, &stats, NULL);
        metrics_put_recorder(&metrics, &stats);
        if (event_kinds[kind].noun)
            assert_contains_formatted(buffer__text(&summary), "7 %ss", event_kinds[kind].noun);
        if (event_kind_is_additive(kind))
            assert_contains_formatted(buffer__text(&metrics), "weft_samples_total{event=\"%s\"} 7\n",
                                      event_kinds[event_kind_reported_as(kind)].name);
        else
            assert_null(strstr(buffer__text(&metrics), "} 7\n"));
        buffer__free(&summary);
        buffer__free(&metrics);
    }
}

TEST(the_kinds_that_pyroscope_reads_are_uploaded)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        save_one(kind);
        SCOPED_FD fd = open(dir, O_RDONLY);
        struct uploads uploads;
        assert_int_equal(uploads__split(&uploads, fd, RECORDING_START, &(struct error){ 0 }), 0);
        assert_int_equal(uploads.all.count, event_kind_has(kind, KIND_PYROSCOPE));
        array__each (upload, &uploads.all) {
            const char *type = event_kinds[kind].pprof_type;
            if (strcmp(upload->format, "jfr") == 0)
                assert_copy_holds_only(&upload->body, kind);
            else
                assert_non_null(memmem(upload->body.bytes, upload->body.size, type, strlen(type)));
        }
        uploads__free(&uploads);
    }
}

TEST(every_kind_is_dumped)
{
    struct error error;
    struct selection *everything;
    assert_int_equal(selection__new(&(struct selection_options){ 0 }, &everything, &error), 0);
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        save_one(kind);
        struct chunk_sink *sink;
        struct dump_summary summary;
        assert_int_equal(jfr_file__open(scratch_path("dump"), JFR_COMMIT_EACH_FLUSH, &sink, &error), 0);
        int err = dump_write(&(struct dump_request){ dir, .selection = everything }, sink, &summary, &error);
        assert_int_equal(sink->close(sink, &error), 0);
        // Settings and gaps alone do not make a dump.
        assert_int_equal(err, event_kind_has(kind, KIND_LASTS_FOR_CHUNK) ? -ENODATA : 0);
        if (err)
            continue;
        assert_int_equal(summary.samples, event_kind_is_additive(kind));
        struct buffer bytes = { 0 };
        SCOPED_FD fd = open(scratch_path("dump"), O_RDONLY);
        assert_int_equal(file_read_exactly(fd, buffer__room(&bytes, summary.bytes), summary.bytes, 0), 0);
        bytes.size = summary.bytes;
        assert_copy_holds_only(&bytes, kind);
        buffer__free(&bytes);
    }
    selection__free(everything);
}

static bool is_code(const char *text, size_t length)
{
    return length && strspn(text, "abcdefghijklmnopqrstuvwxyz_") >= length;
}

TEST(every_loss_has_a_row_with_a_code_of_its_own)
{
    struct dictionary *dict = dictionary__new(0);
    for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++) {
        const struct loss_info *info = &loss_infos[reason];
        if (!info->code || !info->unit || !info->text) {
            fail_msg("loss %d has no whole row in losses.c", reason);
            break;
        }
        assert_true(is_code(info->code, strlen(info->code)) && is_code(info->unit, strlen(info->unit)));
        struct event event = loss_event(dict, reason, 1, 0);
        assert_int_equal(event__loss_reason(&event), reason); // which finds the first row with that code
    }
    dictionary__free(dict);
}

TEST(the_labels_of_metrics_are_codes)
{
    struct recorder_stats stats = { 0 };
    for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++)
        stats.losses[reason] = 100 + reason;
    struct buffer metrics = { 0 };
    metrics_put_recorder(&metrics, &stats);
    metrics_put_repository(&metrics, &(struct repository_state){ 0 });
    const char *text = buffer__text(&metrics);
    for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++)
        assert_contains_formatted(text, "weft_losses_total{reason=\"%s\",unit=\"%s\"} %d\n", loss_infos[reason].code,
                                  loss_infos[reason].unit, 100 + reason);
    for (const char *at = text; (at = strstr(at, "=\"")); at += 2)
        assert_true(is_code(at + 2, strcspn(at + 2, "\"")));
    buffer__free(&metrics);
}

RUN_TESTS(cmocka_unit_test(every_kind_has_a_whole_row_and_a_jfr_type),
          cmocka_unit_test(every_kind_is_read_back_with_its_context), cmocka_unit_test(every_kind_shows_in_reports),
          cmocka_unit_test(every_kind_of_sample_is_counted_in_the_summary_and_the_metrics),
          cmocka_unit_test(the_kinds_that_pyroscope_reads_are_uploaded), cmocka_unit_test(every_kind_is_dumped),
          cmocka_unit_test(every_loss_has_a_row_with_a_code_of_its_own),
          cmocka_unit_test(the_labels_of_metrics_are_codes))
