// A weak reference that is still set proves nothing until a GC has examined its object, and JVMTI reports only pauses.
// G1 has pauses that examine no new object, and generational ZGC clears no weak reference in a minor cycle. So the
// agent allocates canaries: weakly referenced objects that are garbage from the start. When a canary is cleared, a GC
// has examined everything that was allocated before the first pause after that canary.
//
// A second kind of canary dies only when the whole heap is collected: a class loader that the JVM has registered.
#include "agent/gc.h"

#include <string.h>
#include <sys/param.h>

#include "agent/callback_guard.h"
#include "agent/hotspot.h"
#include "agent/humongous.h"
#include "agent/live_objects.h"
#include "agent/methods.h"
#include "agent/retention.h"
#include "agent/ring_writer.h"
#include "base/clock.h"

#define CANARIES 16
#define SPACING 100 // the gap between two sweeps, or two thinnings, is this many times the CPU time of one
#define REST_AFTER_FAILURE (10 * SECOND)
#define MIN_SPARING_GAP (500 * MILLISECOND)
#define MAX_SPARING_GAP (5 * SECOND)

struct canary {
    jweak reference;
    uint32_t pauses; // the number of GC pauses before it was allocated
};

static _Atomic uint32_t pauses, collections;
static uint64_t pause_started_ns;

// Only the agent's thread uses this state.
static struct {
    bool live;
    bool always_whole;    // any GC that clears a canary has examined the whole heap
    bool spares_canaries; // allocate few: each gets promoted, and takes a page of the old generation
    uint64_t started_ns;
    struct canary canaries[CANARIES]; // the oldest first
    size_t canary_count;
    jweak loader;
    uint32_t examined_pauses, wholly_examined_pauses;
    bool sweep_due;
    uint32_t swept_pauses;
    uint64_t next_sweep_ns, next_thinning_ns, next_canary_ns;
} state;

void JNICALL gc__on_start(__attribute__((unused)) jvmtiEnv *env)
{
    methods__invalidate();
    if (!callback_guard__enter())
        return;
    channel->pause_started_ns = pause_started_ns = clock_now_ns();
    callback_guard__leave();
}

void JNICALL gc__on_finish(__attribute__((unused)) jvmtiEnv *env)
{
    methods__invalidate();
    if (!callback_guard__enter())
        return;
    if (request.features & WIRE_LIVE)
        humongous__check();
    pauses++;
    struct wire_pause pause = { .time_ns = pause_started_ns };
    pause.duration_ns = clock_now_ns() - pause.time_ns;
    if (pause.time_ns && !ring_writer__send(WIRE_PAUSE, &pause, sizeof(pause), NULL))
        ring_writer__count_loss(WIRE_LOST_PAUSES);
    pause_started_ns = 0;
    if (request.features & WIRE_LIVE)
        ring_writer__wake_agent();
    callback_guard__leave();
}

struct wire_progress gc__progress(void)
{
    return (struct wire_progress){ .pauses = pauses, .collections = collections };
}

// Turns a local reference into a weak one. After a failure it allocates no canary for a while, so that the agent does
// not trigger GC after GC in a full heap.
static jweak weaken(JNIEnv *jni, jobject object)
{
    jweak reference = jvm__threw(jni) || !object ? NULL : JNI(NewWeakGlobalRef, object);
    if (jvm__threw(jni) || !reference)
        state.next_canary_ns = clock_now_ns() + REST_AFTER_FAILURE;
    if (object)
        JNI(DeleteLocalRef, object);
    return reference;
}

// The JVM registers a loader when it is first asked for a class. This one has no parent and defines nothing.
static jobject new_loader(JNIEnv *jni)
{
    if (JNI(PushLocalFrame, 8) != JNI_OK)
        return NULL;
    jclass class = jvm__find_class(jni, "java/security/SecureClassLoader");
    jmethodID make = class ? JNI(GetMethodID, class, "<init>", "(Ljava/lang/ClassLoader;)V") : NULL;
    jmethodID for_name = make ? JNI(GetStaticMethodID, java.class_class, "forName",
                                    "(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;")
                              : NULL;
    jstring name = for_name ? JNI(NewStringUTF, "java.lang.Object") : NULL;
    jobject loader = name ? JNI(NewObject, class, make, NULL) : NULL;
    if (!jvm__threw(jni) && loader)
        JNI(CallStaticObjectMethod, java.class_class, for_name, name, JNI_FALSE, loader);
    return JNI(PopLocalFrame, jvm__threw(jni) ? NULL : loader);
}

static void add_canary(JNIEnv *jni)
{
    if (clock_now_ns() < state.next_canary_ns)
        return;
    if (!state.loader && !state.always_whole)
        state.loader = weaken(jni, new_loader(jni));

    struct canary canary = { .pauses = pauses };
    if (state.canary_count > 0 && state.canaries[state.canary_count - 1].pauses == canary.pauses)
        return;
    canary.reference = weaken(jni, JNI(AllocObject, java.object));
    if (!canary.reference)
        return;
    if (state.canary_count == CANARIES) {
        // Drop every second canary. The oldest stays, since a GC cycle under way will clear it.
        for (size_t i = 0; i < CANARIES; i++)
            if (i % 2)
                JNI(DeleteWeakGlobalRef, state.canaries[i].reference);
            else
                state.canaries[i / 2] = state.canaries[i];
        state.canary_count = CANARIES / 2;
    }
    state.canaries[state.canary_count++] = canary;
    if (state.spares_canaries) {
        uint64_t now_ns = clock_now_ns();
        state.next_canary_ns = now_ns + MIN(MAX((now_ns - state.started_ns) / 4, MIN_SPARING_GAP), MAX_SPARING_GAP);
    }
}

static void forget_canaries(JNIEnv *jni, size_t count)
{
    for (size_t i = 0; i < count; i++)
        JNI(DeleteWeakGlobalRef, state.canaries[i].reference);
    state.canary_count -= count;
    memmove(state.canaries, state.canaries + count, state.canary_count * sizeof(state.canaries[0]));
}

static void note_whole_collection(void)
{
    state.wholly_examined_pauses = state.examined_pauses;
    state.sweep_due = true;
}

static void check_canaries(JNIEnv *jni)
{
    bool whole = state.loader && JNI(IsSameObject, state.loader, NULL);
    size_t cleared = state.canary_count;
    while (cleared > 0 && !JNI(IsSameObject, state.canaries[cleared - 1].reference, NULL))
        cleared--;
    if (cleared > 0) {
        state.examined_pauses = state.canaries[cleared - 1].pauses + 1;
        state.sweep_due = true;
        collections++;
        forget_canaries(jni, cleared);
    } else if (state.canary_count == 0 && pauses != state.swept_pauses) {
        state.sweep_due = true; // without a canary, as in a full heap, a sweep can still find dead objects
    }
    if (whole) {
        JNI(DeleteWeakGlobalRef, state.loader);
        state.loader = NULL;
    }
    if (whole || (cleared > 0 && state.always_whole))
        note_whole_collection();
}

void gc__measure_heap(JNIEnv *jni)
{
    jobject runtime = JNI(CallStaticObjectMethod, java.runtime, java.runtime_get);
    if (jvm__threw(jni) || !runtime)
        return;
    jlong total = JNI(CallLongMethod, runtime, java.total_memory);
    jlong unused = jvm__threw(jni) ? -1 : JNI(CallLongMethod, runtime, java.free_memory);
    if (!jvm__threw(jni) && unused >= 0 && unused <= total) {
        channel->heap_committed = total;
        channel->heap_used = total - unused;
    }
    JNI(DeleteLocalRef, runtime);
}

// The cost is measured in CPU time, since the work may have been held up by a GC pause.
static uint64_t next_turn_ns(uint64_t started_cpu_ns)
{
    return clock_now_ns() + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - started_cpu_ns) * SPACING;
}

static void sweep(JNIEnv *jni)
{
    struct wire_swept swept = {
        .time_ns = clock_now_ns(),
        .progress = gc__progress(),
        .examined_pauses = state.examined_pauses,
        .wholly_examined_pauses = state.wholly_examined_pauses,
        .heap_used = channel->heap_used,
    };
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    state.swept_pauses = swept.progress.pauses;
    state.sweep_due = !live_objects__sweep(jni) || !ring_writer__send(WIRE_SWEPT, &swept, sizeof(swept), NULL);
    state.next_sweep_ns = next_turn_ns(cpu_ns);
}

static void thin(JNIEnv *jni)
{
    retention__observe(channel->heap_used, pauses);
    if (clock_now_ns() < state.next_thinning_ns)
        return;
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    live_objects__thin(jni, state.wholly_examined_pauses);
    state.next_thinning_ns = next_turn_ns(cpu_ns);
}

void gc__follow(JNIEnv *jni, bool urgent)
{
    if (!state.live)
        return;
    check_canaries(jni);
    add_canary(jni);
    gc__measure_heap(jni);
    if (state.sweep_due && (urgent || clock_now_ns() >= state.next_sweep_ns))
        sweep(jni);
    thin(jni);
}

void gc__force(JNIEnv *jni)
{
    if (!state.live)
        return;
    gc__follow(jni, false);
    uint32_t before = pauses;
    bool has_canary = state.canary_count > 0 && state.canaries[state.canary_count - 1].pauses == before;
    if (!JVMTI(ForceGarbageCollection)) {
        ring_writer__count_loss(WIRE_LOST_TO_THE_JVM);
    } else if (pauses != before) {
        check_canaries(jni);
        if (!has_canary && state.examined_pauses <= before)
            state.examined_pauses = before + 1;
        note_whole_collection(); // needed where classes are never unloaded, so that the loader canary stays
    }
    gc__follow(jni, true);
}

static bool is_on(const char *flag)
{
    const bool *value = hotspot__flag(flag);
    return value && *value;
}

// JDK 21 to 23 have the ZGenerational flag. In later releases ZGC is always generational.
static bool is_generational_zgc(void)
{
    jint version = 0;
    if (!is_on("UseZGC") || hotspot__flag("ZGenerational"))
        return is_on("UseZGC") && is_on("ZGenerational");
    return JVMTI(GetVersionNumber, &version) && (version & JVMTI_VERSION_MASK_MAJOR) >> JVMTI_VERSION_SHIFT_MAJOR > 21;
}

static bool is_shenandoah_without_generations(void)
{
    const char *const *mode = hotspot__flag("ShenandoahGCMode");
    return is_on("UseShenandoahGC") && (!mode || !*mode || strcmp(*mode, "generational") != 0);
}

void gc__start(JNIEnv *jni, bool live)
{
    pauses = collections = 0;
    pause_started_ns = 0;
    state.live = live;
    if (live) {
        state.always_whole = is_on("UseZGC") || is_shenandoah_without_generations();
        humongous__start();
        state.spares_canaries = is_generational_zgc();
        state.started_ns = clock_now_ns();
        retention__start(state.spares_canaries);
    }
    if (JVMTI(AddCapabilities, CAPABILITY(can_generate_garbage_collection_events))) {
        jvm__enable_event(JVMTI_EVENT_GARBAGE_COLLECTION_START);
        jvm__enable_event(JVMTI_EVENT_GARBAGE_COLLECTION_FINISH);
    }
    gc__follow(jni, false);
}

void gc__stop(JNIEnv *jni)
{
    forget_canaries(jni, state.canary_count);
    if (state.loader)
        JNI(DeleteWeakGlobalRef, state.loader);
    memset(&state, 0, sizeof(state));
}
