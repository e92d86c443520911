#include "unit.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "fleet/chunks.h"
#include "fleet/excerpt.h"
#include "fleet/repository.h"
#include "fleet/uploads.h"
#include "profile/feed.h"
#include "profile/frames.h"
#include "scratch.h"

#define EPOCH (1700000000 * SECOND)
#define ROOMY ((struct repository_limits){ .bytes = GIB, .age_ns = 1000 * SECOND })

// What a daemon does with a repository, on a clock that the test moves.
struct run {
    struct repository *repository;
    struct profile *profile;
    struct jfr_writer *writer;
    struct feed *cart, *till;
    uint64_t now_ns;
};

static const char *folder;
static struct error error;

static void take(void *writer, const struct event *event)
{
    jfr_writer__event(writer, event);
}

static struct feed *pod_feed(struct run *run, uint32_t pid, const char *pod)
{
    struct profile *profile = run->profile;
    struct process_facts facts = {
        .pid = pid,
        .start_ns = run->now_ns,
        .name = profile__text(profile, "Shop"),
        .container_id = profile__text(profile, pod),
        .container = profile__text(profile, "a{p},p"),
        .pod = profile__text(profile, pod),
        .pod_namespace = profile__text(profile, "shop"),
    };
    return feed__new(profile, &facts, true, (struct event_sink){ take, run->writer });
}

// The host's clock says that it is `second` seconds after EPOCH.
static struct run begin(struct repository_limits limits, unsigned second)
{
    struct run run = { .now_ns = clock_now_ns() };
    assert_int_equal(repository__open(folder, limits, &run.repository, &error), 0);
    struct continuation next =
        repository__continuation(run.repository, run.now_ns, (int64_t)(EPOCH + second * SECOND - run.now_ns));
    run.profile = profile__new(next.first_id);
    run.writer = jfr_writer__new(run.now_ns, next.epoch_offset_ns);
    jfr_writer__shift_ticks(run.writer, next.tick_shift_ns);
    run.cart = pod_feed(&run, 10, "cart");
    run.till = pod_feed(&run, 20, "till");
    return run;
}

static void emit(struct run *run, struct feed *feed, enum event_kind kind, const char *function)
{
    const struct frame *frames[2] = { profile__native_frame(run->profile, "app", function, FRAME_NATIVE) };
    struct event event = {
        .kind = kind,
        .time_ns = run->now_ns + SECOND / 2,
        .thread = feed__thread(feed, feed__process(feed)->facts.pid, "main"),
        .stack = feed__stack(feed, frames, 1),
        .type = profile__type(run->profile, profile__text(run->profile, "[B"), TYPE_BOOTSTRAP),
    };
    feed__emit(feed, &event);
}

// A second with a sample of each pod.
static int pass_second(struct run *run, enum jfr_cut cut, const char *function)
{
    emit(run, run->cart, EVENT_CPU, function);
    emit(run, run->till, EVENT_CPU, "count");
    struct jfr_piece *piece = jfr_writer__cut(run->writer, run->now_ns += SECOND, cut);
    piece->next_id = profile__next_id(run->profile);
    struct jfr_destination *destination = repository__destination(run->repository);
    int status = destination->write(destination, piece, &error);
    jfr_piece__free(piece);
    return status;
}

// As kill -9 would.
static void abandon(struct run *run)
{
    feed__free(run->cart);
    feed__free(run->till);
    jfr_writer__free(run->writer);
    profile__free(run->profile);
    repository__free(run->repository);
}

static struct jfr_header header_of(size_t index, off_t *file_size)
{
    SCOPED_FD directory = open(folder, O_RDONLY);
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

static void assert_excerpt(const char *pod, unsigned until_second, unsigned seconds, const char *expected)
{
    struct excerpt_request request = { folder, EPOCH + until_second * SECOND, seconds * SECOND, NULL };
    struct selection *selection;
    struct jfr_destination *destination;
    struct excerpt_summary summary;
    assert_int_equal(selection__new(&(struct selection_options){ .pod = pod }, &selection, &error), 0);
    request.selection = selection;
    assert_int_equal(jfr_file__open(scratch_path("out.jfr"), JFR_COMMIT_AT_END, &destination, &error), 0);
    int status = excerpt_write(&request, destination, &summary, &error);
    destination->close(destination, &error);
    selection__free(selection);
    if (status < 0) {
        assert_string_equal(error.text + strlen(folder), expected);
        return;
    }

    struct buffer text = { 0 };
    struct profile *profile = profile__new(0);
    struct jfr_reader *reader;
    SCOPED_FD fd = open(scratch_path("out.jfr"), O_RDONLY);
    assert_int_equal(jfr_reader__open(fd, "out.jfr", profile, &reader, &error), 0);
    for (struct jfr_chunk chunk; jfr_reader__next(reader, &chunk, &error) > 0;)
        assert_int_equal(jfr_reader__events(reader, (struct event_sink){ describe_event, &text }, &error), 0);
    assert_string_equal(buffer__text(&text), expected);
    jfr_reader__free(reader);
    profile__free(profile);
    buffer__free(&text);
}

TEST(a_killed_daemons_chunk_is_sealed_and_the_next_goes_on_from_it)
{
    folder = scratch_new();
    struct run run = begin(ROOMY, 0);
    pass_second(&run, JFR_FLUSH, "first");
    pass_second(&run, JFR_FLUSH, "second");
    assert_int_equal(header_of(0, NULL).state, 2);
    uint32_t next_id = profile__next_id(run.profile);
    struct repository *second;
    assert_int_equal(repository__open(folder, ROOMY, &second, &error), -EWOULDBLOCK);
    abandon(&run);
    SCOPED_FD fd = open(path_of(0), O_WRONLY | O_APPEND);
    assert_int_equal(file_write_all(fd, "half a flush", 12), 0);

    // To the repository, a reboot is a new distance between the two clocks.
    run = begin(ROOMY, 500);
    assert_true(feed__process(run.cart)->entry.id >= next_id);
    pass_second(&run, JFR_END_RECORDING, "third");
    abandon(&run);
    off_t size;
    struct jfr_header old = header_of(0, &size), new = header_of(1, NULL);
    assert_int_equal(old.state, JFR_STATE_FINISHED);
    assert_int_equal(size, be64toh(old.size));
    assert_int_equal(be64toh(new.start_ticks) - be64toh(old.start_ticks), 500 * SECOND);
    assert_false(new.flags &JFR_FLAG_LAST_CHUNK);
    assert_excerpt("shop/cart", 600, 0,
                   "first@0 second@1 [gap: the repository has nothing for 8m18s of this time] third@500 ");
}

TEST(an_excerpt_has_its_part_of_a_lock_wait_that_ends_chunks_later)
{
    folder = scratch_new();
    struct run run = begin(ROOMY, 0);
    uint64_t start_ns = run.now_ns;
    feed__set(run.cart, "agent", "running");
    for (int i = 0; i < 5; i++)
        pass_second(&run, i ? JFR_END_CHUNK : JFR_FLUSH, "work");
    const struct frame *frames[2] = { profile__native_frame(run.profile, "app", "enter", FRAME_NATIVE) };
    feed__emit(run.cart, &(struct event){ .kind = EVENT_MONITOR,
                                          .time_ns = start_ns,
                                          .duration_ns = 5 * SECOND,
                                          .thread = feed__thread(run.cart, 10, "main"),
                                          .stack = feed__stack(run.cart, frames, 1) });
    pass_second(&run, JFR_END_RECORDING, "work");
    abandon(&run);
    assert_excerpt("shop/cart", 2, 1, "work@1 enter@1 for 1 s ");
    assert_excerpt("shop/till", 2, 1, "count@1 ");
}

TEST(time_never_runs_backwards)
{
    folder = scratch_new();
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
    folder = scratch_new();
    scratch_write("cart.jfr", "the user's own");
    struct run run = begin((struct repository_limits){ .bytes = GIB, .age_ns = 3 * SECOND }, 0);
    for (int i = 0; i < 8; i++)
        pass_second(&run, JFR_END_CHUNK, "work");
    assert_int_equal(repository__state(run.repository).evictions[EVICTED_BY_AGE], 4);
    abandon(&run);
    assert_excerpt("*/cart", 100, 0, "work@4 work@5 work@6 work@7 ");

    uint64_t most_bytes = be64toh(header_of(0, NULL).size) * 5 / 2;
    run = begin((struct repository_limits){ .bytes = most_bytes, .age_ns = 1000 * SECOND }, 10);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(pass_second(&run, JFR_END_CHUNK, "more"), 0);
        assert_true(repository__state(run.repository).bytes <= most_bytes);
    }
    assert_excerpt("shop/c*", 100, 0, "more@11 more@12 ");

    // A piece that can never fit does not cost what is there.
    for (int i = 0; i < 10000; i++)
        emit(&run, run.cart, EVENT_CPU, "flood");
    assert_int_equal(pass_second(&run, JFR_FLUSH, "flood"), JFR_CHUNK_LOST);
    assert_int_equal(pass_second(&run, JFR_END_CHUNK, "flood"), 0);
    assert_excerpt("shop/cart", 100, 0, "more@11 more@12 ");
    abandon(&run);
    assert_int_equal(access(scratch_path("cart.jfr"), F_OK), 0);
}

TEST(an_excerpt_has_its_time_and_pod_and_one_last_look_for_each_process)
{
    folder = scratch_new();
    struct run run = begin(ROOMY, 0);
    for (int i = 0; i < 5; i++) {
        if (i == 1 || i == 3)
            emit(&run, run.cart, EVENT_LIVE, "kept");
        pass_second(&run, i % 2 ? JFR_END_CHUNK : JFR_FLUSH, "work");
    }
    assert_excerpt("shop/till", 100, 97, "count@3 count@4 ");
    assert_excerpt("shop/cart", 4, 3, "kept@1 work@1 work@2 kept(last)@3 work@3 ");
    assert_excerpt("shop/door", 100, 0,
                   " has nothing of pod shop/door in that time; there is --pod shop/cart, --pod shop/till");

    assert_int_equal(truncate(path_of(1), 100), 0);
    assert_excerpt("shop/till", 100, 0,
                   "count@0 count@1 [gap: 1 of the repository's chunks in this time could not be read] count@4 ");
    abandon(&run);
    run = begin(ROOMY, 10);
    assert_int_equal(repository__state(run.repository).chunks, 2);
    abandon(&run);
}

TEST(a_chunk_splits_into_an_upload_for_each_container)
{
    folder = scratch_new();
    struct run run = begin(ROOMY, 0);
    feed__set(run.cart, SETTING_CPU_INTERVAL, "52631578");
    pass_second(&run, JFR_END_CHUNK, "work");
    struct uploads uploads;
    assert_int_equal(uploads__split(&uploads, repository__folder(run.repository), EPOCH, &error), 0);
    assert_int_equal(uploads.all.count, 2);
    assert_int_equal(uploads.all.items[0].hz, 19);
    assert_string_equal(uploads.all.items[1].service, "shop.a_p__p");
    assert_string_equal(buffer__text(&uploads.all.items[1].labels), "container=a_p__p,namespace=shop,pod=till,");
    uploads__free(&uploads);
    abandon(&run);
}

TEST(a_folder_that_others_can_write_to_is_refused)
{
    struct repository *repository;
    assert_int_equal(chmod(folder = scratch_new(), 0777), 0);
    assert_int_equal(repository__open(folder, ROOMY, &repository, &error), -EPERM);
}

RUN_TESTS(cmocka_unit_test(a_killed_daemons_chunk_is_sealed_and_the_next_goes_on_from_it),
          cmocka_unit_test(an_excerpt_has_its_part_of_a_lock_wait_that_ends_chunks_later),
          cmocka_unit_test(time_never_runs_backwards), cmocka_unit_test(the_oldest_chunks_go_and_other_files_stay),
          cmocka_unit_test(an_excerpt_has_its_time_and_pod_and_one_last_look_for_each_process),
          cmocka_unit_test(a_chunk_splits_into_an_upload_for_each_container),
          cmocka_unit_test(a_folder_that_others_can_write_to_is_refused))
