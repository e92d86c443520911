// A thread that starts or is sampled reports its own tid. JVMTI has no tid for the other threads, but it has their CPU
// time to the nanosecond, and the kernel has that for every tid. So the two are matched by CPU time. HotSpot's OSThread
// cannot replace this: the Zero VM, on which --java-stacks=agent needs the tids, does not export its _thread_id.
#include "agent/threads.h"

#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "agent/callback_guard.h"
#include "agent/hash.h"
#include "agent/ring_writer.h"
#include "agent/sampler.h"
#include "base/clock.h"

#define RESCAN_INTERVAL (2 * SECOND)
#define RESCAN_SPACING 1000 // the least gap between rescans, as a multiple of the CPU time of one
#define SEARCH_SPACING 20   // the same, when a thread's stack is wanted
#define MAX_TASKS 65536

struct thread {
    uint64_t java_id;
    uint32_t tid; // 0 until it is known
    uint32_t name_hash;
    jweak reference;
    uint64_t cpu_ns;
};

struct task {
    uint32_t tid;
    uint64_t before_ns, after_ns; // its CPU time, before and after JVMTI was asked for every thread's
};

// Only the agent's thread uses this state.
static struct {
    struct thread *threads; // by java_id
    size_t count;
    uint64_t rescanned_ns, rescan_cost_ns;
} known;

// Holds, for each thread, the value of `stamp` when it last gave its name.
static pthread_key_t announced;
static bool has_key;
static _Atomic uintptr_t stamp;

// Compares the class's name, since FindClass would initialize that class.
static bool is_carrier(JNIEnv *jni, jthread thread)
{
    jclass class = JNI(GetObjectClass, thread);
    struct class_name name = jvm__class_name(jni, class);
    bool is = name.signature && strcmp(name.signature, "Ljdk/internal/misc/CarrierThread;") == 0;
    jvmti_call__free(name.signature);
    JNI(DeleteLocalRef, class);
    return is;
}

// Sends the name unless it still has the hash `*sent`.
static void send_name(JNIEnv *jni, jthread thread, uint32_t tid, uint64_t java_id, uint32_t *sent)
{
    jvmtiThreadInfo info = { 0 };
    if (!JVMTI_GET(info.name, GetThreadInfo, thread, &info))
        return;
    if (jvmti_call__is_valid_ref(info.thread_group))
        JNI(DeleteLocalRef, info.thread_group);
    if (jvmti_call__is_valid_ref(info.context_class_loader))
        JNI(DeleteLocalRef, info.context_class_loader);

    uint32_t hash = hash_text(info.name);
    if (hash != *sent) {
        if (request.features & WIRE_PARKS && java.virtual_thread && !channel->has_carriers && is_carrier(jni, thread))
            channel->has_carriers = true;
        struct wire_thread head = { .tid = tid, .java_id = java_id, .address = jvm__thread_address(jni, thread) };
        if (ring_writer__send(WIRE_THREAD, &head, sizeof(head), info.name))
            *sent = hash;
        else
            ring_writer__count_loss(WIRE_LOST_THREADS);
    }
    jvmti_call__free(info.name);
}

void threads__began(JNIEnv *jni, jthread thread)
{
    if (has_key)
        pthread_setspecific(announced, (void *)stamp);
    send_name(jni, thread, current_tid(), jvm__thread_id(jni, thread), &(uint32_t){ 0 });
}

void threads__announce(JNIEnv *jni, jthread thread)
{
    if (!has_key || pthread_getspecific(announced) == (void *)stamp || !jvmti_call__is_valid_ref(thread))
        return;
    // Skip a virtual thread, whose name is not its carrier's, and a thread that is still being constructed and has no
    // id.
    if (java.virtual_thread && JNI(IsInstanceOf, thread, java.virtual_thread))
        return;
    if (jvm__thread_id(jni, thread))
        threads__began(jni, thread);
}

// Reads the fields with JNI. JVMTI's functions on a virtual thread may hold up the switches of others.
void threads__identify_virtual(JNIEnv *jni, jthread thread, struct virtual_identity *identity)
{
    if (!java.virtual_thread || !java.thread_name || !jvmti_call__is_valid_ref(thread) ||
        !JNI(IsInstanceOf, thread, java.virtual_thread))
        return;
    identity->java_id = jvm__thread_id(jni, thread);
    jstring name = JNI(GetObjectField, thread, java.thread_name);
    if (!name)
        return;
    jsize length = JNI(GetStringLength, name);
    JNI(GetStringUTFRegion, name, 0, length < VIRTUAL_NAME_CHARS ? length : VIRTUAL_NAME_CHARS, identity->name);
    jvm__threw(jni);
    JNI(DeleteLocalRef, name);
}

void JNICALL threads__on_end(__attribute__((unused)) jvmtiEnv *env, JNIEnv *jni, __attribute__((unused)) jthread thread)
{
    sampler__end_thread(jni);
    if (!callback_guard__enter())
        return;
    struct wire_thread head = { .tid = current_tid() };
    if (!ring_writer__send(WIRE_THREAD_END, &head, sizeof(head), NULL))
        ring_writer__count_loss(WIRE_LOST_THREADS);
    callback_guard__leave();
}

// 0 if the task has ended. The clock's number is made as the kernel's MAKE_THREAD_CPUCLOCK does.
static uint64_t cpu_time_of(uint32_t tid)
{
    struct timespec time;
    return clock_gettime((clockid_t)(~tid << 3 | 6), &time) == 0 ? time.tv_sec * SECOND + time.tv_nsec : 0;
}

static size_t list_tasks(struct task *tasks)
{
    size_t count = 0;
    DIR *dir = opendir("/proc/self/task");
    for (const struct dirent *entry; dir && count < MAX_TASKS && (entry = readdir(dir));) {
        uint32_t tid = strtoul(entry->d_name, NULL, 10);
        if (tid)
            tasks[count++] = (struct task){ .tid = tid, .before_ns = cpu_time_of(tid) };
    }
    if (dir)
        closedir(dir);
    return count;
}

static bool was_idle(const struct task *task)
{
    return task->before_ns == task->after_ns;
}

// Sorts the tasks that ran during the scan first, and the others by their CPU time.
static int by_idleness_and_time(const void *left, const void *right)
{
    const struct task *a = left, *b = right;
    if (was_idle(a) != was_idle(b))
        return was_idle(a) - was_idle(b);
    return (a->before_ns > b->before_ns) - (a->before_ns < b->before_ns);
}

// Returns the one idle task with exactly this CPU time, or else the one running task whose time passed it during the
// scan. Returns 0 if the match is ambiguous.
static uint32_t task_with(uint64_t cpu_ns, const struct task *tasks, size_t count)
{
    const struct task key = { .before_ns = cpu_ns, .after_ns = cpu_ns }, *end = tasks + count;
    const struct task *still = bsearch(&key, tasks, count, sizeof(key), by_idleness_and_time);
    if (still) {
        bool twin = (still > tasks && by_idleness_and_time(still - 1, still) == 0) ||
                    (still + 1 < end && by_idleness_and_time(still + 1, still) == 0);
        return twin ? 0 : still->tid;
    }
    uint32_t tid = 0, passing = 0;
    for (const struct task *task = tasks; task < end && !was_idle(task); task++) {
        if (task->before_ns <= cpu_ns && (cpu_ns <= task->after_ns || !task->after_ns)) {
            tid = task->after_ns ? task->tid : 0;
            passing++;
        }
    }
    return passing == 1 ? tid : 0;
}

static void find_tids(struct thread *threads, const jthread *handles, size_t count)
{
    struct task *tasks = malloc(MAX_TASKS * sizeof(*tasks));
    if (!tasks)
        return;
    size_t task_count = list_tasks(tasks);
    for (size_t i = 0; i < count; i++) {
        jlong cpu_ns = 0;
        bool told = !threads[i].tid && threads[i].java_id && JVMTI(GetThreadCpuTime, handles[i], &cpu_ns);
        threads[i].cpu_ns = told && cpu_ns > 0 ? cpu_ns : 0;
    }
    for (size_t i = 0; i < task_count; i++)
        tasks[i].after_ns = cpu_time_of(tasks[i].tid);
    qsort(tasks, task_count, sizeof(*tasks), by_idleness_and_time);
    for (size_t i = 0; i < count; i++)
        if (threads[i].cpu_ns)
            threads[i].tid = task_with(threads[i].cpu_ns, tasks, task_count);
    free(tasks);
}

static int by_java_id(const void *left, const void *right)
{
    uint64_t a = ((const struct thread *)left)->java_id, b = ((const struct thread *)right)->java_id;
    return (a > b) - (a < b);
}

static void forget_all(JNIEnv *jni)
{
    for (size_t i = 0; i < known.count; i++)
        if (known.threads[i].reference)
            JNI(DeleteWeakGlobalRef, known.threads[i].reference);
    free(known.threads);
    known.threads = NULL;
    known.count = 0;
}

// Moves what is known of a thread into its new entry.
static void carry_over(JNIEnv *jni, struct thread *thread, jthread handle)
{
    thread->java_id = jvmti_call__is_valid_ref(handle) ? jvm__thread_id(jni, handle) : 0;
    struct thread *old = known.count ? bsearch(thread, known.threads, known.count, sizeof(*old), by_java_id) : NULL;
    if (old && thread->java_id) {
        *thread = *old;
        old->reference = NULL;
    } else if (thread->java_id && request.features & WIRE_JAVA_STACKS) {
        thread->reference = JNI(NewWeakGlobalRef, handle);
        jvm__threw(jni);
    }
}

static void list_threads(JNIEnv *jni, const jthread *handles, size_t count)
{
    struct thread *threads = calloc(count, sizeof(*threads));
    if (!threads)
        return;
    bool has_unknown_tids = false;
    for (size_t i = 0; i < count; i++) {
        carry_over(jni, &threads[i], handles[i]);
        has_unknown_tids |= threads[i].java_id && !threads[i].tid;
    }
    if (has_unknown_tids)
        find_tids(threads, handles, count);
    for (size_t i = 0; i < count; i++)
        if (threads[i].tid && threads[i].java_id)
            send_name(jni, handles[i], threads[i].tid, threads[i].java_id, &threads[i].name_hash);

    forget_all(jni);
    qsort(threads, count, sizeof(*threads), by_java_id);
    known.threads = threads;
    known.count = count;
}

static void rescan(JNIEnv *jni)
{
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    jint count = 0;
    jthread *handles;
    if (JNI(PushLocalFrame, 16) == JNI_OK) {
        if (JVMTI_GET(handles, GetAllThreads, &count, &handles) && count > 0) {
            JNI(EnsureLocalCapacity, count + 16);
            jvm__threw(jni);
            list_threads(jni, handles, count);
        }
        jvmti_call__free(handles);
        JNI(PopLocalFrame, NULL);
    }
    jvm__threw(jni);
    known.rescanned_ns = clock_now_ns();
    known.rescan_cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
}

void threads__rescan(JNIEnv *jni)
{
    uint64_t since_ns = clock_now_ns() - known.rescanned_ns;
    if (since_ns < RESCAN_INTERVAL || since_ns < known.rescan_cost_ns * RESCAN_SPACING)
        return;
    stamp++;
    rescan(jni);
}

static jthread look_up(JNIEnv *jni, uint32_t tid)
{
    for (size_t i = 0; i < known.count; i++)
        if (known.threads[i].tid == tid && known.threads[i].reference)
            return JNI(NewLocalRef, known.threads[i].reference);
    return NULL;
}

jthread threads__find(JNIEnv *jni, uint32_t tid)
{
    jthread thread = look_up(jni, tid);
    if (thread || clock_now_ns() - known.rescanned_ns < known.rescan_cost_ns * SEARCH_SPACING)
        return thread;
    rescan(jni);
    return look_up(jni, tid);
}

void threads__start(JNIEnv *jni)
{
    if (!has_key)
        has_key = pthread_key_create(&announced, NULL) == 0;
    stamp++;
    JVMTI_ERROR_IN(jvmti, AddCapabilities, CAPABILITY(can_get_thread_cpu_time));
    jvm__enable_event(JVMTI_EVENT_THREAD_START);
    jvm__enable_event(JVMTI_EVENT_THREAD_END);
    rescan(jni);
}

void threads__stop(JNIEnv *jni)
{
    forget_all(jni);
}
