// A weak reference that is still set proves nothing until a collection has looked at its object, and JVMTI tells only
// of pauses: G1 has some that look at no new object, and generational ZGC clears weak references in no minor cycle.
// So the agent plants canaries, objects that are garbage from the start. When one is cleared, a collection has looked
// at all that was allocated before the first pause after its planting.
//
// A second kind of canary dies only when the whole heap is collected: a class loader that the JVM has registered.
#include "agent/collections.h"

#include <string.h>

#include "agent/channel.h"
#include "agent/gate.h"
#include "agent/hotspot.h"
#include "agent/methods.h"
#include "agent/tracked.h"
#include "base/clock.h"

#define CANARIES 16
#define SWEEP_SPACING 100 // times as long as a sweep takes
#define REST_AFTER_FAILURE (10 * SECOND)

struct canary {
    jweak reference;
    uint32_t pauses; // before it was planted
};

static _Atomic uint32_t pauses, collections;
static uint64_t pause_started_ns;

// The agent's thread alone uses these.
static struct {
    bool live;
    struct canary canaries[CANARIES]; // the oldest first
    size_t canary_count;
    jweak loader;
    uint32_t examined_pauses, wholly_examined_pauses;
    bool sweep_due;
    uint64_t next_sweep_ns, next_planting_ns;
} state;

void JNICALL collections__on_start(__attribute__((unused)) jvmtiEnv *env)
{
    methods__doubt();
    if (!gate__enter())
        return;
    channel->pause_started_ns = pause_started_ns = clock_now_ns();
    gate__leave();
}

void JNICALL collections__on_finish(__attribute__((unused)) jvmtiEnv *env)
{
    methods__doubt();
    if (!gate__enter())
        return;
    struct wire_pause pause = { .time_ns = pause_started_ns, .number = ++pauses };
    pause.duration_ns = clock_now_ns() - pause.time_ns;
    if (pause.time_ns && !channel__send(WIRE_PAUSE, &pause, sizeof(pause), NULL))
        channel__lose(WIRE_LOST_PAUSES);
    pause_started_ns = 0;
    if (request.features & WIRE_LIVE)
        channel__ring();
    gate__leave();
}

struct wire_progress collections__progress(void)
{
    return (struct wire_progress){ .pauses = pauses, .collections = collections };
}

// Takes over a local reference. When the heap is full, the agent must not be what sets off collection after collection.
static jweak weaken(JNIEnv *jni, jobject object)
{
    jweak reference = jvm__threw(jni) || !object ? NULL : JNI(NewWeakGlobalRef, object);
    if (jvm__threw(jni) || !reference)
        state.next_planting_ns = clock_now_ns() + REST_AFTER_FAILURE;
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

static void plant(JNIEnv *jni)
{
    if (clock_now_ns() < state.next_planting_ns)
        return;
    if (!state.loader)
        state.loader = weaken(jni, new_loader(jni));

    struct canary canary = { .pauses = pauses };
    if (state.canary_count > 0 && state.canaries[state.canary_count - 1].pauses == canary.pauses)
        return;
    canary.reference = weaken(jni, JNI(AllocObject, java.object));
    if (!canary.reference)
        return;
    if (state.canary_count == CANARIES) {
        // Keep the oldest, which a cycle under way will clear, and the latest. Lose every other one between.
        for (size_t i = 0; i < CANARIES; i++)
            if (i % 2)
                JNI(DeleteWeakGlobalRef, state.canaries[i].reference);
            else
                state.canaries[i / 2] = state.canaries[i];
        state.canary_count = CANARIES / 2;
    }
    state.canaries[state.canary_count++] = canary;
}

static void forget_canaries(JNIEnv *jni, size_t count)
{
    for (size_t i = 0; i < count; i++)
        JNI(DeleteWeakGlobalRef, state.canaries[i].reference);
    state.canary_count -= count;
    memmove(state.canaries, state.canaries + count, state.canary_count * sizeof(state.canaries[0]));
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
    }
    if (whole) {
        JNI(DeleteWeakGlobalRef, state.loader);
        state.loader = NULL;
        state.wholly_examined_pauses = state.examined_pauses;
        state.sweep_due = true;
    }
}

static void sweep(JNIEnv *jni)
{
    struct wire_swept swept = {
        .time_ns = clock_now_ns(),
        .progress = collections__progress(),
        .examined_pauses = state.examined_pauses,
        .wholly_examined_pauses = state.wholly_examined_pauses,
        .humongous_bytes = hotspot.humongous_bytes,
    };
    // By CPU time, since a sweep may have to sit out a pause.
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    state.sweep_due = !tracked__sweep(jni) || !channel__send(WIRE_SWEPT, &swept, sizeof(swept), NULL);
    state.next_sweep_ns = swept.time_ns + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * SWEEP_SPACING;
}

void collections__follow(JNIEnv *jni, bool urgent)
{
    if (!state.live)
        return;
    check_canaries(jni);
    plant(jni);
    if (state.sweep_due && (urgent || clock_now_ns() >= state.next_sweep_ns))
        sweep(jni);
}

void collections__force(JNIEnv *jni)
{
    if (!state.live)
        return;
    collections__follow(jni, false);
    if (JVMTI(ForceGarbageCollection)) {
        check_canaries(jni);
        state.wholly_examined_pauses = state.examined_pauses; // also where classes are never unloaded
    } else {
        channel__lose(WIRE_LOST_TO_THE_JVM);
    }
    collections__follow(jni, true);
}

void collections__start(JNIEnv *jni, bool live)
{
    pauses = collections = 0;
    pause_started_ns = 0;
    state.live = live;
    if (JVMTI(AddCapabilities, CAPABILITY(can_generate_garbage_collection_events))) {
        jvm__listen(JVMTI_EVENT_GARBAGE_COLLECTION_START);
        jvm__listen(JVMTI_EVENT_GARBAGE_COLLECTION_FINISH);
    }
    collections__follow(jni, false);
}

void collections__stop(JNIEnv *jni)
{
    forget_canaries(jni, state.canary_count);
    if (state.loader)
        JNI(DeleteWeakGlobalRef, state.loader);
    memset(&state, 0, sizeof(state));
}
