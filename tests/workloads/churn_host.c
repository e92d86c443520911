// Endless short processes, each with threads of new names that run on stacks never seen before.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define THREADS 3

static volatile unsigned sink;

static void wander(int depth);

static __attribute__((noinline)) void left(int depth)
{
    wander(depth);
    sink += 1;
}

static __attribute__((noinline)) void right(int depth)
{
    wander(depth);
    sink += 2;
}

static __attribute__((noinline)) void wander(int depth)
{
    if (depth > 0)
        (random() & 1 ? left : right)(depth - 1);
    for (int i = 0; i < (depth ? 1 : 20000); i++)
        sink++;
}

static void *run(void *unused)
{
    char name[16];
    snprintf(name, sizeof(name), "t%ld", random());
    pthread_setname_np(pthread_self(), name);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 100; clock() < end;)
        wander(40);
    return unused;
}

int main(int argc, char **argv)
{
    while (argc == 1) {
        if (fork() == 0)
            _exit(execl(argv[0], argv[0], "child", NULL));
        wait(NULL);
    }
    srandom(getpid());
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, run, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
