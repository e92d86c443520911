// If the JVM exits during a recording, a final heap snapshot that needs the GC cannot wait for VMDeath, by which time
// the concurrent GCs have stopped. So the session registers a shutdown hook, a thread with nothing to run, and takes
// the snapshot during that thread's ThreadStart event.
#include "agent/session.h"

#include "agent/allocations.h"
#include "agent/callback_guard.h"
#include "agent/gc.h"
#include "agent/hotspot.h"
#include "agent/java_stacks.h"
#include "agent/jmethodid_budget.h"
#include "agent/live_objects.h"
#include "agent/locks.h"
#include "agent/methods.h"
#include "agent/named_stacks.h"
#include "agent/ring_writer.h"
#include "agent/roots.h"
#include "agent/sampler.h"
#include "agent/span_classes.h"
#include "agent/spans.h"
#include "agent/stack_copy.h"
#include "agent/threads.h"
#include "base/clock.h"

#define TICK (250 * MILLISECOND)
#define SILENT_TICKS 40 // counted and not timed, since weft may have been frozen together with the JVM
#define START_TIMEOUT (2 * SECOND)
#define DEATH_TIMEOUT (500 * MILLISECOND)
#define FINAL_SNAPSHOT_TIMEOUT (60 * SECOND)
#define LOCAL_REFERENCES 32

enum exit_stage { EXIT_NONE, EXIT_HOOKS, EXIT_DEATH };

struct session {
    JavaVM *vm;
    JNIEnv *jni;
    uint32_t number;
    uint32_t granted;
    jobject runtime; // local to the whole session
    uint64_t heartbeat;
    uint32_t silent_ticks;
};

static _Atomic uint32_t running; // a futex
static _Atomic enum exit_stage exit_stage;
static _Atomic jobject exit_hook;

static void await_change(_Atomic uint32_t *word, uint32_t from, uint64_t timeout_ns)
{
    uint64_t deadline_ns = clock_now_ns() + timeout_ns;
    for (uint64_t now_ns; *word == from && (now_ns = clock_now_ns()) < deadline_ns;)
        futex_wait(word, from, deadline_ns - now_ns);
}

void session__await_start(JNIEnv *jni)
{
    if (channel->wanted)
        await_change(&channel->session, 0, START_TIMEOUT);
    if (channel->session && channel->granted & (WIRE_ALLOCATIONS | WIRE_LIVE))
        allocations__prime(jni);
}

static void end_for_exit(enum exit_stage stage, uint64_t timeout_ns)
{
    exit_stage = stage;
    ring_writer__wake_agent();
    await_change(&running, true, timeout_ns);
}

void JNICALL session__on_thread_start(__attribute__((unused)) jvmtiEnv *env, JNIEnv *jni, jthread thread)
{
    if (!jvmti_call__is_valid_ref(thread) || !callback_guard__enter())
        return;
    jobject hook = exit_hook;
    bool is_hook = hook && JNI(IsSameObject, thread, hook);
    uint64_t timeout_ns = FINAL_SNAPSHOT_TIMEOUT + request.roots_ns;
    threads__began(jni, thread);
    sampler__begin_thread(jni);
    callback_guard__leave();
    if (is_hook)
        end_for_exit(EXIT_HOOKS, timeout_ns);
}

void JNICALL session__on_death(__attribute__((unused)) jvmtiEnv *env, __attribute__((unused)) JNIEnv *jni)
{
    if (channel)
        end_for_exit(EXIT_DEATH, DEATH_TIMEOUT);
}

bool session__jvm_is_exiting(void)
{
    return exit_stage != EXIT_NONE;
}

static void add_exit_hook(const struct session *session)
{
    JNIEnv *jni = session->jni;
    jstring name = JNI(NewStringUTF, "weft final snapshot");
    jobject hook = name ? JNI(NewObject, java.thread, java.thread_new, name) : NULL;
    if (jvm__threw(jni) || !hook || !(exit_hook = JNI(NewGlobalRef, hook)))
        return;
    JNI(CallVoidMethod, session->runtime, java.add_hook, hook);
    jvm__threw(jni);
}

static void remove_exit_hook(const struct session *session)
{
    JNIEnv *jni = session->jni;
    jobject hook = atomic_exchange(&exit_hook, NULL);
    if (!hook)
        return;
    if (exit_stage == EXIT_NONE)
        JNI(CallBooleanMethod, session->runtime, java.remove_hook, hook);
    jvm__threw(jni);
    JNI(DeleteGlobalRef, hook);
}

static uint32_t clamp(uint32_t value, uint32_t max)
{
    return value < 1 ? 1 : value > max ? max : value;
}

static void read_request(void)
{
    request = channel->request;
    request.allocation_interval = clamp(request.allocation_interval, INT32_MAX);
    request.live_objects = clamp(request.live_objects, WIRE_MAX_OBJECTS);
    request.max_frames = clamp(request.max_frames, WIRE_MAX_FRAMES);
}

static enum wire_ending start(struct session *session)
{
    JNIEnv *jni = session->jni;
    if (!jvm__cache_ids(jni))
        return WIRE_UNFIT_JVM;
    session->runtime = JNI(CallStaticObjectMethod, java.runtime, java.runtime_get);
    if (jvm__threw(jni) || !session->runtime)
        return WIRE_UNFIT_JVM;
    if (!methods__start() || (request.features & WIRE_LIVE && !live_objects__start(request.live_objects)))
        return WIRE_NO_MEMORY;
    jmethodid_budget__start();
    if (!hotspot.stack_base)
        hotspot__init((const void *)(*session->vm)->GetEnv);
    channel->stack_base_offset = hotspot.stack_base;
    channel->stack_size_offset = hotspot.stack_size;
    gc__measure_heap(session->jni);

    // Events are enabled while the callback guard is still closed, so that no sample comes before the first GC canary.
    if (request.features & WIRE_SAMPLED)
        session->granted |= allocations__start(session->vm, jni);
    gc__start(jni, session->granted & WIRE_LIVE);
    if (request.features & (WIRE_MONITORS | WIRE_PARKS))
        session->granted |= locks__start(jni);
    session->granted |= WIRE_VIRTUAL_THREADS;
    if (request.features & WIRE_SPANS && spans__start(jni))
        session->granted |= WIRE_SPANS;
    if (named_stacks__start(jni))
        session->granted |= request.features & WIRE_JAVA_STACKS;
    java_stacks__start();
    if (session->granted & WIRE_LIVE && (request.features & WIRE_LIVE_GC || request.roots_ns))
        add_exit_hook(session);
    callback_guard__open();
    threads__start(jni);
    sampler__add_existing_threads(jni);
    if (session->granted & WIRE_SPANS)
        span_classes__start(jni);
    return WIRE_RUNNING;
}

// Before weft first connects to a session that began with the JVM, the missing file lock means nothing.
static bool weft_is_lost(struct session *session)
{
    uint64_t heartbeat = channel->heartbeat;
    session->silent_ticks = heartbeat == session->heartbeat ? session->silent_ticks + 1 : 0;
    session->heartbeat = heartbeat;
    return session->silent_ticks >= SILENT_TICKS || (heartbeat != 0 && !ring_writer__held());
}

static enum wire_ending run_once(struct session *session, bool tick)
{
    if (exit_stage != EXIT_NONE)
        return WIRE_JVM_EXITING;
    if (channel->stop == session->number)
        return WIRE_STOPPED;
    if (channel->wanted != session->number || (tick && weft_is_lost(session)))
        return WIRE_WEFT_LOST;
    if (session->granted & WIRE_JAVA_STACKS)
        java_stacks__answer(session->jni);
    gc__follow(session->jni, false);
    if (tick) {
        methods__invalidate(); // no JVMTI event reports a redefinition
        gc__measure_heap(session->jni);
        threads__rescan(session->jni);
    }
    return WIRE_RUNNING;
}

// This thread never returns to Java, so each iteration needs its own frame of local references.
static enum wire_ending serve(struct session *session)
{
    JNIEnv *jni = session->jni;
    for (uint64_t tick_ns = clock_now_ns() + TICK;;) {
        uint32_t wakeups = channel->wakeups;
        bool tick = clock_now_ns() >= tick_ns;
        if (JNI(PushLocalFrame, LOCAL_REFERENCES) != JNI_OK)
            return WIRE_NO_MEMORY;
        enum wire_ending ending = run_once(session, tick);
        JNI(PopLocalFrame, NULL);
        if (ending != WIRE_RUNNING)
            return ending;

        uint64_t now_ns = clock_now_ns();
        if (tick)
            tick_ns = now_ns + TICK;
        if (now_ns < tick_ns)
            futex_wait(&channel->wakeups, wakeups, tick_ns - now_ns);
    }
}

static void take_final_snapshot(const struct session *session)
{
    if (!(session->granted & WIRE_LIVE))
        return;
    bool may_pause = exit_stage != EXIT_DEATH;
    if (may_pause && request.features & WIRE_LIVE_GC)
        gc__force(session->jni);
    else
        gc__follow(session->jni, true);
    callback_guard__close();
    gc__measure_heap(session->jni);
    if (may_pause && request.roots_ns)
        roots__send(session->vm, session->jni, request.roots_ns);
}

static void stop(const struct session *session)
{
    JNIEnv *jni = session->jni;
    jvm__threw(jni);
    locks__stop();
    jvm__disable_events();
    allocations__stop();
    remove_exit_hook(session);
    threads__stop(jni);
    span_classes__stop(jni);
    gc__stop(jni);
    live_objects__stop(jni);
    methods__stop(jni);
}

static void announce(const struct session *session, enum wire_ending ending)
{
    channel->granted = session->granted;
    channel->ending = ending;
    channel->session = session->number;
    futex_wake(&channel->session);
}

void session__run(JavaVM *vm, uint32_t number)
{
    struct session session = { .vm = vm, .number = number };
    JavaVMAttachArgs arguments = { .version = JNI_VERSION_1_6, .name = "weft agent" };
    read_request();
    ring_writer__reset();
    if ((*vm)->AttachCurrentThreadAsDaemon(vm, (void **)&session.jni, &arguments) != JNI_OK) {
        announce(&session, WIRE_NO_MEMORY);
        return;
    }

    running = true;
    enum wire_ending ending = start(&session);
    announce(&session, ending);
    if (ending == WIRE_RUNNING)
        ending = serve(&session);
    if (ending == WIRE_STOPPED || ending == WIRE_JVM_EXITING)
        take_final_snapshot(&session);
    callback_guard__close();
    sampler__stop(session.jni);
    if (ending == WIRE_JVM_EXITING)
        stack_copy__await_walks();
    // A JVM that is exiting needs nothing released, and should not wait for that.
    if (exit_stage != EXIT_DEATH) {
        stop(&session);
        (*vm)->DetachCurrentThread(vm);
    }
    channel->ending = ending;
    running = false;
    futex_wake(&running);
}
