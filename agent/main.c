// The agent's JVMTI entry points, and its thread. Between sessions that thread is detached from the JVM, and sleeps on
// a futex until weft wakes it.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/allocations.h"
#include "agent/gc.h"
#include "agent/locks.h"
#include "agent/malloc_session.h"
#include "agent/park_hook.h"
#include "agent/ring_writer.h"
#include "agent/session.h"
#include "agent/span_classes.h"
#include "agent/stack_copy.h"
#include "agent/threads.h"

static JavaVM *the_vm;
static bool has_thread;

static void *serve(__attribute__((unused)) void *argument)
{
    prctl(PR_SET_NAME, "weft agent");
    for (uint32_t served = 0; !session__jvm_is_exiting();) {
        uint32_t wakeups = channel->wakeups, wanted = channel->wanted;
        if (wanted == served || wanted == 0)
            futex_wait(&channel->wakeups, wakeups, 0);
        else
            session__run(the_vm, served = wanted);
    }
    return NULL;
}

static bool start_thread(void)
{
    pthread_t thread;
    if (!has_thread && jvm__start_thread(&thread, serve, NULL)) {
        pthread_detach(thread);
        has_thread = true;
    }
    return has_thread;
}

static void JNICALL on_init(__attribute__((unused)) jvmtiEnv *env, JNIEnv *jni, __attribute__((unused)) jthread thread)
{
    if (channel && start_thread())
        session__await_start(jni);
}

static void JNICALL on_class_prepare(jvmtiEnv *env, JNIEnv *jni, jthread thread, jclass class)
{
    stack_copy__note_new_class();
    span_classes__on_prepare(env, jni, thread, class);
}

static bool join(JavaVM *vm)
{
    static const jvmtiEventCallbacks callbacks = {
        .VMInit = on_init,
        .VMDeath = session__on_death,
        .ThreadStart = session__on_thread_start,
        .ThreadEnd = threads__on_end,
        .ClassPrepare = on_class_prepare,
        .NativeMethodBind = park_hook__on_bind,
        .MonitorContendedEnter = locks__on_contended,
        .MonitorContendedEntered = locks__on_entered,
        .GarbageCollectionStart = gc__on_start,
        .GarbageCollectionFinish = gc__on_finish,
        .SampledObjectAlloc = allocations__on_sample,
    };
    the_vm = vm;
    if (!jvmti &&
        ((*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) != JNI_OK || !jvmti_call__is_valid_ref(jvmti))) {
        jvmti = NULL;
        return false;
    }
    return JVMTI(SetEventCallbacks, &callbacks, sizeof(callbacks)) &&
           JVMTI(SetEventNotificationMode, JVMTI_ENABLE, JVMTI_EVENT_VM_DEATH, NULL);
}

// A JVM may pass its options on to other JVMs, which can start long after weft has gone. In those the agent stays idle.
static bool is_wanted_now(const char *options, struct wire_request *wanted)
{
    int weft_pid;
    return options &&
           sscanf(options, WIRE_START_FORMAT, &weft_pid, &wanted->features, &wanted->allocation_interval,
                  &wanted->live_objects, &wanted->max_frames, &wanted->lock_ns, &wanted->roots_ns,
                  &wanted->id_bytes) == 8 &&
           weft_pid > 0 && (kill(weft_pid, 0) == 0 || errno == EPERM);
}

// Never fails, since the JVM would not start.
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, __attribute__((unused)) void *reserved)
{
    if (options && strcmp(options, WIRE_TRIAL) == 0)
        _exit(WIRE_TRIAL_STATUS);
    if (malloc_session__is_asked_for(options)) {
        malloc_session__open(options, (const void *)(*vm)->GetEnv);
        return JNI_OK;
    }
    struct wire_request wanted = { 0 };
    if (!channel && join(vm) && JVMTI(SetEventNotificationMode, JVMTI_ENABLE, JVMTI_EVENT_VM_INIT, NULL))
        ring_writer__open(is_wanted_now(options, &wanted) ? &wanted : NULL);
    return JNI_OK;
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, __attribute__((unused)) void *reserved)
{
    if (malloc_session__is_asked_for(options))
        return malloc_session__open(options, (const void *)(*vm)->GetEnv);
    if (!join(vm))
        return WIRE_LOAD_TOO_EARLY;
    if (!channel && !ring_writer__open(NULL))
        return WIRE_LOAD_NO_CHANNEL;
    return start_thread() ? WIRE_LOADED : WIRE_LOAD_NO_THREAD;
}
