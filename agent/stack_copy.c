#include "agent/stack_copy.h"

#include <sys/param.h>
#include <unistd.h>

#include "agent/callback_guard.h"
#include "agent/hotspot.h"
#include "agent/thread_bytes.h"
#include "base/clock.h"

#define CHECKED_ONE_IN 64
// Copies are many times larger than other records, and must not crowd those out when weft is slow.
#define MAX_RING_USE (WIRE_RING_BYTES * 3 / 8)
#define ENTRY_FRAME_BYTES 1024 // covers the call stub's frame, and the JavaCallWrapper in its caller's
#define QUIET_NS SECOND        // without a new class
#define EXIT_WAIT_MS 250

_Static_assert(MAX_RING_USE + WIRE_MAX_COPY_BYTES + 2 * WIRE_MAX_RECORD_BYTES < WIRE_RING_BYTES * 7 / 8,
               "a sample fits after a copy");

// Stacks are not read with memcpy, which a sanitizer in the application would intercept and find fault with.
typedef uint64_t word_pair __attribute__((vector_size(16), aligned(8), may_alias));

static struct {
    int64_t sp, pc, fp; // in JavaThread
} anchor;

static bool is_ready;
static uint64_t entry_return;      // where Java code returns to the native code that called it
static _Atomic uint32_t copies;    // of this agent, to count out the checked ones
static _Atomic uint64_t last_copy; // where it ends in the ring
static _Atomic uint64_t class_loaded_ns;

bool stack_copy__start(void)
{
    int64_t start = hotspot__offset("JavaThread", "_anchor");
    int64_t sp = hotspot__offset("JavaFrameAnchor", "_last_Java_sp");
    int64_t pc = hotspot__offset("JavaFrameAnchor", "_last_Java_pc");
    int64_t fp = hotspot__offset("JavaFrameAnchor", "_last_Java_fp");
    const uint64_t *address = hotspot__address("StubRoutines", "_call_stub_return_address");
    anchor.sp = start + sp;
    anchor.pc = start + pc;
    anchor.fp = start + fp;
    entry_return = address ? *address : 0;
    last_copy = 0;
    is_ready = start >= 0 && sp >= 0 && pc >= 0 && fp >= 0 && entry_return && hotspot.stack_base &&
               hotspot.stack_size && jvm__enable_event(JVMTI_EVENT_CLASS_PREPARE);
    return is_ready;
}

void stack_copy__note_new_class(void)
{
    class_loaded_ns = clock_now_ns();
}

static uint64_t word_at(uint64_t address)
{
    return *(const volatile uint64_t *)address;
}

// Above the outermost Java frame lie kilobytes of native frames and thread-local storage. A stale word among them only
// makes the copy longer.
static uint64_t end_of_java_frames(uint64_t sp, uint64_t base)
{
    for (uint64_t at = base - sizeof(uint64_t); at > sp; at -= sizeof(uint64_t)) {
        if (word_at(at) == entry_return)
            return MIN(at + ENTRY_FRAME_BYTES, base);
    }
    return base;
}

enum wire_copying stack_copy__prepare(JNIEnv *jni, uint64_t time_ns, struct wire_stack_copy *copy)
{
    enum wire_copying copying = channel->copying;
    if (copying == WIRE_COPY_NONE || !is_ready || time_ns < class_loaded_ns + QUIET_NS ||
        ring_writer__used() > MAX_RING_USE)
        return WIRE_COPY_NONE;

    // Only the bytes between this function's frame and the stack's base are sure to be readable. A thread that runs on
    // a fiber's stack fails this test, and so does one without Java frames, whose anchor is empty.
    uint64_t thread = thread_bytes__current(jni), here = (uintptr_t)__builtin_frame_address(0);
    uint64_t sp = word_at(thread + anchor.sp), base = word_at(thread + hotspot.stack_base);
    if (sp < here + sizeof(word_pair) || sp >= base || base - here > WIRE_MAX_COPY_BYTES ||
        base - here > word_at(thread + hotspot.stack_size) || (sp | base) % sizeof(uint64_t))
        return WIRE_COPY_NONE;

    // The copy starts below sp, where the return address is if the anchor has no pc.
    uint64_t end = end_of_java_frames(sp, base), size = ((end - sp) / sizeof(word_pair) + 1) * sizeof(word_pair);
    *copy = (struct wire_stack_copy){ .time_ns = time_ns,
                                      .tid = current_tid(),
                                      .size = size,
                                      .address = end - size,
                                      .sp = sp,
                                      .pc = word_at(thread + anchor.pc),
                                      .fp = word_at(thread + anchor.fp) };
    return copying == WIRE_COPY_ONLY && ++copies % CHECKED_ONE_IN ? WIRE_COPY_ONLY : WIRE_COPY_BOTH;
}

// The JVM may deoptimize a frame meanwhile. It saves the return address in the frame before it replaces the one below
// the frame, so a copy that goes upwards has the saved one whenever it has the new one.
bool stack_copy__send(const struct wire_stack_copy *copy)
{
    struct record_builder builder;
    if (ring_writer__used() > MAX_RING_USE ||
        !record_builder__begin(&builder, WIRE_STACK_COPY, sizeof(*copy) + copy->size))
        return false;
    record_builder__head(&builder, copy, sizeof(*copy));
    const volatile word_pair *from = (const volatile word_pair *)copy->address;
    word_pair *to = (word_pair *)builder.at;
    for (size_t i = 0; i < copy->size / sizeof(word_pair); i++)
        to[i] = from[i];
    builder.at += copy->size;
    record_builder__commit(&builder);
    last_copy = channel->head;
    return true;
}

void stack_copy__await_walks(void)
{
    for (int waited_ms = 0; channel->decoded < last_copy && waited_ms < EXIT_WAIT_MS; waited_ms++)
        usleep(1000);
}
