// The figures of `weft top`, and its bounds, on a history whose every event is known.
#include <stdio.h>
#include <string.h>

#include "report_kit.h"
#include "top/screen.h"
#include "unit.h"

struct scene {
    struct recording recording;
    struct history *history;
    struct window *window;
    uint64_t now_ns; // after the start
};

static struct scene scene_new(size_t max_bytes)
{
    struct scene scene = { .recording = recording__new() };
    assert_int_equal(history__new(HISTORY_NS, max_bytes, &scene.history, &(struct error){ 0 }), 0);
    assert_int_equal(window__new(scene.history, 10 * SECOND, &scene.window, &(struct error){ 0 }), 0);
    return scene;
}

static void scene_free(struct scene *scene)
{
    window__free(scene->window);
    history__free(scene->history);
    jfr_writer__free(scene->recording.writer);
    dictionary__free(scene->recording.dict);
}

static void add(struct scene *scene, enum event_kind kind, uint32_t tid, const char *frames, uint64_t ns)
{
    char name[32];
    snprintf(name, sizeof(name), "%s-%u", tid < 200 ? "worker" : "timer", tid);
    struct event event = recording__event(&scene->recording, kind, scene->now_ns, frames);
    event.thread = recording__thread(&scene->recording, tid, name);
    event.weight = ns;
    event.count = kind == EVENT_CPU ? ns / SAMPLE_INTERVAL : 1;
    event.duration_ns = kind == EVENT_CPU ? 0 : ns;
    event.state = kind == EVENT_CPU ? THREAD_RUNNING : THREAD_DISK_WAIT;
    jfr_writer__event(scene->recording.writer, &event);
}

static void end_second(struct scene *scene)
{
    struct recording *recording = &scene->recording;
    struct jfr_flush *flush =
        jfr_writer__flush(recording->writer, RECORDING_START + (scene->now_ns += SECOND), JFR_END_CHUNK);
    struct chunk_sink *sink = history__sink(scene->history);
    assert_int_equal(sink->write(sink, flush, &(struct error){ 0 }), 0);
    jfr_flush__free(flush);
    jfr_writer__event(recording->writer,
                      &(struct event){ .kind = EVENT_SETTING,
                                       .time_ns = RECORDING_START + scene->now_ns,
                                       .name = dictionary__text(recording->dict, SETTING_CPU_INTERVAL),
                                       .setting.value = dictionary__text(recording->dict, "10000000") });
}

// The title and the rows, with each run of spaces as one. The text lasts until the next call.
static const char *text_of(struct scene *scene, struct view view, size_t height)
{
    static char text[16 * KIB];
    assert_int_equal(window__advance(scene->window, &(struct error){ 0 }), 0);
    struct screen_options options = { "the host", .has_several = true, .has_waits = true, .width = 80,
                                      .height = height };
    struct screen screen = screen_of(scene->window, &view, &options);
    assert_true(view.kind != VIEW_OVERVIEW || screen.rows.count <= height);
    size_t size = snprintf(text, sizeof(text), "%s\n", screen.title);
    array__each (row, &screen.rows)
        size += snprintf(text + size, sizeof(text) - size, "%s\n", row->text);
    screen__free(&screen);
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (*in != ' ' || in[1] != ' ')
            *out++ = *in;
    }
    *out = '\0';
    return text;
}

TEST(figures_are_of_the_last_ten_seconds_and_of_the_view)
{
    struct scene scene = scene_new(HISTORY_BYTES);
    for (int second = 0; second < 25; second++) {
        scene.recording.process = recording__process(&scene.recording, 100, NULL);
        add(&scene, EVENT_CPU, 101, second < 15 ? "a/B.serve;a/B.load" : "a/B.serve;a/B.parse", 300 * MILLISECOND);
        add(&scene, EVENT_CPU, 102, "a/B.serve;a/B.draw;a/B.parse", 100 * MILLISECOND);
        add(&scene, EVENT_OFF_CPU, 102, "a/B.serve;a/B.sync", 400 * MILLISECOND);
        add(&scene, EVENT_CPU, 201, "a/B.tick", 100 * MILLISECOND);
        scene.recording.process = recording__process(&scene.recording, 300, NULL);
        add(&scene, EVENT_CPU, 301, "c/D.other", 500 * MILLISECOND);
        end_second(&scene);
        if (second % 7 == 0) // as after a pause
            text_of(&scene, (struct view){ 0 }, 22);
    }
    const char *text = text_of(&scene, (struct view){ 0 }, 40);
    assert_contains(text, "last 10 s CPU 100% the host\n");
    assert_contains(text, " 50% 3 - Main (100)\n");
    assert_contains(text, " 40.0% 40.0% a/B.parse\n");
    assert_contains(text, " 0.40 1.0 400 ms a/B.sync [disk]\n");
    assert_null(strstr(text, "a/B.load"));

    text = text_of(&scene, (struct view){ .pid = 100, .threads = "worker-*" }, 40);
    assert_contains(text, "CPU 40% Main (100) > worker-*\n");
    assert_contains(text, " 30% 101 worker-101\n 10% 102 worker-102\n");
    assert_contains(text, " 100.0% 100.0% a/B.parse\n");
    assert_contains(text_of(&scene, (struct view){ VIEW_CALLERS, 100, .subject = "a/B.parse" }, 40),
                    " 80.0% a/B.parse\n 60.0% |- a/B.serve\n 20.0% `- a/B.draw\n 20.0% a/B.serve\n");
    // A process that has gone leaves every view empty.
    for (enum view_kind kind = 0; kind < VIEW_KIND_COUNT; kind++)
        assert_null(strstr(text_of(&scene, (struct view){ kind, 999, .subject = "a/B.parse" }, 22), "% a/B."));
    scene_free(&scene);
}

TEST(ever_new_threads_and_methods_take_bounded_memory)
{
    enum { SECONDS = 400, EACH_SECOND = 50, MAX_BYTES = 2 * MIB };
    struct scene scene = scene_new(MAX_BYTES);
    size_t largest = 0;
    for (int second = 0; second < SECONDS; second++) {
        for (int i = second * EACH_SECOND; i < (second + 1) * EACH_SECOND; i++) {
            char frames[64];
            snprintf(frames, sizeof(frames), "a/B.serve;a/C%d.m%d", i, i);
            add(&scene, EVENT_CPU, 1000 + i, frames, SAMPLE_INTERVAL);
        }
        end_second(&scene);
        assert_int_equal(window__advance(scene.window, &(struct error){ 0 }), 0);
        size_t size = window__size(scene.window);
        if (size < largest && second % 2) // it has been renewed
            assert_contains(text_of(&scene, (struct view){ .kind = VIEW_CALL_TREE }, 22), "last 10 s CPU 50% ");
        largest = size > largest ? size : largest;
    }
    assert_in_range(largest, 1, SECONDS * EACH_SECOND * 2); // each sample has eight objects of its own
    struct jfr_flush *saved = history__recording(scene.history);
    assert_in_range(saved->bytes.size, MAX_BYTES / 2, MAX_BYTES);
    assert_int_equal(saved->chunk_end_ns, RECORDING_START + SECONDS * SECOND);
    jfr_flush__free(saved);
    scene_free(&scene);
}

TEST(a_quiet_history_is_bounded_by_its_age)
{
    struct scene scene = scene_new(HISTORY_BYTES);
    assert_null(history__recording(scene.history));
    assert_contains(text_of(&scene, (struct view){ 0 }, 22), "waiting");
    while (scene.now_ns < 2 * HISTORY_NS)
        end_second(&scene);
    struct history_state kept = history__state(scene.history);
    assert_int_equal(kept.end_ns - kept.start_ns, HISTORY_NS);
    assert_contains(text_of(&scene, (struct view){ 0 }, 22), "no CPU samples");
    assert_contains(text_of(&scene, (struct view){ 0 }, 22), "Not recorded, so not judged: ");
    scene_free(&scene);
}

RUN_TESTS(cmocka_unit_test(figures_are_of_the_last_ten_seconds_and_of_the_view),
          cmocka_unit_test(ever_new_threads_and_methods_take_bounded_memory),
          cmocka_unit_test(a_quiet_history_is_bounded_by_its_age))
