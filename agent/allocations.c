#include "agent/allocations.h"

#include <pthread.h>

#include "agent/callback_guard.h"
#include "agent/gc.h"
#include "agent/live_objects.h"
#include "agent/sampler.h"
#include "agent/samples.h"
#include "agent/stack_copy.h"
#include "agent/thread_bytes.h"
#include "agent/threads.h"
#include "base/clock.h"

#define SAMPLER CAPABILITY(can_generate_sampled_object_alloc_events)
#define FIRST_JDK_WITH_SAMPLER 11
#define JVM_DEFAULT_INTERVAL (512 * 1024)
#define LARGE_OBJECT_BYTES (64 << 10)
#define PRIMING_STEP (16 << 10)
#define MAX_PRIMING (16 << 20)

struct allocation {
    struct sample sample;
    struct tracked_object object; // this thread must discard it, unless the live-object table takes it
};

static bool holding;
static _Atomic pthread_t priming; // the thread in allocations__prime, until it is first sampled

uint32_t allocations__start(JavaVM *vm, JNIEnv *jni)
{
    // Before JVMTI 11 the capability's bit is unused, and the function table shorter.
    if (jvm__release() < FIRST_JDK_WITH_SAMPLER) {
        channel->sampler_error = 0;
        return 0;
    }
    jvmtiError error = JVMTI_ERROR_IN(jvmti, AddCapabilities, SAMPLER);
    holding = error == JVMTI_ERROR_NONE;
    if (!error && !jvm__enable_event(JVMTI_EVENT_SAMPLED_OBJECT_ALLOC))
        error = JVMTI_ERROR_INTERNAL;
    bool weighs = !error && sampler__start(vm, jni);
    if (!error)
        error = JVMTI_ERROR_IN(jvmti, SetHeapSamplingInterval, (jint)request.allocation_interval);
    channel->sampler_error = error;
    uint32_t extras = weighs ? WIRE_WEIGHTS | (stack_copy__start() ? WIRE_STACK_COPIES : 0) : 0;
    return error ? 0 : (request.features & WIRE_SAMPLED) | extras;
}

void allocations__stop(void)
{
    if (!holding)
        return;
    JVMTI_ERROR_IN(jvmti, SetHeapSamplingInterval, JVM_DEFAULT_INTERVAL);
    holding = !JVMTI(RelinquishCapabilities, SAMPLER);
}

static void count_from_now(JNIEnv *jni)
{
    if (!callback_guard__enter())
        return;
    sampler__begin_thread(jni);
    callback_guard__leave();
}

void allocations__prime(JNIEnv *jni)
{
    count_from_now(jni);
    priming = pthread_self();
    for (int done = 0; priming && done < MAX_PRIMING; done += PRIMING_STEP) {
        jbyteArray garbage = JNI(NewByteArray, PRIMING_STEP);
        if (jvm__threw(jni) || !garbage)
            break;
        JNI(DeleteLocalRef, garbage);
    }
    if (priming)
        count_from_now(jni);
    priming = 0;
}

static void track(struct sample *sample, uint32_t site)
{
    struct allocation *allocation = (struct allocation *)sample;
    live_objects__add(&allocation->object, site, &sample->head.allocation);
}

static void prepare_to_track(JNIEnv *jni, struct allocation *allocation, jobject object, jclass class)
{
    struct sample *sample = &allocation->sample;
    sample->on_sending = track;
    sample->head.allocation.progress = gc__progress();
    allocation->object = live_objects__prepare(jni, object, class, sample->class.signature, &sample->head.allocation);
}

static void send(JNIEnv *jni, jthread thread, jobject object, jclass class, struct wire_allocation info)
{
    // A pending exception belongs to the application, and forbids nearly all JNI calls.
    if (JNI(ExceptionCheck) || !jvmti_call__is_valid_ref(object)) {
        ring_writer__count_loss(WIRE_LOST_TO_THE_JVM);
        return;
    }
    threads__announce(jni, thread);
    struct allocation allocation = { .sample = { .type = WIRE_ALLOCATION, .class = jvm__class_name(jni, class) } };
    allocation.sample.head.time_ns = clock_now_ns();
    allocation.sample.head.allocation = info;
    if (request.features & WIRE_LIVE)
        prepare_to_track(jni, &allocation, object, class);
    // A large object may be the last before the JVM is killed for its memory, and a copy is of no use after that.
    // Thinning by site and the search for roots need the site.
    allocation.sample.may_copy =
        info.size < LARGE_OBJECT_BYTES && allocation.object.charge.pool == POOL_NONE && !request.roots_ns;
    sample__send(jni, thread, &allocation.sample);
    live_objects__discard(jni, &allocation.object);
}

void JNICALL allocations__on_sample(__attribute__((unused)) jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object,
                                    jclass class, jlong size)
{
    if (priming && priming == pthread_self()) {
        priming = 0;
        count_from_now(jni);
        return;
    }
    if (thread_bytes__take_trial(jni, size) || !callback_guard__enter())
        return;
    struct wire_allocation info = { .size = size, .slot = WIRE_NONE, .array_length = -1 };
    if (sampler__weigh(jni, size, &info.weight))
        send(jni, thread, object, class, info);
    callback_guard__leave();
}
