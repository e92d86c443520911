#include "agent/allocations.h"

#include <pthread.h>

#include "agent/collections.h"
#include "agent/gate.h"
#include "agent/samples.h"
#include "agent/threads.h"
#include "agent/tracked.h"
#include "base/clock.h"

#define SAMPLER CAPABILITY(can_generate_sampled_object_alloc_events)
#define JVM_DEFAULT_INTERVAL (512 * 1024)
#define PRIMING_STEP (16 << 10)
#define PRIMING_MOST (16 << 20)

struct allocation {
    struct sample sample;
    struct tracked_object object; // this thread's to discard, unless the table takes it
};

static bool holding;
static _Atomic pthread_t priming; // until that thread is first sampled

bool allocations__start(void)
{
    // Before JVMTI 11 the capability's bit is unused, and the function table shorter.
    jint version = 0;
    if (!JVMTI(GetVersionNumber, &version) || version < JVMTI_VERSION_11) {
        channel->sampler_error = 0;
        return false;
    }
    jvmtiError error = JVMTI_ERROR_IN(jvmti, AddCapabilities, SAMPLER);
    holding = error == JVMTI_ERROR_NONE;
    if (!error)
        error = JVMTI_ERROR_IN(jvmti, SetHeapSamplingInterval, (jint)request.allocation_interval);
    if (!error && !jvm__listen(JVMTI_EVENT_SAMPLED_OBJECT_ALLOC))
        error = JVMTI_ERROR_INTERNAL;
    channel->sampler_error = error;
    return !error;
}

void allocations__stop(void)
{
    if (!holding)
        return;
    JVMTI_ERROR_IN(jvmti, SetHeapSamplingInterval, JVM_DEFAULT_INTERVAL);
    holding = !JVMTI(RelinquishCapabilities, SAMPLER);
}

void allocations__prime(JNIEnv *jni)
{
    priming = pthread_self();
    for (int done = 0; priming && done < PRIMING_MOST; done += PRIMING_STEP) {
        jbyteArray garbage = JNI(NewByteArray, PRIMING_STEP);
        if (jvm__threw(jni) || !garbage)
            break;
        JNI(DeleteLocalRef, garbage);
    }
    priming = 0;
}

static void track(struct sample *sample, uint32_t site)
{
    struct allocation *allocation = (struct allocation *)sample;
    tracked__add(&allocation->object, site, &sample->head.allocation);
}

static void prepare_to_track(JNIEnv *jni, struct allocation *allocation, jobject object, jclass class)
{
    struct sample *sample = &allocation->sample;
    sample->on_sending = track;
    sample->head.allocation.progress = collections__progress();
    allocation->object = tracked__prepare(jni, object, class, sample->class.signature, &sample->head.allocation);
}

void JNICALL allocations__on_sample(__attribute__((unused)) jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object,
                                    jclass class, jlong size)
{
    if (priming && priming == pthread_self()) {
        priming = 0;
        return;
    }
    if (!gate__enter())
        return;
    // An exception that is on its way is the application's, and rules out nearly all of JNI.
    if (JNI(ExceptionCheck) || !guard__real(object)) {
        channel__lose(WIRE_LOST_TO_THE_JVM);
        gate__leave();
        return;
    }
    threads__introduce(jni, thread);
    struct allocation allocation = { .sample = { .type = WIRE_ALLOCATION, .class = jvm__class_name(jni, class) } };
    allocation.sample.head.time_ns = clock_now_ns();
    allocation.sample.head.allocation = (struct wire_allocation){ .size = size, .slot = WIRE_NONE, .array_length = -1 };
    if (request.features & WIRE_LIVE)
        prepare_to_track(jni, &allocation, object, class);
    sample__send(jni, &allocation.sample);
    tracked__discard(jni, &allocation.object);
    gate__leave();
}
