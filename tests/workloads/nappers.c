// Three threads that sleep under some kilobytes of stack, and one that spins: nappers KILOBYTES [leave].
// With `leave`, the first thread then ends.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NAPPERS = 3 };

static pthread_barrier_t all_there;
static long kilobytes;

static __attribute__((noinline)) void *nap(void *unused)
{
    volatile char ballast[kilobytes * 1024];
    for (size_t at = 0; at < sizeof(ballast); at += 1024)
        ballast[at] = 1;
    pthread_barrier_wait(&all_there);
    for (ballast[0] = 1; ballast[0];)
        pause();
    return unused;
}

static __attribute__((noinline)) void *spin(void *unused)
{
    for (volatile int going = 1; going;) {
    }
    return unused;
}

int main(int argc, char **argv)
{
    kilobytes = strtol(argv[1], NULL, 10);
    pthread_t thread;
    pthread_barrier_init(&all_there, NULL, NAPPERS + 1);
    for (int i = 0; i < NAPPERS; i++)
        pthread_create(&thread, NULL, nap, NULL);
    pthread_create(&thread, NULL, spin, NULL);
    pthread_barrier_wait(&all_there);
    puts("ready");
    fflush(stdout);
    if (argc > 2)
        pthread_exit(NULL);
    pause();
}
