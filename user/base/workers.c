#include "base/workers.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/array.h"
#include "base/clock.h"

#define STALLED_AFTER_NS (250 * MILLISECOND) // a job that uses no CPU for this long is stalled
#define GIVE_UP_AFTER_NS (2 * SECOND)
#define MAX_STALLED_THREADS 64

struct job {
    void (*run)(void *);
    void (*done)(void *);
    void *argument;
    STAILQ_ENTRY(job) link;
};

STAILQ_HEAD(job_queue, job);

struct worker {
    struct workers *workers;
    pthread_t thread;
    bool busy;
    uint64_t cpu_ns, progress_ns; // the thread's CPU time, and when that was last seen to change
};

struct workers {
    const char *name;
    size_t max_threads, max_jobs;
    int wake_fd;
    size_t pending;
    bool replaces_stalled;
    uint64_t checked_ns;

    pthread_mutex_t lock; // guards the fields below
    ARRAY(struct worker *) threads;
    size_t busy, stalled; // counts of threads; the stalled ones are also busy
    pthread_cond_t job_waiting, job_finished;
    struct job_queue waiting, finished;
    bool closing;
};

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int err = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!err)
        pthread_setname_np(*thread, name);
    return -err;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct workers *workers = worker->workers;
    pthread_mutex_lock(&workers->lock);
    while (!workers->closing) {
        struct job *job = STAILQ_FIRST(&workers->waiting);
        if (!job || workers->busy >= workers->max_threads + workers->stalled) {
            pthread_cond_wait(&workers->job_waiting, &workers->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&workers->waiting, link);
        workers->busy++;
        worker->busy = true;
        worker->progress_ns = clock_now_ns();
        pthread_mutex_unlock(&workers->lock);
        job->run(job->argument);
        pthread_mutex_lock(&workers->lock);
        workers->busy--;
        worker->busy = false;
        STAILQ_INSERT_TAIL(&workers->finished, job, link);
        pthread_cond_signal(&workers->job_finished);
        if (workers->wake_fd >= 0)
            eventfd_write(workers->wake_fd, 1);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static void add_thread_if_needed(struct workers *workers)
{
    if (workers->threads.count >= workers->max_threads + workers->stalled || workers->threads.count >= workers->pending)
        return;
    struct worker *worker = mem_new(struct worker);
    worker->workers = workers;
    if (thread_start(&worker->thread, workers->name, work, worker) == 0)
        array__push(&workers->threads, worker);
    else
        free(worker);
}

// Counts the busy threads that have used no CPU for `for_ns`. The lock must be held.
static size_t count_stalled(struct workers *workers, uint64_t for_ns)
{
    size_t count = 0;
    uint64_t now_ns = clock_now_ns();
    array__each (entry, &workers->threads) {
        struct worker *worker = *entry;
        clockid_t clock;
        if (!worker->busy || pthread_getcpuclockid(worker->thread, &clock) != 0)
            continue;
        uint64_t cpu_ns = clock_read_ns(clock);
        if (cpu_ns != worker->cpu_ns)
            worker->progress_ns = now_ns;
        worker->cpu_ns = cpu_ns;
        count += now_ns - worker->progress_ns >= for_ns;
    }
    return count;
}

static void replace_stalled(struct workers *workers)
{
    uint64_t now_ns = clock_now_ns();
    if (!workers->replaces_stalled || now_ns - workers->checked_ns < STALLED_AFTER_NS / 10)
        return;
    workers->checked_ns = now_ns;
    size_t stalled = count_stalled(workers, STALLED_AFTER_NS);
    workers->stalled = stalled < MAX_STALLED_THREADS ? stalled : MAX_STALLED_THREADS;
    if (!STAILQ_EMPTY(&workers->waiting) && workers->stalled) {
        add_thread_if_needed(workers);
        pthread_cond_broadcast(&workers->job_waiting);
    }
}

struct workers *workers__new(const char *name, size_t max_threads, size_t max_jobs, int wake_fd)
{
    struct workers *workers = mem_new(struct workers);
    *workers = (struct workers){
        .name = name,
        .max_threads = max_threads,
        .max_jobs = max_jobs,
        .wake_fd = wake_fd,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .job_waiting = PTHREAD_COND_INITIALIZER,
        .job_finished = PTHREAD_COND_INITIALIZER,
        .waiting = STAILQ_HEAD_INITIALIZER(workers->waiting),
        .finished = STAILQ_HEAD_INITIALIZER(workers->finished),
    };
    return workers;
}

void workers__replace_stalled(struct workers *workers)
{
    workers->replaces_stalled = true;
}

void workers__free(struct workers *workers)
{
    if (!workers)
        return;
    workers__drain(workers);
    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    pthread_cond_broadcast(&workers->job_waiting);
    pthread_mutex_unlock(&workers->lock);
    array__each (worker, &workers->threads) {
        pthread_join((*worker)->thread, NULL);
        free(*worker);
    }
    array__free(&workers->threads);
    free(workers);
}

bool workers__submit(struct workers *workers, void (*run)(void *), void (*done)(void *), void *argument)
{
    if (workers->pending >= workers->max_jobs)
        return false;
    pthread_mutex_lock(&workers->lock);
    workers->pending++;
    add_thread_if_needed(workers);
    bool has_thread = workers->threads.count > 0;
    if (has_thread) {
        struct job *job = mem_new(struct job);
        *job = (struct job){ .run = run, .done = done, .argument = argument };
        STAILQ_INSERT_TAIL(&workers->waiting, job, link);
        pthread_cond_signal(&workers->job_waiting);
    } else {
        workers->pending--;
    }
    pthread_mutex_unlock(&workers->lock);
    return has_thread;
}

size_t workers__reap(struct workers *workers)
{
    if (workers->pending == 0)
        return 0;
    pthread_mutex_lock(&workers->lock);
    struct job *finished = STAILQ_FIRST(&workers->finished);
    STAILQ_INIT(&workers->finished);
    replace_stalled(workers);
    pthread_mutex_unlock(&workers->lock);

    size_t count = 0;
    for (struct job *job = finished, *next; job; job = next, count++) {
        next = STAILQ_NEXT(job, link);
        workers->pending--;
        if (job->done)
            job->done(job->argument);
        free(job);
    }
    return count;
}

void workers__drain(struct workers *workers)
{
    while (workers->pending > 0) {
        pthread_mutex_lock(&workers->lock);
        while (STAILQ_EMPTY(&workers->finished))
            pthread_cond_wait(&workers->job_finished, &workers->lock);
        pthread_mutex_unlock(&workers->lock);
        workers__reap(workers);
    }
}

bool workers__drain_unless_stalled(struct workers *workers)
{
    for (bool stalled = false; workers->pending > 0; workers__reap(workers)) {
        if (stalled)
            return false;
        uint64_t until_ns = clock_now_ns() + STALLED_AFTER_NS / 10;
        const struct timespec until = { (time_t)(until_ns / SECOND), (long)(until_ns % SECOND) };
        pthread_mutex_lock(&workers->lock);
        if (STAILQ_EMPTY(&workers->finished))
            pthread_cond_clockwait(&workers->job_finished, &workers->lock, CLOCK_MONOTONIC, &until);
        stalled = STAILQ_EMPTY(&workers->finished) && workers->busy &&
                  count_stalled(workers, GIVE_UP_AFTER_NS) == workers->busy;
        pthread_mutex_unlock(&workers->lock);
    }
    return true;
}

size_t workers__pending(const struct workers *workers)
{
    return workers->pending;
}
