// What reports make of native allocations and their frees.
#include "unit.h"

#include <string.h>

#include "model/frames.h"
#include "report_kit.h"
#include "scratch.h"

static uint64_t next_id;

// Returns the event, for a later free or snapshot.
static struct event allocate(struct recording *recording, uint64_t time_ns, const char *frames, uint64_t size)
{
    struct event event = recording__event(recording, EVENT_MALLOC, time_ns, frames);
    event.weight = size > 256 * KIB ? size : 256 * KIB;
    event.native.id = ++next_id;
    event.native.size = size;
    event.native.allocated_ns = event.time_ns;
    jfr_writer__event(recording->writer, &event);
    return event;
}

static void repeat(struct recording *recording, struct event block, enum event_kind kind, uint64_t time_ns)
{
    block.kind = kind;
    block.time_ns = RECORDING_START + time_ns;
    jfr_writer__event(recording->writer, &block);
}

static const char *leaks_of(struct recording *recording, enum report_format format)
{
    scratch_new();
    recording__save(recording, "native.jfr");
    return report_of((struct report_options){ .format = format, .kind = "nativeleak" }, "native.jfr", NULL);
}

TEST(only_what_piles_up_is_called_growing)
{
    enum { STEPS = 400, CACHED = 60, STEP = 50 * MILLISECOND };
    struct recording recording = recording__new();
    struct event cache[CACHED], scratch = { 0 }, buffer = { 0 };
    for (uint64_t i = 0, now_ns = STEP; i < STEPS; i++, now_ns += STEP) {
        allocate(&recording, now_ns, "a/Main.run;a/Main.leak", 100);
        if (i >= CACHED)
            repeat(&recording, cache[i % CACHED], EVENT_FREE, now_ns);
        cache[i % CACHED] = allocate(&recording, now_ns, "a/Main.run;a/Main.cache", 100);
        if (i > 0) {
            repeat(&recording, scratch, EVENT_FREE, now_ns);
            repeat(&recording, buffer, EVENT_FREE, now_ns);
        }
        scratch = allocate(&recording, now_ns, "a/Main.run;a/Main.scratch", 8 * MIB);
        buffer = allocate(&recording, now_ns, "a/Main.run;a/Main.enlarge", (i + 1) * MIB);
    }
    const char *text = leaks_of(&recording, FORMAT_TEXT);
    assert_contains(text, "1. growing: malloc, 400 MiB retained (1 sample), +20");
    assert_contains(text, "2. growing: malloc, 100 MiB retained (400 samples, ±5%), +5 MiB/s");
    assert_contains(text, "3. steady: malloc, 15 MiB retained");
    assert_null(strstr(text, "scratch"));
}

TEST(a_block_that_a_later_snapshot_lacks_is_no_leak)
{
    struct recording recording = recording__new();
    allocate(&recording, SECOND, "a/Main.lost", MIB);
    struct event kept = allocate(&recording, SECOND, "a/Main.kept", 2 * MIB);
    repeat(&recording, kept, EVENT_NATIVE_BLOCK, 9 * SECOND);
    allocate(&recording, 8 * SECOND, "a/Main.late", 3 * MIB); // its stack came after the snapshot
    assert_string_equal(leaks_of(&recording, FORMAT_COLLAPSED), "a/Main.kept 2097152\na/Main.late 3145728\n");
}

TEST(a_pool_stands_in_for_its_callers)
{
    struct recording recording = recording__new();
    allocate(&recording, SECOND, "a/Main.render;shaded/io/netty/buffer/PoolArena.allocateNormal", 4 * MIB);
    allocate(&recording, SECOND, "a/Main.audit;shaded/io/netty/buffer/PoolArena.allocateNormal", 4 * MIB);
    allocate(&recording, SECOND, "a/Main.big;io/netty/buffer/PoolArena.allocateHuge", 32 * MIB);
    assert_string_equal(leaks_of(&recording, FORMAT_COLLAPSED),
                        "[Netty's buffer pool] 8388608\na/Main.big;io/netty/buffer/PoolArena.allocateHuge 33554432\n");
}

TEST(a_jvm_that_warms_up_is_not_accused)
{
    struct recording recording = recording__new();
    const char *const functions[] = { "CodeHeap::expand_by", "Arena::grow", "JvmtiTagMap::set_tag" };
    for (uint64_t now_ns = SECOND; now_ns <= 20 * SECOND; now_ns += SECOND) {
        for (size_t i = 0; i < COUNT_OF(functions); i++) {
            const struct frame *frame =
                dictionary__native_frame(recording.dict, LIBRARY_JVM, functions[i], FRAME_NATIVE);
            struct event event = recording__event(&recording, EVENT_MALLOC, now_ns, NULL);
            event.stack = dictionary__stack(recording.dict, &frame, 1);
            event.weight = event.native.size = (3 - i) * MIB;
            event.native.id = ++next_id;
            jfr_writer__event(recording.writer, &event);
        }
    }
    const char *text = leaks_of(&recording, FORMAT_TEXT);
    assert_contains(text, "1. growing: malloc, 20 MiB");
    assert_contains(text, "2. unclear: [the JVM's code cache], 60 MiB");
    assert_contains(text, "3. unclear: [the JVM's arenas], 40 MiB");
}

TEST(memory_that_comes_and_goes_does_not_grow)
{
    struct recording recording = recording__new();
    for (uint64_t i = 0; i < 90; i++) {
        struct event event = recording__event(&recording, EVENT_MEMORY, i * SECOND, NULL);
        event.memory.parts[PART_HEAP] = (i < 20 ? i : 20) * 50 * MIB; // as the JVM starts
        event.memory.parts[PART_OTHER] = (100 + i % 10 * 30) * MIB;
        event.memory.parts[PART_METASPACE] = i * MIB;
        event.memory.rss = GIB;
        jfr_writer__event(recording.writer, &event);
    }
    scratch_new();
    recording__save(&recording, "parts.jfr");
    const char *growing = strstr(report_of((struct report_options){ 0 }, "parts.jfr", NULL), "Growing: ");
    assert_non_null(growing);
    assert_contains(growing, "Growing: metaspace, +1 MiB/s.");
    assert_null(strstr(growing + 1, "Growing: "));
}

TEST(a_heap_that_fills_up_hides_no_native_growth)
{
    struct recording recording = recording__new();
    for (uint64_t i = 0; i < 30; i++) {
        struct event event = recording__event(&recording, EVENT_MEMORY, i * SECOND, NULL);
        event.memory.parts[PART_HEAP] = i * 30 * MIB;
        event.memory.parts[PART_OTHER] = (100 + 2 * i) * MIB;
        event.memory.rss = GIB;
        jfr_writer__event(recording.writer, &event);
    }
    scratch_new();
    recording__save(&recording, "parts.jfr");
    const char *text = report_of((struct report_options){ 0 }, "parts.jfr", NULL);
    assert_contains(text, "Growing: Java heap, +30 MiB/s.");
    assert_contains(text, "Growing: malloc and other anonymous memory, +2 MiB/s.");
}

RUN_TESTS(cmocka_unit_test(only_what_piles_up_is_called_growing),
          cmocka_unit_test(a_block_that_a_later_snapshot_lacks_is_no_leak),
          cmocka_unit_test(a_pool_stands_in_for_its_callers), cmocka_unit_test(a_jvm_that_warms_up_is_not_accused),
          cmocka_unit_test(a_heap_that_fills_up_hides_no_native_growth),
          cmocka_unit_test(memory_that_comes_and_goes_does_not_grow))
