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

struct thread_state {
    uint32_t session;
    bool is_paused;
    bool was_late;  // the JVM has once called back too late for a sample point
    uint64_t count; // the thread's allocated bytes at its last callback
    struct sample_points points;
};

// A thread that already existed when the session began. The JVM cannot sample the TLAB that it had then.
struct existing_thread {
    uint64_t thread, count;
    _Atomic bool is_claimed;
};

static bool is_on;
static uint32_t session;
static pthread_key_t state_key;
static bool has_key;
// Stepping this seed spreads the first sample points of successive threads evenly, so that a pool whose threads each
// allocate less than an interval still gets its share of samples.
static _Atomic uint64_t seed;

static struct existing_thread *existing; // sorted by thread
static _Atomic size_t existing_count;
// Each thread takes this lock as it ends, before its JavaThread is freed.
static pthread_mutex_t ending = PTHREAD_MUTEX_INITIALIZER;

bool sampler__start(JavaVM *vm, JNIEnv *jni)
{
    if (!has_key)
        has_key = pthread_key_create(&state_key, free) == 0;
    session++;
    seed = hash_word(clock_now_ns());
    is_on = has_key && thread_bytes__find(vm, jni);
    return is_on;
}

static int by_thread(const void *left, const void *right)
{
    uint64_t a = ((const struct existing_thread *)left)->thread, b = ((const struct existing_thread *)right)->thread;
    return (a > b) - (a < b);
}

static struct existing_thread *find_existing(uint64_t thread)
{
    size_t count = existing_count;
    return count ? bsearch(&(struct existing_thread){ .thread = thread }, existing, count, sizeof(*existing), by_thread)
                 : NULL;
}

// Returns a thread's entry the first time that it is asked for, and NULL after that.
static const struct existing_thread *claim_existing(uint64_t thread)
{
    struct existing_thread *entry = find_existing(thread);
    return entry && !atomic_exchange(&entry->is_claimed, true) ? entry : NULL;
}

// Call it with `ending` held. A thread that has a Java frame has yet to take that lock, so the listed threads stay
// valid until it is released. The caller frees the list.
static struct existing_thread *list_threads(JNIEnv *jni, size_t *count)
{
    jvmtiStackInfo *stacks;
    jint total = 0;
    struct existing_thread *list = NULL;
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
            list[(*count)++] = (struct existing_thread){ .thread = thread, .count = thread_bytes__count(jni, thread) };
    }
    jvmti_call__free(stacks);
    JNI(PopLocalFrame, NULL);
    return list;
}

void sampler__add_existing_threads(JNIEnv *jni)
{
    if (!is_on)
        return;
    size_t count;
    pthread_mutex_lock(&ending);
    existing = list_threads(jni, &count);
    if (existing) {
        qsort(existing, count, sizeof(*existing), by_thread);
        existing_count = count;
        for (size_t i = 0; i < count; i++)
            thread_bytes__call_at_refill(existing[i].thread);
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
    struct existing_thread *present = existing_count ? list_threads(jni, &count) : NULL;
    pthread_mutex_unlock(&ending);
    for (size_t i = 0; present && i < count; i++) {
        const struct existing_thread *entry = claim_existing(present[i].thread);
        if (entry)
            channel->unsampled_bytes += growth(entry->count, present[i].count);
    }
    is_on = false;
    existing_count = 0;
    free(present);
    free(existing);
    existing = NULL;
}

// NULL if there is no memory.
static struct thread_state *new_state(uint64_t count)
{
    struct thread_state *state = pthread_getspecific(state_key);
    if (!state && (state = malloc(sizeof(*state))) && pthread_setspecific(state_key, state) != 0) {
        free(state);
        return NULL;
    }
    if (state)
        *state =
            (struct thread_state){ .session = session,
                                   .count = count,
                                   .points = sample_points__new(request.allocation_interval, seed += GOLDEN_GAMMA) };
    return state;
}

// The JVM must also call back for every object of an interval or more.
static void schedule_callback(JNIEnv *jni, const struct thread_state *state, uint64_t size)
{
    const struct sample_points *points = &state->points;
    thread_bytes__call_within(jni, MIN(sample_points__distance(points), points->interval), size, state->was_late);
}

void sampler__begin_thread(JNIEnv *jni)
{
    if (!is_on)
        return;
    uint64_t thread = thread_bytes__current(jni);
    claim_existing(thread);
    const struct thread_state *state = new_state(thread_bytes__count(jni, thread));
    if (state)
        schedule_callback(jni, state, 0);
}

// Brings the calling thread's state up to date, given the size of its newest object. NULL if there is no memory.
static struct thread_state *update_state(JNIEnv *jni, uint64_t size, uint64_t *weight)
{
    uint64_t thread = thread_bytes__current(jni), count = thread_bytes__count(jni, thread);
    const struct existing_thread *entry = claim_existing(thread);
    struct thread_state *state = pthread_getspecific(state_key);
    bool is_new = !state || state->session != session;
    if (is_new)
        state = new_state(count - size);
    if (!state || state->is_paused)
        return state;

    uint64_t owed = state->points.owed;
    if (is_new && entry)
        sample_points__owe(&state->points, growth(entry->count + size, count));
    state->was_late |= !sample_points__skip(&state->points, growth(state->count + size, count));
    *weight = sample_points__weigh(&state->points, size);
    state->count = count;
    if (state->points.owed != owed)
        channel->unsampled_bytes += state->points.owed - owed;
    return state;
}

bool sampler__weigh(JNIEnv *jni, uint64_t size, uint64_t *weight)
{
    *weight = 0;
    if (!is_on)
        return true;
    const struct thread_state *state = update_state(jni, size, weight);
    if (state)
        schedule_callback(jni, state, size);
    else
        ring_writer__count_loss(WIRE_LOST_TO_THE_JVM);
    return *weight > 0;
}

void sampler__pause(JNIEnv *jni)
{
    struct thread_state *state = is_on ? update_state(jni, 0, &(uint64_t){ 0 }) : NULL;
    if (state)
        state->is_paused = true;
}

void sampler__resume(JNIEnv *jni)
{
    struct thread_state *state = is_on ? pthread_getspecific(state_key) : NULL;
    if (!state || !state->is_paused)
        return;
    uint64_t thread = thread_bytes__current(jni);
    state->is_paused = false;
    state->count = thread_bytes__count(jni, thread);
    schedule_callback(jni, state, 0);
}

void sampler__end_thread(JNIEnv *jni)
{
    pthread_mutex_lock(&ending);
    pthread_mutex_unlock(&ending);
    if (!callback_guard__enter())
        return;
    if (is_on)
        update_state(jni, 0, &(uint64_t){ 0 });
    callback_guard__leave();
}
