#include "unit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "export/uploads.h"
#include "model/frames.h"
#include "model/process_sink.h"
#include "repository/chunks.h"
#include "repository/dump.h"
#include "repository/pins.h"
#include "repository/repository.h"
#include "scratch.h"

#define EPOCH (1700000000 * SECOND)
#define ROOMY ((struct repository_limits){ .bytes = GIB, .age_ns = 1000 * SECOND })

// Drives a repository as a daemon does, on a clock that the test controls.
struct run {
    struct repository *repository;
    struct dictionary *dict;
    struct jfr_writer *writer;
    struct process_sink *cart, *till;
    uint64_t now_ns;
};

static const char *dir;
static struct error error;

static void take(void *writer, const struct event *event)
{
    jfr_writer__event(writer, event);
}

static struct process_sink *pod_feed(struct run *run, uint32_t pid, const char *pod)
{
    struct dictionary *dict = run->dict;
    struct process_info info = {
        .pid = pid,
        .start_ns = run->now_ns,
        .name = dictionary__text(dict, "Shop"),
        .container_id = dictionary__text(dict, pod),
        .container = dictionary__text(dict, "a{p},p"),
        .pod = dictionary__text(dict, pod),
        .pod_namespace = dictionary__text(dict, "shop"),
    };
    return process_sink__new(dict, &info, true, (struct event_sink){ take, run->writer });
}

// The host's clock says that it is `second` seconds after EPOCH.
static struct run begin(struct repository_limits limits, unsigned second)
{
    struct run run = { .now_ns = clock_now_ns() };
    assert_int_equal(repository__open(dir, limits, &run.repository, &error), 0);
    struct continuation next =
        repository__continuation(run.repository, run.now_ns, (int64_t)(EPOCH + second * SECOND - run.now_ns));
    run.dict = dictionary__new(next.first_id);
    run.writer = jfr_writer__new(run.now_ns, next.epoch_offset_ns);
    jfr_writer__shift_ticks(run.writer, next.tick_shift_ns);
    run.cart = pod_feed(&run, 10, "cart");
    run.till = pod_feed(&run, 20, "till");
    return run;
}

static void emit(struct run *run, struct process_sink *emitter, enum event_kind kind, const char *function)
{
    const struct frame *frames[2] = { dictionary__native_frame(run->dict, "app", function, FRAME_NATIVE) };
    struct event event = {
        .kind = kind,
        .time_ns = run->now_ns + SECOND / 2,
        .thread = process_sink__thread(emitter, process_sink__process(emitter)->info.pid, "main"),
        .stack = process_sink__stack(emitter, frames, 1),
        .type = dictionary__type(run->dict, dictionary__text(run->dict, "[B"), TYPE_BOOTSTRAP),
    };
    process_sink__emit(emitter, &event);
}

// Writes one second, with one sample from each pod.
static int pass_second(struct run *run, enum jfr_flush_kind flush_kind, const char *function)
{
    emit(run, run->cart, EVENT_CPU, function);
    emit(run, run->till, EVENT_CPU, "count");
    struct jfr_flush *flush = jfr_writer__flush(run->writer, run->now_ns += SECOND, flush_kind);
    flush->next_id = dictionary__next_id(run->dict);
    struct chunk_sink *chunk_sink = repository__chunk_sink(run->repository);
    int status = chunk_sink->write(chunk_sink, flush, &error);
    jfr_flush__free(flush);
    return status;
}

// Stops without finishing the chunk, as kill -9 would.
static void abandon(struct run *run)
{
    process_sink__free(run->cart);
    process_sink__free(run->till);
    jfr_writer__free(run->writer);
    dictionary__free(run->dict);
    repository__free(run->repository);
}

static struct jfr_header header_of(size_t index, off_t *file_size)
{
    SCOPED_FD directory = open(dir, O_RDONLY);
    chunk_starts starts = { 0 };
    assert_int_equal(chunks_list(directory, &starts), 0);
    assert_in_range(index + 1, 1, starts.count);
    struct jfr_header header;
    SCOPED_FD fd = chunk_open(directory, starts.items[index], O_RDONLY, &header);
    assert_true(fd >= 0);
    if (file_size)
        *file_size = lseek(fd, 0, SEEK_END);
    array__free(&starts);
    return header;
}

static const char *path_of(size_t index)
{
    return scratch_path("%s", chunk_name(be64toh(header_of(index, NULL).start_ns)).text);
}

static void describe_event(void *text, const struct event *event)
{
    if (event->stack)
        buffer__printf(text, "%s%s@%d ", event->stack->frames[0]->method->name->text,
                       event->kind == EVENT_LIVE && event->live.last ? "(last)" : "",
                       (int)((event->time_ns - EPOCH) / SECOND));
    if (event->kind == EVENT_MONITOR)
        buffer__printf(text, "for %s ", format_time(event->duration_ns).text);
    if (event->kind == EVENT_GAP && !strstr(buffer__text(text), "[gap"))
        buffer__printf(text, "[gap: %.*s] ", (int)strcspn(event->name->text, ":"), event->name->text);
}

static void assert_dump(const char *pod, unsigned until_second, unsigned seconds, const char *expected)
{
    struct dump_request request = { dir, EPOCH + until_second * SECOND, .length_ns = seconds * SECOND };
    struct selection *selection;
    struct chunk_sink *chunk_sink;
    struct dump_summary summary;
    assert_int_equal(selection__new(&(struct selection_options){ .pod = pod }, &selection, &error), 0);
    request.selection = selection;
    assert_int_equal(jfr_file__open(scratch_path("out.jfr"), JFR_COMMIT_AT_END, &chunk_sink, &error), 0);
    int status = dump_write(&request, chunk_sink, &summary, &error);
    chunk_sink->close(chunk_sink, &error);
    selection__free(selection);
    if (status < 0) {
        assert_string_equal(error.text + strlen(dir), expected);
        return;
    }

    struct buffer text = { 0 };
    struct dictionary *dict = dictionary__new(0);
    struct jfr_reader *reader;
    SCOPED_FD fd = open(scratch_path("out.jfr"), O_RDONLY);
    assert_int_equal(jfr_reader__open(fd, "out.jfr", dict, &reader, &error), 0);
    for (struct jfr_chunk chunk; jfr_reader__next(reader, &chunk, &error) > 0;)
        assert_int_equal(jfr_reader__events(reader, (struct event_sink){ describe_event, &text }, &error), 0);
    assert_string_equal(buffer__text(&text), expected);
    jfr_reader__free(reader);
    dictionary__free(dict);
    buffer__free(&text);
}

TEST(a_killed_daemons_chunk_is_sealed_and_the_next_goes_on_from_it)
{
    dir = scratch_new();
    struct run run = begin(ROOMY, 0);
    pass_second(&run, JFR_FLUSH, "first");
    pass_second(&run, JFR_FLUSH, "second");
    assert_int_equal(header_of(0, NULL).state, 2);
    uint32_t next_id = dictionary__next_id(run.dict);
    struct repository *second;
    assert_int_equal(repository__open(dir, ROOMY, &second, &error), -EWOULDBLOCK);
    abandon(&run);
    SCOPED_FD fd = open(path_of(0), O_WRONLY | O_APPEND);
    assert_int_equal(file_write_all(fd, "half a flush", 12), 0);

    // To the repository, a reboot is a new offset between the monotonic clock and the wall clock.
    run = begin(ROOMY, 500);
    assert_true(process_sink__process(run.cart)->entry.id >= next_id);
    pass_second(&run, JFR_END_RECORDING, "third");
    abandon(&run);
    off_t size;
    struct jfr_header old = header_of(0, &size), new = header_of(1, NULL);
    assert_int_equal(old.state, JFR_STATE_FINISHED);
    assert_int_equal(size, be64toh(old.size));
    assert_int_equal(be64toh(new.start_ticks) - be64toh(old.start_ticks), 500 * SECOND);
    assert_false(new.flags &JFR_FLAG_LAST_CHUNK);
    assert_dump("shop/cart", 600, 0,
                "first@0 second@1 [gap: the repository has nothing for 8m18s of this time] third@500 ");
}

TEST(a_dump_has_its_part_of_a_lock_wait_that_ends_chunks_later)
{
    dir = scratch_new();
    struct run run = begin(ROOMY, 0);
    uint64_t start_ns = run.now_ns;
    process_sink__set(run.cart, "agent", "running");
    for (int i = 0; i < 5; i++)
        pass_second(&run, i ? JFR_END_CHUNK : JFR_FLUSH, "work");
    const struct frame *frames[2] = { dictionary__native_frame(run.dict, "app", "enter", FRAME_NATIVE) };
    process_sink__emit(run.cart, &(struct event){ .kind = EVENT_MONITOR,
                                                  .time_ns = start_ns,
                                                  .duration_ns = 5 * SECOND,
                                                  .thread = process_sink__thread(run.cart, 10, "main"),
                                                  .stack = process_sink__stack(run.cart, frames, 1) });
    pass_second(&run, JFR_END_RECORDING, "work");
    abandon(&run);
    assert_dump("shop/cart", 2, 1, "work@1 enter@1 for 1 s ");
    assert_dump("shop/till", 2, 1, "count@1 ");
}

TEST(time_never_runs_backwards)
{
    dir = scratch_new();
    for (unsigned second = 200; second > 0; second -= 100) {
        struct run run = begin(ROOMY, second);
        pass_second(&run, JFR_END_RECORDING, "work");
        abandon(&run);
    }
    struct jfr_header first = header_of(0, NULL);
    assert_true(be64toh(header_of(1, NULL).start_ns) >= chunk_end_ns(&first));
}

TEST(the_oldest_chunks_go_and_other_files_stay)
{
    dir = scratch_new();
    scratch_write("cart.jfr", "the user's own");
    struct run run = begin((struct repository_limits){ .bytes = GIB, .age_ns = 3 * SECOND }, 0);
    for (int i = 0; i < 8; i++)
        pass_second(&run, JFR_END_CHUNK, "work");
    assert_int_equal(repository__state(run.repository).evictions[EVICTED_BY_AGE], 4);
    abandon(&run);
    assert_dump("*/cart", 100, 0, "work@4 work@5 work@6 work@7 ");

    uint64_t max_bytes = be64toh(header_of(0, NULL).size) * 5 / 2;
    run = begin((struct repository_limits){ .bytes = max_bytes, .age_ns = 1000 * SECOND }, 10);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(pass_second(&run, JFR_END_CHUNK, "more"), 0);
        assert_true(repository__state(run.repository).bytes <= max_bytes);
    }
    assert_dump("shop/c*", 100, 0, "more@11 more@12 ");

    // A flush that can never fit does not evict the existing chunks.
    for (int i = 0; i < 10000; i++)
        emit(&run, run.cart, EVENT_CPU, "flood");
    assert_int_equal(pass_second(&run, JFR_FLUSH, "flood"), JFR_CHUNK_LOST);
    assert_int_equal(pass_second(&run, JFR_END_CHUNK, "flood"), 0);
    assert_dump("shop/cart", 100, 0, "more@11 more@12 ");
    abandon(&run);
    assert_int_equal(access(scratch_path("cart.jfr"), F_OK), 0);
}

TEST(a_dump_has_its_time_and_pod_and_one_final_snapshot_for_each_process)
{
    dir = scratch_new();
    struct run run = begin(ROOMY, 0);
    for (int i = 0; i < 5; i++) {
        if (i == 1 || i == 3)
            emit(&run, run.cart, EVENT_LIVE, "kept");
        pass_second(&run, i % 2 ? JFR_END_CHUNK : JFR_FLUSH, "work");
    }
    assert_dump("shop/till", 100, 97, "count@3 count@4 ");
    assert_dump("shop/cart", 4, 3, "kept@1 work@1 work@2 kept(last)@3 work@3 ");
    assert_dump("shop/door", 100, 0,
                " has nothing of pod shop/door in that time; there is --pod shop/cart, --pod shop/till");

    assert_int_equal(truncate(path_of(1), 100), 0);
    assert_dump("shop/till", 100, 0,
                "count@0 count@1 [gap: 1 of the repository's chunks in this time could not be read] count@4 ");
    abandon(&run);
    run = begin(ROOMY, 10);
    assert_int_equal(repository__state(run.repository).chunks, 2);
    abandon(&run);
}

TEST(a_chunk_splits_into_an_upload_for_each_container)
{
    dir = scratch_new();
    struct run run = begin(ROOMY, 0);
    process_sink__set(run.cart, SETTING_CPU_INTERVAL, "52631578");
    pass_second(&run, JFR_END_CHUNK, "work");
    struct uploads uploads;
    assert_int_equal(uploads__split(&uploads, repository__dir(run.repository), EPOCH, &error), 0);
    assert_int_equal(uploads.all.count, 2);
    assert_int_equal(uploads.all.items[0].hz, 19);
    assert_string_equal(uploads.all.items[1].service, "shop.a_p__p");
    assert_string_equal(buffer__text(&uploads.all.items[1].labels), "container=a_p__p,namespace=shop,pod=till,");
    uploads__free(&uploads);
    abandon(&run);
}

static struct death death_at(unsigned second, unsigned lifetime, const char *pod, int status)
{
    uint64_t time_ns = EPOCH + second * SECOND - SECOND / 10;
    struct death death = { .pid = 10, .start_ns = time_ns - lifetime * SECOND, time_ns, time_ns, status };
    snprintf(death.container_info.pod, sizeof(death.container_info.pod), "%s", pod);
    return death;
}

static size_t saved_incidents(void)
{
    struct incident_list incidents = { 0 };
    SCOPED_FD directory = open(dir, O_RDONLY);
    assert_int_equal(incident_list__load(&incidents, directory), 0);
    size_t count = incidents.all.count;
    incident_list__free(&incidents);
    return count;
}

TEST(an_incident_keeps_five_minutes_from_every_eviction_until_it_expires)
{
    dir = scratch_new();
    struct repository_limits limits = { GIB, 400 * SECOND, GIB / 4, 1000 * SECOND };
    struct run run = begin(limits, 0);
    for (int second = 1; second <= 900; second++) {
        struct death death = death_at(400, 400, "cart", SIGABRT);
        if (second == 400)
            repository__add_death(run.repository, &death);
        pass_second(&run, second % 50 ? JFR_FLUSH : JFR_END_CHUNK, "work");
    }
    // The five minutes begin a moment before second 100.
    assert_int_equal(be64toh(header_of(0, NULL).start_ns), EPOCH + 50 * SECOND);
    assert_int_equal(be64toh(header_of(7, NULL).start_ns), EPOCH + 450 * SECOND);
    struct repository_state seen = repository__state(run.repository);
    assert_int_equal(seen.oldest_ns, EPOCH + 450 * SECOND);
    abandon(&run);

    limits.bytes = 2 * seen.pinned_bytes;
    limits.incident_bytes = seen.pinned_bytes;
    run = begin(limits, 1000);
    for (int i = 0; i < 50; i++) {
        assert_int_equal(pass_second(&run, JFR_END_CHUNK, "more"), 0);
        assert_true(repository__state(run.repository).bytes <= limits.bytes);
    }
    assert_true(repository__state(run.repository).evictions[EVICTED_BY_SIZE] > 20);
    assert_dump("shop/cart", 101, 2, "work@99 work@100 ");
    assert_dump("shop/cart", 400, 1, "work@399 ");
    assert_int_equal(saved_incidents(), 1);
    abandon(&run);

    run = begin(limits, 1400);
    pass_second(&run, JFR_END_CHUNK, "later");
    pass_second(&run, JFR_END_CHUNK, "later");
    assert_true(be64toh(header_of(0, NULL).start_ns) > EPOCH + 1000 * SECOND);
    assert_int_equal(saved_incidents(), 0);
    abandon(&run);
}

// One letter for each chunk of one second: that of the pod which dies in it, in upper case for a crash, or a dot.
static struct incident_list incidents_of(const char *history, unsigned lifetime, stored_chunk_array *chunks)
{
    struct incident_list incidents = { 0 };
    for (unsigned i = 0; history[i]; i++) {
        array__push(chunks, (struct stored_chunk){ EPOCH + i * SECOND, EPOCH + (i + 1) * SECOND, .bytes = 1 });
        struct death death = death_at(i + 1, lifetime, (char[]){ history[i], 0 },
                                      history[i] == 'Z'  ? 127 << 8
                                      : history[i] < 'a' ? SIGSEGV
                                                         : SIGKILL);
        if (history[i] != '.')
            array__push(&incidents.all, (struct incident){ ++incidents.last_id, death });
    }
    return incidents;
}

static void assert_pins(const char *history, unsigned lifetime, uint64_t room, const char *expected)
{
    stored_chunk_array chunks = { 0 };
    struct incident_list incidents = incidents_of(history, lifetime, &chunks);
    assert_true(pins_choose(&chunks, &incidents, (struct pin_limits){ .bytes = room }) <= room);
    char pins[32] = { 0 };
    for (size_t i = 0; i < chunks.count; i++)
        pins[i] = chunks.items[i].is_pinned ? '#' : '.';
    assert_string_equal(pins, expected);
    incident_list__free(&incidents);
    array__free(&chunks);
}

TEST(the_share_goes_to_the_incidents_that_say_most)
{
    assert_pins("....A..", 2, 9, "..###..");
    assert_pins("....A..", 4, 2, "...##..");
    assert_pins("...AB..", 2, 4, ".####..");
    assert_pins("A.B.C", 0, 2, "..#.#");
    assert_pins("A.BBBBB", 0, 3, "#.#...#");
    assert_pins("A.bcd", 0, 2, "#...#");
    assert_pins("Z.bcd", 0, 2, "#...#");
    assert_pins("A", 0, 0, ".");
}

TEST(a_crash_loop_does_not_push_others_off_the_list)
{
    char history[3 * MAX_INCIDENTS] = { 'A' };
    memset(history + 1, 'B', sizeof(history) - 2);
    stored_chunk_array chunks = { 0 };
    struct incident_list incidents = incidents_of(history, 0, &chunks);
    assert_true(pins_prune(&chunks, &incidents, (struct pin_limits){ 0 }, UINT64_MAX));
    assert_int_equal(incidents.all.count, MAX_INCIDENTS);
    assert_int_equal(incidents.all.items[1].id, 2);
    assert_int_equal(incidents.all.items[MAX_INCIDENTS - 1].id, incidents.last_id);
    incident_list__free(&incidents);
    array__free(&chunks);
}

TEST(a_damaged_list_of_incidents_does_not_stop_the_daemon)
{
    dir = scratch_new();
    scratch_write(INCIDENTS_FILE, "{\"lastId\": 3, \"incid");
    struct run run = begin(ROOMY, 0);
    pass_second(&run, JFR_FLUSH, "work");
    assert_int_equal(saved_incidents(), 0);
    abandon(&run);
}

TEST(a_directory_that_others_can_write_to_is_refused)
{
    struct repository *repository;
    assert_int_equal(chmod(dir = scratch_new(), 0777), 0);
    assert_int_equal(repository__open(dir, ROOMY, &repository, &error), -EPERM);
}

RUN_TESTS(cmocka_unit_test(a_killed_daemons_chunk_is_sealed_and_the_next_goes_on_from_it),
          cmocka_unit_test(a_dump_has_its_part_of_a_lock_wait_that_ends_chunks_later),
          cmocka_unit_test(time_never_runs_backwards), cmocka_unit_test(the_oldest_chunks_go_and_other_files_stay),
          cmocka_unit_test(a_dump_has_its_time_and_pod_and_one_final_snapshot_for_each_process),
          cmocka_unit_test(a_chunk_splits_into_an_upload_for_each_container),
          cmocka_unit_test(an_incident_keeps_five_minutes_from_every_eviction_until_it_expires),
          cmocka_unit_test(the_share_goes_to_the_incidents_that_say_most),
          cmocka_unit_test(a_crash_loop_does_not_push_others_off_the_list),
          cmocka_unit_test(a_damaged_list_of_incidents_does_not_stop_the_daemon),
          cmocka_unit_test(a_directory_that_others_can_write_to_is_refused))
