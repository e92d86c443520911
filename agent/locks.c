#include "agent/locks.h"

#include <pthread.h>

#include "agent/callback_guard.h"
#include "agent/hotspot.h"
#include "agent/park_hook.h"
#include "agent/samples.h"
#include "agent/threads.h"
#include "base/clock.h"

#define MONITOR_EVENTS CAPABILITY(can_generate_monitor_events)

static _Atomic bool watching_parks;
static _Atomic uint64_t started_ns;

// Who held the monitor when this thread began to wait for it.
static pthread_key_t holder_key;
static bool has_key;

static void send_wait(JNIEnv *jni, enum wire_type type, jthread thread, jobject object, uint64_t start_ns,
                      struct wire_wait wait)
{
    jint hash = 0;
    if (JVMTI(GetObjectHashCode, object, &hash))
        wait.hash = hash;
    threads__announce(jni, thread);
    jclass class = JNI(GetObjectClass, object);
    struct sample sample = { .type = type, .class = jvm__class_name(jni, class) };
    JNI(DeleteLocalRef, class);
    sample.head.time_ns = start_ns;
    sample.head.wait = wait;
    sample__send(jni, thread, &sample);
}

void JNICALL locks__on_contended(__attribute__((unused)) jvmtiEnv *env, JNIEnv *jni, jthread thread,
                                 __attribute__((unused)) jobject object)
{
    if (!callback_guard__enter())
        return;
    // JVMTI's storage follows a virtual thread to the carrier on which it gets the monitor.
    JVMTI_ERROR_IN(jvmti, SetThreadLocalStorage, NULL, (void *)clock_now_ns());
    if (has_key && jvmti_call__is_valid_ref(thread) && !JNI(ExceptionCheck))
        pthread_setspecific(holder_key, (void *)hotspot__owner_of_pending_monitor(jvm__thread_address(jni, thread)));
    callback_guard__leave();
}

void JNICALL locks__on_entered(__attribute__((unused)) jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object)
{
    if (!callback_guard__enter())
        return;
    void *stored;
    if (JVMTI_GET(stored, GetThreadLocalStorage, NULL, &stored)) {
        JVMTI_ERROR_IN(jvmti, SetThreadLocalStorage, NULL, NULL);
        uint64_t start_ns = (uintptr_t)stored;
        struct wire_wait wait = { .duration_ns = clock_now_ns() - start_ns };
        if (wait.duration_ns >= request.lock_ns && start_ns >= started_ns && jvmti_call__is_valid_ref(thread) &&
            jvmti_call__is_valid_ref(object) && !JNI(ExceptionCheck)) {
            if (has_key && jvm__thread_address(jni, thread))
                wait.holder = (uintptr_t)pthread_getspecific(holder_key);
            send_wait(jni, WIRE_MONITOR, thread, object, start_ns, wait);
        }
    }
    callback_guard__leave();
}

static uint64_t timeout_of(jboolean absolute, jlong time)
{
    if (!absolute || time <= 0)
        return time > 0 ? time : 0;
    uint64_t now_ms = clock_read_ns(CLOCK_REALTIME) / MILLISECOND;
    uint64_t left_ms = (uint64_t)time > now_ms ? time - now_ms : 0;
    return left_ms < INT64_MAX / MILLISECOND ? left_ms * MILLISECOND : INT64_MAX;
}

// Replaces Unsafe.park. It runs as a native method, so the JVM frees its local references. The thread stays outside the
// callback guard while it is parked.
static void JNICALL park(JNIEnv *jni, jobject unsafe, jboolean absolute, jlong time)
{
    jthread thread = NULL;
    jobject blocker = NULL, holder = NULL;
    if (watching_parks && JVMTI_GET(thread, GetCurrentThread, &thread))
        blocker = JNI(GetObjectField, thread, java.park_blocker);
    if (!blocker) {
        park_hook__call_next(jni, unsafe, absolute, time);
        return;
    }
    if (java.owner && JNI(IsInstanceOf, blocker, java.ownable))
        holder = JNI(GetObjectField, blocker, java.owner);
    struct wire_wait wait = { .timeout_ns = timeout_of(absolute, time) };
    uint64_t start_ns = clock_now_ns();

    park_hook__call_next(jni, unsafe, absolute, time);

    wait.duration_ns = clock_now_ns() - start_ns;
    if (!callback_guard__enter())
        return;
    if (watching_parks && wait.duration_ns >= request.lock_ns && start_ns >= started_ns && !JNI(ExceptionCheck)) {
        wait.holder = holder ? jvm__thread_id(jni, holder) : 0;
        send_wait(jni, WIRE_PARK, thread, blocker, start_ns, wait);
    }
    callback_guard__leave();
}

uint32_t locks__start(JNIEnv *jni)
{
    started_ns = clock_now_ns();
    if (!has_key)
        has_key = pthread_key_create(&holder_key, NULL) == 0;
    watching_parks = request.features & WIRE_PARKS && java.park_blocker && park_hook__install(jni, park);

    bool monitors = request.features & WIRE_MONITORS && JVMTI(AddCapabilities, MONITOR_EVENTS) &&
                    jvm__enable_event(JVMTI_EVENT_MONITOR_CONTENDED_ENTERED) &&
                    jvm__enable_event(JVMTI_EVENT_MONITOR_CONTENDED_ENTER);
    return (monitors ? WIRE_MONITORS : 0) | (watching_parks ? WIRE_PARKS : 0);
}

void locks__stop(void)
{
    watching_parks = false;
}
