#include "agent/sampler.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/callback_guard.h"
#include "agent/hash.h"
#include "agent/ring_writer.h"
#include "agent/sample_points.h"
#include "agent/thread_bytes.h"
#include "base/clock.h"

struct account {
    uint32_t session;
    bool is_paused;
    bool was_late;  // the JVM has once called back too late for a sample point
    uint64_t count; // the thread's allocated bytes at its last callback
    struct sample_points points;
};

// A thread that already existed when the session began. The JVM cannot sample the TLAB that it had then.
struct elder {
    uint64_t thread, count;
    _Atomic bool has_account;
};

static bool is_on;
static uint32_t session;
static pthread_key_t account_key;
static bool has_key;
// Stepping this seed spreads the first sample points of successive threads evenly, so that a pool whose threads each
// allocate less than an interval still gets its share of samples.
static _Atomic uint64_t seed;

static struct elder *elders; // sorted by thread
static _Atomic size_t elder_count;
// Each thread takes this lock as it ends, before its JavaThread is freed.
static pthread_mutex_t ending = PTHREAD_MUTEX_INITIALIZER;

bool sampler__start(JavaVM *vm, JNIEnv *jni)
{
    if (!has_key)
        has_key = pthread_key_create(&account_key, free) == 0;
    session++;
    seed = hash_word(clock_now_ns());
    is_on = has_key && thread_bytes__find(vm, jni);
    return is_on;
}

static int by_thread(const void *left, const void *right)
{
    uint64_t a = ((const struct elder *)left)->thread, b = ((const struct elder *)right)->thread;
    return (a > b) - (a < b);
}

static struct elder *elder_of(uint64_t thread)
{
    size_t count = elder_count;
    return count ? bsearch(&(struct elder){ .thread = thread }, elders, count, sizeof(*elders), by_thread) : NULL;
}

// Returns a thread's entry the first time that it is asked for, and NULL after that.
static const struct elder *claim_elder(uint64_t thread)
{
    struct elder *elder = elder_of(thread);
    return elder && !atomic_exchange(&elder->has_account, true) ? elder : NULL;
}

// Call it with `ending` held. A thread that has a Java frame has yet to take that lock, so the listed threads stay
// valid until it is released. The caller frees the list.
static struct elder *list_threads(JNIEnv *jni, size_t *count)
{
    jvmtiStackInfo *stacks;
    jint total = 0;
    struct elder *list = NULL;
    *count = 0;
    if (JNI(PushLocalFrame, 16) != JNI_OK) {
        jvm__threw(jni);
        return NULL;
    }
    if (JVMTI_GET(stacks, GetAllStackTraces, 1, &stacks, &total) && total > 0) {
        JNI(EnsureLocalCapacity, total + 16);
        jvm__threw(jni);
        list = calloc(total, sizeof(*list));
    }
    for (jint i = 0; list && i < total; i++) {
        bool in_java = stacks[i].frame_count > 0 && jvmti_call__is_valid_ref(stacks[i].thread);
        uint64_t thread = in_java ? jvm__thread_address(jni, stacks[i].thread) : 0;
        if (thread)
            list[(*count)++] = (struct elder){ .thread = thread, .count = thread_bytes__count(jni, thread) };
    }
    jvmti_call__free(stacks);
    JNI(PopLocalFrame, NULL);
    return list;
}

void sampler__take_up_threads(JNIEnv *jni)
{
    if (!is_on)
        return;
    size_t count;
    pthread_mutex_lock(&ending);
    elders = list_threads(jni, &count);
    if (elders) {
        qsort(elders, count, sizeof(*elders), by_thread);
        elder_count = count;
        for (size_t i = 0; i < count; i++)
            thread_bytes__call_at_refill(elders[i].thread);
    }
    pthread_mutex_unlock(&ending);
}

static uint64_t growth(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0;
}

void sampler__stop(JNIEnv *jni)
{
    size_t count = 0;
    pthread_mutex_lock(&ending);
    struct elder *present = elder_count ? list_threads(jni, &count) : NULL;
    pthread_mutex_unlock(&ending);
    for (size_t i = 0; present && i < count; i++) {
        const struct elder *elder = claim_elder(present[i].thread);
        if (elder)
            channel->unsampled_bytes += growth(elder->count, present[i].count);
    }
    is_on = false;
    elder_count = 0;
    free(present);
    free(elders);
    elders = NULL;
}

// NULL if there is no memory.
static struct account *open_account(uint64_t count)
{
    struct account *account = pthread_getspecific(account_key);
    if (!account && (account = malloc(sizeof(*account))) && pthread_setspecific(account_key, account) != 0) {
        free(account);
        return NULL;
    }
    if (account)
        *account = (struct account){ .session = session,
                                     .count = count,
                                     .points = sample_points__new(request.allocation_interval, seed += SCATTER_STEP) };
    return account;
}

// The JVM must also call back for every object of an interval or more.
static void call_in_time(JNIEnv *jni, const struct account *account, uint64_t size)
{
    const struct sample_points *points = &account->points;
    thread_bytes__call_within(jni, MIN(sample_points__distance(points), points->interval), size, account->was_late);
}

void sampler__begin_thread(JNIEnv *jni)
{
    if (!is_on)
        return;
    uint64_t thread = thread_bytes__current(jni);
    claim_elder(thread);
    const struct account *account = open_account(thread_bytes__count(jni, thread));
    if (account)
        call_in_time(jni, account, 0);
}

// Brings the calling thread's state up to date, given the size of its newest object. NULL if there is no memory.
static struct account *settle(JNIEnv *jni, uint64_t size, uint64_t *weight)
{
    uint64_t thread = thread_bytes__current(jni), count = thread_bytes__count(jni, thread);
    const struct elder *elder = claim_elder(thread);
    struct account *account = pthread_getspecific(account_key);
    bool is_new = !account || account->session != session;
    if (is_new)
        account = open_account(count - size);
    if (!account || account->is_paused)
        return account;

    uint64_t owed = account->points.owed;
    if (is_new && elder)
        sample_points__owe(&account->points, growth(elder->count + size, count));
    account->was_late |= !sample_points__skip(&account->points, growth(account->count + size, count));
    *weight = sample_points__weigh(&account->points, size);
    account->count = count;
    if (account->points.owed != owed)
        channel->unsampled_bytes += account->points.owed - owed;
    return account;
}

bool sampler__weigh(JNIEnv *jni, uint64_t size, uint64_t *weight)
{
    *weight = 0;
    if (!is_on)
        return true;
    const struct account *account = settle(jni, size, weight);
    if (account)
        call_in_time(jni, account, size);
    else
        ring_writer__count_loss(WIRE_LOST_TO_THE_JVM);
    return *weight > 0;
}

void sampler__pause(JNIEnv *jni)
{
    struct account *account = is_on ? settle(jni, 0, &(uint64_t){ 0 }) : NULL;
    if (account)
        account->is_paused = true;
}

void sampler__resume(JNIEnv *jni)
{
    struct account *account = is_on ? pthread_getspecific(account_key) : NULL;
    if (!account || !account->is_paused)
        return;
    uint64_t thread = thread_bytes__current(jni);
    account->is_paused = false;
    account->count = thread_bytes__count(jni, thread);
    call_in_time(jni, account, 0);
}

void sampler__end_thread(JNIEnv *jni)
{
    pthread_mutex_lock(&ending);
    pthread_mutex_unlock(&ending);
    if (!callback_guard__enter())
        return;
    if (is_on)
        settle(jni, 0, &(uint64_t){ 0 });
    callback_guard__leave();
}
