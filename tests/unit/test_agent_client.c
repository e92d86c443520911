#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent_client/method_slots.h"
#include "agent_kit.h"
#include "attach/agent_file.h"
#include "attach/connection.h"
#include "base/file.h"
#include "model/frames.h"

static struct agent_kit kit;

#define RECORD(type_, kind, ...)                                   \
    ({                                                             \
        struct buffer record_ = { 0 };                             \
        struct kind head_ = { .record.type = type_, __VA_ARGS__ }; \
        buffer__append(&record_, &head_, sizeof(head_));           \
        record_;                                                   \
    })

static void send(struct buffer record)
{
    assert_true(agent_kit__send(&kit, &record));
}

static void finish(void)
{
    assert_int_equal(agent_kit__close(&kit), 0);
}

static struct buffer method(uint32_t slot, const char *signature, const char *name)
{
    static const struct wire_line lines[] = { { 20, 12 }, { 0, 10 }, { 5, 11 }, { 20, 13 } };
    struct buffer record = RECORD(WIRE_METHOD, wire_method, .slot = slot, .line_count = COUNT_OF(lines));
    buffer__append(&record, lines, sizeof(lines));
    record__class(&record, signature[1] == 'j', signature);
    record__text(&record, name);
    record__text(&record, "()V");
    return record;
}

static struct buffer with_stack(struct buffer record, struct wire_frame frame)
{
    buffer__append(&record, &frame, sizeof(frame));
    record__class(&record, true, "[B");
    return record;
}

static struct buffer allocation(struct wire_frame frame, struct wire_allocation info)
{
    return with_stack(RECORD(WIRE_ALLOCATION, wire_sample, .time_ns = 5, .tid = 1, .depth = 1, .allocation = info),
                      frame);
}

static void track(uint32_t slot, uint8_t rank, uint8_t level, uint32_t pauses, uint64_t size)
{
    struct wire_allocation info = {
        .size = size,
        .slot = slot,
        .array_length = -1,
        .progress = { pauses, pauses },
        .rank = rank,
        .level = level,
        .skips_young = size > 4096,
        .chance = 1,
    };
    send(allocation((struct wire_frame){ 0 }, info));
}

static void name_thread(uint32_t tid, const char *name, uint64_t java_id, uint64_t address)
{
    struct buffer record = RECORD(WIRE_THREAD, wire_thread, .tid = tid, .java_id = java_id, .address = address);
    record__text(&record, name);
    send(record);
}

static const struct event *latest(void)
{
    return &kit.events.items[kit.events.count - 1];
}

static const struct frame *frame_for(uint16_t slot, uint16_t bci)
{
    send(allocation((struct wire_frame){ slot, bci },
                    (struct wire_allocation){ .size = 16, .slot = WIRE_NONE, .chance = 1 }));
    return latest()->stack->frames[0];
}

// Returns the survivors' weights added up.
static uint64_t snapshot_weight(size_t expected)
{
    kit.events.count = 0;
    live_objects__emit(decoder__live_objects(kit.decoder), KIT_NOW_NS, 0, false);
    uint64_t weight = 0, site_weight = 0;
    size_t count = 0;
    array__each (event, &kit.events) {
        count += event->kind == EVENT_LIVE;
        *(event->kind == EVENT_LIVE ? &weight : &site_weight) += event->weight;
    }
    assert_int_equal(count, expected);
    assert_int_equal(weight, site_weight);
    return weight;
}

TEST(frames_have_their_lines_and_follow_their_slot)
{
    agent_kit__open(&kit, 1024, 8);
    send(method(3, "Ljava/util/Map;", "get"));
    const struct frame *frame = frame_for(3, 19);
    assert_string_equal(frame->method->type->name->text, "java/util/Map");
    assert_int_equal(frame->method->type->origin, TYPE_BOOTSTRAP);
    assert_int_equal(frame->line, 11);
    assert_int_equal(frame_for(3, 20)->line, 12);
    assert_int_equal(frame_for(3, 21)->line, 13);
    assert_int_equal(frame_for(3, WIRE_BCI_NATIVE)->kind, FRAME_NATIVE);

    send(method(3, "LShop$$Lambda$1/1831932724;", "run"));
    assert_string_equal(frame_for(3, 19)->method->type->name->text, "Shop$$Lambda$1");
    assert_string_equal(frame_for(4, 0)->method->name->text, MARKER_UNNAMED);
    assert_string_equal(frame_for(WIRE_FRAME_UNNAMED, 0)->method->name->text, MARKER_UNNAMED);
    finish();
}

TEST(a_weight_is_the_size_over_the_chance_of_being_sampled)
{
    agent_kit__open(&kit, 100000, 8);
    static const uint64_t cases[][2] = { { 16, 100008 }, { 100000, 158198 }, { 10000000, 10000000 } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        track(WIRE_NONE, 0, 0, 0, cases[i][0]);
        assert_int_equal(latest()->weight, cases[i][1]);
    }
    finish();
}

TEST(only_what_a_collection_has_looked_at_survives)
{
    agent_kit__open(&kit, 1, 8);
    track(0, 0, 0, 0, 100);
    track(1, 0, 0, 0, 5000);
    track(2, 0, 0, 3, 200);
    snapshot_weight(0);
    send(RECORD(WIRE_SWEPT, wire_swept, .time_ns = 9, .progress = { 3, 3 }, .examined_pauses = 3));
    assert_int_equal(snapshot_weight(1), 100);
    assert_int_equal(latest()->live.collections, 3);

    send(RECORD(WIRE_SWEPT, wire_swept, .time_ns = 9, .progress = { 4, 4 }, .examined_pauses = 4,
                .wholly_examined_pauses = 4));
    assert_int_equal(snapshot_weight(3), 5300);

    struct buffer deaths = RECORD(WIRE_DEATHS, wire_deaths, .time_ns = 105, .count = 3);
    buffer__append(&deaths, (uint32_t[]){ 1, 1, 99 }, 3 * sizeof(uint32_t));
    send(deaths);
    assert_int_equal(snapshot_weight(2), 300);
    assert_int_equal(kit.events.items[0].site.dead_samples, 1);
    assert_int_equal(kit.events.items[0].site.dead_lifetime_ns, 100);
    finish();
}

TEST(thinning_raises_weights_and_spares_the_later_objects)
{
    agent_kit__open(&kit, 1, 8);
    send(RECORD(WIRE_SWEPT, wire_swept, .time_ns = 9, .progress = { 1, 1 }, .examined_pauses = 1));
    track(0, 0, 0, 0, 100);
    track(1, 5, 0, 0, 100);
    track(WIRE_NONE, 0, 2, 0, 100);
    assert_int_equal(snapshot_weight(1), 400);
    track(0, 1, 1, 0, 100);
    assert_int_equal(snapshot_weight(2), 400 + 200);
    finish();
}

TEST(a_lower_chance_raises_the_weight_and_none_ends_the_tracking)
{
    agent_kit__open(&kit, 1, 8);
    send(RECORD(WIRE_SWEPT, wire_swept, .time_ns = 9, .progress = { 1, 1 }, .examined_pauses = 1));
    track(0, 0, 0, 0, 100);
    track(1, 0, 0, 0, 100);
    struct buffer thinned = RECORD(WIRE_THINNED, wire_thinned, .count = 3);
    buffer__append(&thinned, (struct wire_chance[]){ { 0, 0.25F }, { 1, 0 }, { 99, 1 } },
                   3 * sizeof(struct wire_chance));
    send(thinned);
    assert_int_equal(snapshot_weight(1), 400);
    finish();
}

TEST(survivors_weigh_no_more_than_the_heap_in_use)
{
    agent_kit__open(&kit, 1, 8);
    track(0, 0, 0, 0, 1000);
    track(1, 0, 0, 0, 3000);
    send(RECORD(WIRE_SWEPT, wire_swept, .time_ns = 9, .progress = { 1, 1 }, .examined_pauses = 1, .heap_used = 2000));
    assert_int_equal(snapshot_weight(2), 2000);
    assert_int_equal(latest()->weight, 1500);
    finish();
}

TEST(survivors_keep_their_stacks_through_sweeps)
{
    agent_kit__open(&kit, 1, 8);
    send(method(0, "LGone;", "make"));
    track(0, 0, 0, 0, 100);
    send(method(0, "LOther;", "other"));
    send(RECORD(WIRE_SWEPT, wire_swept, .time_ns = 9, .progress = { 1, 1 }, .examined_pauses = 1));
    for (int i = 0; i < 3; i++)
        dictionary__sweep(kit.dict);
    snapshot_weight(1);
    assert_string_equal(latest()->stack->frames[0]->method->type->name->text, "Gone");
    finish();
}

TEST(deep_stacks_make_the_agent_track_fewer)
{
    enum { DEPTH = 16000, OBJECTS = 300 };
    agent_kit__open(&kit, 1, OBJECTS);
    send(method(0, "LDeep;", "descend"));
    struct wire_frame *frames = mem_zeroed(DEPTH, sizeof(*frames));
    for (uint32_t slot = 0; slot < OBJECTS; slot++) {
        if (slot == OBJECTS / 2)
            assert_int_equal(live_objects__tick(decoder__live_objects(kit.decoder), KIT_NOW_NS), 0);
        struct buffer record =
            RECORD(WIRE_ALLOCATION, wire_sample, .depth = DEPTH, .allocation = { .size = 16, .slot = slot });
        buffer__append(&record, frames, (DEPTH - 1) * sizeof(*frames));
        send(with_stack(record, (struct wire_frame){ 0, slot }));
    }
    assert_int_equal(live_objects__tick(decoder__live_objects(kit.decoder), KIT_NOW_NS), OBJECTS / 2 + 1);
    free(frames);
    finish();
}

TEST(survivors_cannot_keep_names_without_end)
{
    enum { OBJECTS = 20000 };
    agent_kit__open(&kit, 1, OBJECTS);
    char name[WIRE_MAX_NAME] = { 0 };
    memset(name, 'x', sizeof(name) - 1);
    for (uint32_t slot = 0; slot < OBJECTS; slot++) {
        name[snprintf(name, 16, "%u", slot)] = 'x';
        send(method(0, name, name));
        track(slot, 0, 0, 0, 16);
    }
    assert_in_range(live_objects__summary(decoder__live_objects(kit.decoder)).tracked, 15000,
                    128 * MIB / (2 * sizeof(name)));
    finish();
}

static const struct thread *holder_for(uint64_t holder)
{
    send(with_stack(RECORD(WIRE_MONITOR, wire_sample, .tid = 13, .depth = 1, .wait.holder = holder),
                    (struct wire_frame){ 0 }));
    return latest()->lock.holder;
}

TEST(a_holder_is_found_by_id_address_or_stack)
{
    const uint64_t address = 0x7f0000000000, stack_end = (address + 16) << 4;
    agent_kit__open(&kit, 1, 8);
    name_thread(2, "worker", 55, address);
    name_thread(13, "brief", 56, 0);
    assert_int_equal(holder_for(55)->info.tid, 2 + KIT_TID_SHIFT);
    assert_ptr_equal(holder_for(address), holder_for(55));
    assert_ptr_equal(holder_for(stack_end - 8), holder_for(55));
    assert_null(holder_for(stack_end + 8));
    assert_null(holder_for(57));
    assert_string_equal(latest()->thread->info.java_name->text, "brief");
    assert_int_equal(latest()->thread->info.tid, 0);
    finish();
}

TEST(times_are_on_the_recording_s_clock_and_never_ahead)
{
    agent_kit__open(&kit, 1, 8);
    kit.decoding.clock_offset_ns = -100;
    send(RECORD(WIRE_PAUSE, wire_pause, .time_ns = 50, .duration_ns = UINT64_MAX));
    assert_int_equal(latest()->time_ns, 150);
    assert_int_equal(latest()->duration_ns, KIT_NOW_NS - 150);
    finish();
}

TEST(a_record_that_is_cut_short_is_refused)
{
    agent_kit__open(&kit, 1, 8);
    struct buffer records[] = { method(1, "LA;", "a"), allocation((struct wire_frame){ 1, 0 },
                                                                  (struct wire_allocation){ .size = 8, .chance = 1 }) };
    for (struct buffer *whole = records; whole < records + COUNT_OF(records); whole++) {
        for (size_t size = 1; size < whole->size; size++) {
            struct buffer part = { 0 };
            buffer__append(&part, whole->bytes, size);
            assert_false(agent_kit__send(&kit, &part));
        }
        send(*whole);
    }
    struct buffer outside = method(WIRE_METHOD_SLOTS, "LA;", "a");
    assert_false(agent_kit__send(&kit, &outside));
    assert_int_equal(kit.events.count, 1);
    finish();
}

static void send_with_tail(struct buffer record)
{
    buffer__printf(&record, "fields that a newer agent has added");
    send(record);
}

TEST(a_copy_that_nothing_walked_gives_a_marker_and_a_short_one_is_refused)
{
    agent_kit__open(&kit, 1, 8);
    struct buffer record = RECORD(WIRE_STACK_COPY, wire_stack_copy, .time_ns = 5, .tid = 1, .size = 8);
    assert_false(agent_kit__send(&kit, &record));
    send(RECORD(WIRE_STACK_COPY, wire_stack_copy, .time_ns = 5, .tid = 1));
    record =
        RECORD(WIRE_ALLOCATION, wire_sample, .time_ns = 5, .tid = 1, .cut = WIRE_CUT_FOR_COPY, .allocation.size = 8);
    record__class(&record, true, "[B");
    send(record);
    assert_int_equal(latest()->stack->depth, 1);
    assert_true(frame__is_marker(latest()->stack->frames[0]));
    finish();
}

TEST(unknown_records_and_the_tails_of_known_ones_are_skipped)
{
    agent_kit__open(&kit, 1, 8);
    send_with_tail(RECORD(WIRE_SEARCHED + 100, wire_pause, .time_ns = 1));
    send(RECORD(UINT32_MAX, wire_pause, .time_ns = 1));
    assert_int_equal(kit.events.count, 0);

    send_with_tail(method(1, "LA;", "make"));
    send_with_tail(allocation((struct wire_frame){ 1, 5 }, (struct wire_allocation){ .size = 24, .chance = 1 }));
    assert_string_equal(latest()->stack->frames[0]->method->name->text, "make");
    assert_string_equal(latest()->type->name->text, "[B");
    send_with_tail(RECORD(WIRE_PAUSE, wire_pause, .time_ns = 50, .duration_ns = 7));
    assert_int_equal(latest()->duration_ns, 7);
    send_with_tail(RECORD(WIRE_DEATHS, wire_deaths, .time_ns = 60));
    send_with_tail(RECORD(WIRE_SWEPT, wire_swept, .time_ns = 70, .progress = { 1, 1 }, .examined_pauses = 1));
    assert_int_equal(snapshot_weight(1), 24);
    finish();
}

static int make_channel(size_t size, int seals)
{
    int fd = memfd_create(WIRE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    assert_int_equal(file_write_all(fd, &(uint32_t){ WIRE_MAGIC }, sizeof(uint32_t)), 0);
    assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
    return fd;
}

static struct channel_set find_channels(void)
{
    SCOPED_FD self = open("/proc/self", O_PATH | O_CLOEXEC);
    struct channel_set set = { 0 };
    channel_set__find(&set, self, SIZE_MAX);
    // This process plays both parts, so the search also finds the descriptors of earlier searches. Drop those.
    struct channel_set distinct = { 0 }, repeated = { 0 };
    array__each (channel, &set) {
        struct channel_set *into = channel->header->live_limit ? &repeated : &distinct;
        into->items[into->count++] = *channel;
        channel->header->live_limit = 1;
    }
    array__each (channel, &distinct)
        channel->header->live_limit = 0;
    channel_set__close(&repeated);
    return distinct;
}

TEST(a_channel_that_could_shrink_is_not_mapped)
{
    SCOPED_FD unsealed = make_channel(WIRE_CHANNEL_BYTES, F_SEAL_GROW);
    SCOPED_FD small = make_channel(WIRE_HEADER_BYTES, F_SEAL_SHRINK);
    assert_int_equal(find_channels().count, 0);
}

TEST(a_recording_that_yields_waits_for_all_that_do_not)
{
    SCOPED_FD fd = make_channel(WIRE_CHANNEL_BYTES, F_SEAL_SHRINK);
    struct channel_set daemon = find_channels();
    uint32_t holder = 0;
    assert_int_equal(channel_set__lock(&daemon, true, &holder), 0);

    // The others are of another build, and have loaded a second agent.
    SCOPED_FD second_fd = make_channel(WIRE_CHANNEL_BYTES, F_SEAL_SHRINK);
    struct channel_set first = find_channels(), second = find_channels();
    assert_int_equal(first.count, 2);
    assert_false(channel_set__is_taken(&first) || channel_set__is_wanted(&daemon));
    assert_int_equal(channel_set__lock(&first, false, &holder), -EBUSY);
    assert_int_equal(holder, getpid());
    assert_true(channel_set__is_wanted(&daemon) && channel_set__is_complete(&daemon));
    channel_set__unlock(&daemon);
    assert_int_equal(channel_set__lock(&daemon, true, &holder), -EBUSY);
    assert_int_equal(channel_set__lock(&first, false, &holder), 0);
    assert_true(channel_set__is_taken(&daemon));
    assert_false(channel_set__is_complete(&daemon));

    assert_int_equal(channel_set__lock(&second, false, &holder), -EBUSY);
    channel_set__close(&first);
    assert_int_equal(channel_set__lock(&daemon, true, &holder), -EBUSY);
    channel_set__close(&second);
    assert_int_equal(channel_set__lock(&daemon, true, &holder), 0);
    channel_set__close(&daemon);
}

TEST(the_own_agent_is_chosen_and_then_the_ablest)
{
    SCOPED_FD a = make_channel(WIRE_CHANNEL_BYTES, F_SEAL_SHRINK), b = make_channel(WIRE_CHANNEL_BYTES, F_SEAL_SHRINK);
    assert_true(a >= 0 && b >= 0);
    struct channel_set set = find_channels();
    set.items[0].header->features = WIRE_ALLOCATIONS;
    set.items[1].header->features = WIRE_FEATURES;
    assert_false(channel_set__has_own(&set));
    assert_ptr_equal(channel_set__choose(&set, WIRE_ALLOCATIONS | WIRE_PARKS), &set.items[1]);
    agent_file__build_id(set.items[0].header->build_id);
    assert_true(channel_set__has_own(&set));
    assert_ptr_equal(channel_set__choose(&set, WIRE_ALLOCATIONS | WIRE_PARKS), &set.items[0]);
    channel_set__close(&set);
}

TEST(another_agent_s_session_must_end_first)
{
    SCOPED_FD a = make_channel(WIRE_CHANNEL_BYTES, F_SEAL_SHRINK), b = make_channel(WIRE_CHANNEL_BYTES, F_SEAL_SHRINK);
    assert_true(a >= 0 && b >= 0);
    struct channel_set set = find_channels();
    struct wire_header *other = set.items[1].header;
    assert_true(channel_set__stop_others(&set, set.items));
    other->wanted = 5;
    assert_false(channel_set__stop_others(&set, set.items));
    assert_int_equal(other->wanted, 5);
    other->session = 5;
    assert_false(channel_set__stop_others(&set, set.items));
    assert_int_equal(other->wanted, 0);
    other->ending = WIRE_WEFT_LOST;
    assert_true(channel_set__stop_others(&set, set.items));
    channel_set__close(&set);
}

TEST(the_ring_s_framing_is_checked)
{
    SCOPED_FD fd = make_channel(WIRE_CHANNEL_BYTES, F_SEAL_SHRINK);
    struct channel_set set = find_channels();
    struct connection connection;
    connection__open(&connection, set.items);

    static const struct {
        uint64_t tail, waiting;
        uint32_t size;
        int result;
    } cases[] = {
        { 0, 0, 8, 0 },
        { 0, 16, 16, 16 },
        { 0, 16, 0, -EBADMSG },
        { 0, 16, 12, -EBADMSG },
        { 0, 16, 24, -EBADMSG },
        { 0, WIRE_RING_BYTES + 8, 8, -EBADMSG },
        { 0, WIRE_RING_BYTES, WIRE_MAX_RECORD_BYTES + 8, -EBADMSG },
        { WIRE_RING_BYTES - 8, 16, 16, -EBADMSG },
    };
    char record[16];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        connection.tail = cases[i].tail;
        set.items[0].header->head = cases[i].tail + cases[i].waiting;
        memcpy((char *)set.items[0].header + WIRE_HEADER_BYTES + cases[i].tail, &cases[i].size, sizeof(uint32_t));
        assert_int_equal(connection__read(&connection, record), cases[i].result);
    }
    connection__close(&connection);
    channel_set__close(&set);
}

RUN_TESTS(cmocka_unit_test(survivors_cannot_keep_names_without_end),
          cmocka_unit_test(frames_have_their_lines_and_follow_their_slot),
          cmocka_unit_test(a_weight_is_the_size_over_the_chance_of_being_sampled),
          cmocka_unit_test(only_what_a_collection_has_looked_at_survives),
          cmocka_unit_test(thinning_raises_weights_and_spares_the_later_objects),
          cmocka_unit_test(a_lower_chance_raises_the_weight_and_none_ends_the_tracking),
          cmocka_unit_test(survivors_weigh_no_more_than_the_heap_in_use),
          cmocka_unit_test(survivors_keep_their_stacks_through_sweeps),
          cmocka_unit_test(deep_stacks_make_the_agent_track_fewer),
          cmocka_unit_test(a_holder_is_found_by_id_address_or_stack),
          cmocka_unit_test(times_are_on_the_recording_s_clock_and_never_ahead),
          cmocka_unit_test(a_record_that_is_cut_short_is_refused),
          cmocka_unit_test(a_channel_that_could_shrink_is_not_mapped),
          cmocka_unit_test(a_copy_that_nothing_walked_gives_a_marker_and_a_short_one_is_refused),
          cmocka_unit_test(unknown_records_and_the_tails_of_known_ones_are_skipped),
          cmocka_unit_test(the_own_agent_is_chosen_and_then_the_ablest),
          cmocka_unit_test(another_agent_s_session_must_end_first),
          cmocka_unit_test(a_recording_that_yields_waits_for_all_that_do_not),
          cmocka_unit_test(the_ring_s_framing_is_checked))
