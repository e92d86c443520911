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
    struct tracked_object object; // its reference is this thread's to delete, unless the table takes it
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
    allocation->object.site = site;
    allocation->object.reference = tracked__add(allocation->object, &sample->head.allocation);
}

static void prepare_to_track(JNIEnv *jni, struct allocation *allocation, jobject object)
{
    struct sample *sample = &allocation->sample;
    uint64_t size = sample->head.allocation.size;
    sample->on_sending = track;
    sample->head.allocation.progress = collections__progress();
    allocation->object.rank = tracked__draw_rank();
    if (!tracked__admits(allocation->object.rank))
        return;

    allocation->object.kilobytes = (size > request.allocation_interval ? size : request.allocation_interval) / 1024 + 1;
    if (sample->class.signature && sample->class.signature[0] == '[')
        sample->head.allocation.array_length = JNI(GetArrayLength, object);
    allocation->object.reference = JNI(NewWeakGlobalRef, object);
    if (jvm__threw(jni))
        channel__lose(WIRE_LOST_TO_THE_JVM);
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
        prepare_to_track(jni, &allocation, object);
    sample__send(jni, &allocation.sample);
    if (allocation.object.reference)
        JNI(DeleteWeakGlobalRef, allocation.object.reference);
    gate__leave();
}
