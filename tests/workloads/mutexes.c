// For each line of input, "holder" keeps "waiter" waiting for each kind of pthread mutex, and the nanoseconds that it
// waited are printed. The line "deadlock" instead leaves two threads waiting for each other.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PLAIN, RECURSIVE, ROBUST, TIMED, KINDS };

static pthread_mutex_t mutexes[KINDS];
static sem_t is_held;
static pthread_barrier_t both_have_one;

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static __attribute__((noinline)) void *hold(void *mutex)
{
    pthread_setname_np(pthread_self(), "holder");
    pthread_mutex_lock(mutex);
    sem_post(&is_held);
    usleep(150000);
    pthread_mutex_unlock(mutex);
    return NULL;
}

static __attribute__((noinline)) long wait_for(int kind)
{
    pthread_t holder;
    pthread_create(&holder, NULL, hold, &mutexes[kind]);
    sem_wait(&is_held);
    long start_ns = now_ns();
    if (kind == TIMED)
        pthread_mutex_timedlock(&mutexes[kind], &(struct timespec){ time(NULL) + 60, 0 });
    else
        pthread_mutex_lock(&mutexes[kind]);
    long waited_ns = now_ns() - start_ns;
    pthread_mutex_unlock(&mutexes[kind]);
    pthread_join(holder, NULL);
    return waited_ns;
}

static void *take_both(void *first)
{
    pthread_setname_np(pthread_self(), first == &mutexes[PLAIN] ? "left" : "right");
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_have_one);
    pthread_mutex_lock(first == &mutexes[PLAIN] ? &mutexes[RECURSIVE] : &mutexes[PLAIN]);
    return NULL;
}

int main(void)
{
    for (int kind = 0; kind < KINDS; kind++) {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        if (kind == RECURSIVE)
            pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
        if (kind == ROBUST)
            pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&mutexes[kind], &attributes);
    }
    sem_init(&is_held, 0, 0);
    pthread_barrier_init(&both_have_one, NULL, 2);
    pthread_setname_np(pthread_self(), "waiter");
    setlinebuf(stdout);
    puts("ready");
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        long waited_ns = 0;
        if (strcmp(line, "deadlock\n") == 0) {
            pthread_create(&(pthread_t){ 0 }, NULL, take_both, &mutexes[PLAIN]);
            pthread_create(&(pthread_t){ 0 }, NULL, take_both, &mutexes[RECURSIVE]);
        } else {
            for (int kind = 0; kind < KINDS; kind++)
                waited_ns += wait_for(kind);
        }
        printf("%ld\n", waited_ns);
    }
}
