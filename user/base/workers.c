#include "base/workers.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "base/array.h"

struct job {
    void (*run)(void *);
    void (*done)(void *);
    void *argument;
    struct job *prev, *next;
};

struct workers {
    const char *name;
    size_t most_threads, most_jobs;
    int wake_fd;
    size_t pending;
    ARRAY(pthread_t) threads;

    pthread_mutex_t lock; // guards the rest
    pthread_cond_t job_waiting, job_finished;
    struct job *waiting, *finished;
    bool closing;
};

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        pthread_setname_np(*thread, name);
    return -failure;
}

static void *work(void *argument)
{
    struct workers *workers = argument;
    pthread_mutex_lock(&workers->lock);
    while (!workers->closing) {
        struct job *job = workers->waiting;
        if (!job) {
            pthread_cond_wait(&workers->job_waiting, &workers->lock);
            continue;
        }
        DL_DELETE(workers->waiting, job);
        pthread_mutex_unlock(&workers->lock);
        job->run(job->argument);
        pthread_mutex_lock(&workers->lock);
        DL_APPEND(workers->finished, job);
        pthread_cond_signal(&workers->job_finished);
        if (workers->wake_fd >= 0)
            eventfd_write(workers->wake_fd, 1);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

struct workers *workers__new(const char *name, size_t most_threads, size_t most_jobs, int wake_fd)
{
    struct workers *workers = mem_new(struct workers);
    *workers = (struct workers){
        .name = name,
        .most_threads = most_threads,
        .most_jobs = most_jobs,
        .wake_fd = wake_fd,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .job_waiting = PTHREAD_COND_INITIALIZER,
        .job_finished = PTHREAD_COND_INITIALIZER,
    };
    return workers;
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
    array__each (thread, &workers->threads)
        pthread_join(*thread, NULL);
    array__free(&workers->threads);
    free(workers);
}

bool workers__submit(struct workers *workers, void (*run)(void *), void (*done)(void *), void *argument)
{
    if (workers->pending >= workers->most_jobs)
        return false;
    pthread_t thread;
    if (workers->threads.count < workers->most_threads && workers->pending >= workers->threads.count &&
        thread_start(&thread, workers->name, work, workers) == 0)
        array__push(&workers->threads, thread);
    if (workers->threads.count == 0)
        return false;

    struct job *job = mem_new(struct job);
    *job = (struct job){ .run = run, .done = done, .argument = argument };
    workers->pending++;
    pthread_mutex_lock(&workers->lock);
    DL_APPEND(workers->waiting, job);
    pthread_cond_signal(&workers->job_waiting);
    pthread_mutex_unlock(&workers->lock);
    return true;
}

size_t workers__reap(struct workers *workers)
{
    if (workers->pending == 0)
        return 0;
    pthread_mutex_lock(&workers->lock);
    struct job *finished = workers->finished;
    workers->finished = NULL;
    pthread_mutex_unlock(&workers->lock);

    size_t count = 0;
    for (struct job *job = finished, *next; job; job = next, count++) {
        next = job->next;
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
        while (!workers->finished)
            pthread_cond_wait(&workers->job_finished, &workers->lock);
        pthread_mutex_unlock(&workers->lock);
        workers__reap(workers);
    }
}

size_t workers__pending(const struct workers *workers)
{
    return workers->pending;
}
