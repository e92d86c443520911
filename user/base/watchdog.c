#include "base/watchdog.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/stack_switch.h"
#include "base/workers.h"

#define IDLE_CHECK_NS (100 * MILLISECOND)
#define FAST_CHECK_NS (5 * MILLISECOND) // the interval once the main thread has been found asleep
#define FAST_CHECKS 20                  // after this many in a row find it awake, the idle interval applies again
#define PAUSE_NS (500 * MILLISECOND)
#define COST_FOR_ONE 10 // one budget may take a tenth of the main thread's time
#define COST_FOR_ALL 2  // all budgets together may take half
#define MAX_THREADS 256
#define SECOND_STACK_BYTES MIB
#define BEING_CHECKED UINT64_MAX

struct stalls {
    _Atomic uint64_t resume_ns, failures;
    _Atomic unsigned abandoned; // abandoned calls that have not returned yet
    _Atomic unsigned refs;
    uint64_t paid_up_ns; // when the time charged so far will be paid off; only the watchdog uses it
};

struct call {
    struct stalls *stalls;
    void (*run)(void *), (*discard)(void *);
    void *argument;
};

// A thread that is, was or may become the main thread.
struct runner {
    void *stack; // suspended in make_calls
    pid_t tid;
    bool in_call, abandoned;
};

static struct {
    struct runner *main;
    void *caller; // the main stack, suspended in watchdog_call
    struct call call;
    uint64_t calls;
    _Atomic uint64_t running; // the number of the call that is under way, or 0, or BEING_CHECKED
    bool finished;

    pthread_mutex_t check_lock; // held while `running` is BEING_CHECKED
    pthread_mutex_t watch_lock; // held by the active watchdog; spare threads queue on it
    _Atomic unsigned threads, spare_threads;
    uint64_t paid_up_ns;
    struct stalls default_stalls;
} shared = { .check_lock = PTHREAD_MUTEX_INITIALIZER,
             .watch_lock = PTHREAD_MUTEX_INITIALIZER,
             .default_stalls.refs = 1 };

static _Thread_local struct runner *this_runner;

struct stalls *stalls__new(void)
{
    struct stalls *stalls = mem_new(struct stalls);
    stalls->refs = 1;
    return stalls;
}

void stalls__free(struct stalls *stalls)
{
    if (stalls && --stalls->refs == 0)
        free(stalls);
}

bool stalls__is_paused(const struct stalls *stalls)
{
    return stalls && stalls->resume_ns && (stalls->abandoned || clock_now_ns() < stalls->resume_ns);
}

uint64_t stalls__failures(const struct stalls *stalls)
{
    return stalls ? stalls->failures : 0;
}

// A thread that is runnable and only waits for a CPU does not count as blocked.
static bool is_asleep(pid_t tid)
{
    char path[48];
    struct buffer stat = { 0 };
    snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
    file_read_at(AT_FDCWD, path, 4 * KIB, &stat);
    const char *name_end = strrchr(buffer__text(&stat), ')');
    bool sleeps = !name_end || name_end[2] == 'S' || name_end[2] == 'D';
    buffer__free(&stat);
    return sleeps;
}

// Charges one check interval to a budget. Returns whether the budget is exhausted.
static bool charge(uint64_t *paid_up_ns, unsigned cost, uint64_t now_ns)
{
    *paid_up_ns = MAX(*paid_up_ns, now_ns) + cost * FAST_CHECK_NS;
    return *paid_up_ns > now_ns + PAUSE_NS;
}

// Charges a call that was found asleep, if it is still running. Returns whether the call is now abandoned.
static bool charge_call(uint64_t number)
{
    bool abandoned = false;
    pthread_mutex_lock(&shared.check_lock);
    if (atomic_compare_exchange_strong(&shared.running, &number, BEING_CHECKED)) {
        struct stalls *stalls = shared.call.stalls;
        uint64_t now_ns = clock_now_ns();
        abandoned = charge(&stalls->paid_up_ns, COST_FOR_ONE, now_ns);
        abandoned |= charge(&shared.paid_up_ns, COST_FOR_ALL, now_ns);
        if (abandoned) {
            stalls->refs++;
            stalls->abandoned++;
            stalls->failures++;
            stalls->resume_ns = now_ns + PAUSE_NS;
        }
        shared.main->abandoned = abandoned;
        shared.running = abandoned ? 0 : number;
    }
    pthread_mutex_unlock(&shared.check_lock);
    return abandoned;
}

static void add_spare_thread(void);

// Acts as the watchdog. Returns when the calling thread has become the main thread.
static void watch(struct runner *self)
{
    pthread_mutex_lock(&shared.watch_lock);
    // After a takeover, start with fast checks, since more stalls are likely.
    for (unsigned quiet_checks = shared.threads > 1 ? 0 : FAST_CHECKS;; quiet_checks += quiet_checks < FAST_CHECKS) {
        nanosleep(&(struct timespec){ .tv_nsec = quiet_checks < FAST_CHECKS ? FAST_CHECK_NS : IDLE_CHECK_NS }, NULL);
        uint64_t number = shared.running;
        if (!number || !is_asleep(shared.main->tid))
            continue;
        quiet_checks = 0;
        if (charge_call(number))
            break;
    }
    shared.main = self;
    shared.finished = self->abandoned = false;
    if (--shared.spare_threads == 0)
        add_spare_thread();
    pthread_mutex_unlock(&shared.watch_lock);
}

// Returns false if the call was abandoned meanwhile.
static bool finish_call(struct runner *self, uint64_t number)
{
    for (uint64_t expected = number; !atomic_compare_exchange_strong(&shared.running, &expected, 0);
         expected = number) {
        pthread_mutex_lock(&shared.check_lock);
        bool abandoned = self->abandoned;
        pthread_mutex_unlock(&shared.check_lock);
        if (abandoned)
            return false;
    }
    shared.finished = true;
    return true;
}

// Runs on a stack that belongs to this thread alone, and is entered from watchdog_call for each call.
static void make_calls(void)
{
    struct runner *self = this_runner;
    for (;;) {
        const struct call call = shared.call;
        uint64_t number = ++shared.calls;
        self->in_call = true;
        atomic_store_explicit(&shared.running, number, memory_order_release);
        call.run(call.argument);
        if (!finish_call(self, number)) {
            call.discard(call.argument);
            call.stalls->abandoned--;
            stalls__free(call.stalls);
            shared.spare_threads++;
            watch(self);
        }
        self->in_call = false;
        stack_switch(&self->stack, shared.caller);
    }
}

static void *start_as_watchdog(__attribute__((unused)) void *nothing)
{
    struct runner self = { .tid = gettid() };
    watch(&self);
    this_runner = &self;
    stack_switch(&self.stack, shared.caller);
    make_calls();
    return NULL;
}

// Starts a thread to be the next watchdog. If that fails, the next stall blocks weft until it ends by itself.
static void add_spare_thread(void)
{
    pthread_t thread;
    if (shared.threads == MAX_THREADS)
        return;
    shared.threads++;
    shared.spare_threads++;
    if (thread_start(&thread, "weft-watchdog", start_as_watchdog, NULL) != 0) {
        shared.threads--;
        shared.spare_threads--;
    }
}

void watchdog_start(void)
{
    static struct runner first;
    static char second_stack[SECOND_STACK_BYTES] __attribute__((aligned(16)));
    if (first.tid)
        return;
    // With an arena for each thread, a new main thread could not reuse what the last one allocated once that is freed,
    // and each takeover would add a copy of the heap.
    mallopt(M_ARENA_MAX, 1);
    first.tid = gettid();
    first.stack = stack_prepare(second_stack, sizeof(second_stack), make_calls);
    shared.main = this_runner = &first;
    add_spare_thread();
}

bool watchdog_call(struct stalls *stalls, void (*run)(void *), void (*discard)(void *), void *argument)
{
    struct runner *self = this_runner;
    if (!self || self->in_call) {
        run(argument);
        return true;
    }
    if (stalls__is_paused(stalls)) {
        stalls->failures++;
        discard(argument);
        return false;
    }
    shared.call = (struct call){ stalls ? stalls : &shared.default_stalls, run, discard, argument };
    stack_switch(&shared.caller, self->stack);
    return shared.finished;
}

static void close_descriptor(void *fd)
{
    close((int)(intptr_t)fd);
}

static void discard_nothing(__attribute__((unused)) void *fd)
{
}

void watchdog_close(int *fd)
{
    if (*fd >= 0)
        watchdog_call(NULL, close_descriptor, discard_nothing, (void *)(intptr_t)*fd);
    *fd = -1;
}
