// VMStructs has the offset of the byte count. It lacks that of the threshold, which has been the next word in every
// release. So before the agent writes to that word, it checks on a thread of its own that the word predicts several
// samples to the byte. The JVM only compares the threshold with sizes and shortens the TLAB by it, so no value can do
// harm.
#include "agent/thread_bytes.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "agent/hotspot.h"

#define FIRST_JDK_THAT_COUNTS_EXACTLY 25 // JDK-8356372
#define FIRST_JDK_THAT_KEEPS_THE_END 17
#define MAX_BUFFER_BYTES (4ULL << 30)
#define MIN_CLOSE_STEP 4096
#define TRIAL_INTERVAL 512
#define TRIAL_OBJECTS 2048
#define TRIAL_MATCHES 6 // in a row
#define MAX_READS 4

static struct {
    int64_t jni, retired, threshold; // in JavaThread
    int64_t start, top, end;         // of its TLAB, also in JavaThread
} slots;

static int release;

static struct {
    _Atomic pthread_t thread; // 0 unless a trial is on
    uint64_t count, threshold;
    uint32_t matches;
} trial;

static volatile uint64_t *word(uint64_t thread, int64_t offset)
{
    return (volatile uint64_t *)(thread + offset);
}

uint64_t thread_bytes__current(JNIEnv *jni)
{
    return (uintptr_t)jni - slots.jni;
}

static uint64_t read_count(uint64_t thread)
{
    uint64_t start = *word(thread, slots.start), top = *word(thread, slots.top);
    bool has_buffer = start && top >= start && start == *word(thread, slots.start);
    return *word(thread, slots.retired) + (has_buffer ? top - start : 0);
}

// The GC may be retiring the TLAB just now. Any call into the JVM waits until it has done so.
uint64_t thread_bytes__count(JNIEnv *jni, uint64_t thread)
{
    uint64_t count = read_count(thread), before = ~count;
    for (int reads = 1; count != before && reads < MAX_READS; reads++) {
        JNI(ExceptionCheck);
        before = count;
        count = read_count(thread);
    }
    return count;
}

void thread_bytes__call_at_refill(uint64_t thread)
{
    *word(thread, slots.threshold) = 0;
}

// Up to JDK 24, an object that does not fit into the TLAB is compared with the whole threshold, as if nothing had been
// allocated since that was set. So the JVM is asked to call back half way, unless every such object exceeds it.
//
// The JVM arranges a callback by lowering the TLAB's end. JDK 11 restores the end for such an object and does not lower
// it again (JDK-8215113), so the agent does that itself. Only this thread can get a new TLAB. The GC can retire the old
// one meanwhile, which the compare-and-swap notices.
void thread_bytes__call_within(JNIEnv *jni, uint64_t bytes, uint64_t size, bool was_late)
{
    uint64_t thread = thread_bytes__current(jni);
    uint64_t end = *word(thread, slots.end), top = *word(thread, slots.top);
    uint64_t room = top && top <= end && end - top <= MAX_BUFFER_BYTES ? end - top : 0;
    bool forgets = release < FIRST_JDK_THAT_KEEPS_THE_END, is_forgetting = forgets && size > room;
    if (release < FIRST_JDK_THAT_COUNTS_EXACTLY && (bytes > room / 2 || is_forgetting))
        bytes /= 2;
    if (forgets && was_late)
        bytes = MIN(bytes, MAX(room / 2, MIN_CLOSE_STEP));
    *word(thread, slots.threshold) = bytes;
    if (is_forgetting && bytes < room)
        atomic_compare_exchange_strong((_Atomic uint64_t *)(thread + slots.end), &end, top + (bytes & ~7ULL));
}

bool thread_bytes__take_trial(JNIEnv *jni, uint64_t size)
{
    if (!trial.thread || trial.thread != pthread_self())
        return false;
    uint64_t thread = thread_bytes__current(jni), count = thread_bytes__count(jni, thread);
    uint64_t threshold = *word(thread, slots.threshold), due = trial.count + trial.threshold;
    bool predicted = due + size >= count && due <= count + sizeof(uint64_t) && threshold != trial.threshold;
    if (trial.matches < TRIAL_MATCHES)
        trial.matches = predicted ? trial.matches + 1 : 0;
    trial.count = count;
    trial.threshold = threshold;
    return true;
}

// This runs on a new thread, because the JVM does not sample the TLAB that the agent's thread already has.
static void *run_trial(void *argument)
{
    JavaVM *vm = argument;
    JNIEnv *jni;
    JavaVMAttachArgs arguments = { .version = JNI_VERSION_1_6, .name = "weft sampler check" };
    if ((*vm)->AttachCurrentThreadAsDaemon(vm, (void **)&jni, &arguments) != JNI_OK)
        return NULL;
    trial.thread = pthread_self();
    for (int i = 0; i < TRIAL_OBJECTS && trial.matches < TRIAL_MATCHES; i++) {
        jbyteArray garbage = JNI(NewByteArray, 0);
        if (jvm__threw(jni) || !garbage)
            break;
        JNI(DeleteLocalRef, garbage);
    }
    trial.thread = 0;
    (*vm)->DetachCurrentThread(vm);
    return NULL;
}

static bool find_offsets(JNIEnv *jni)
{
    int64_t buffer = hotspot__offset("Thread", "_tlab"), retired = hotspot__offset("Thread", "_allocated_bytes");
    int64_t start = hotspot__offset("ThreadLocalAllocBuffer", "_start");
    int64_t top = hotspot__offset("ThreadLocalAllocBuffer", "_top");
    int64_t end = hotspot__offset("ThreadLocalAllocBuffer", "_end");
    jthread self;
    if (buffer < 0 || retired < 0 || start < 0 || top < 0 || end < 0 || !JVMTI_GET(self, GetCurrentThread, &self))
        return false;
    // A thread's JNIEnv is a member of its JavaThread.
    uint64_t thread = jvm__thread_address(jni, self);
    slots.jni = (int64_t)((uintptr_t)jni - thread);
    slots.retired = retired;
    slots.threshold = retired + (int64_t)sizeof(uint64_t);
    slots.start = buffer + start;
    slots.top = buffer + top;
    slots.end = buffer + end;
    return thread && slots.jni > slots.threshold;
}

bool thread_bytes__find(JavaVM *vm, JNIEnv *jni)
{
    if (trial.matches == TRIAL_MATCHES)
        return true;
    release = jvm__release();
    pthread_t thread;
    if (find_offsets(jni) && JVMTI(SetHeapSamplingInterval, TRIAL_INTERVAL) &&
        jvm__start_thread(&thread, run_trial, vm))
        pthread_join(thread, NULL);
    return trial.matches == TRIAL_MATCHES;
}
