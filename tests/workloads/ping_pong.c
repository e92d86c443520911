// Two threads on one CPU pass a byte back and forth through pipes, so that all they do is switch.
// For each line that it reads, it prints the nanoseconds that one round trip takes.
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define TRIPS 200000

static int there[2], back[2];

static void *answer(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;) {
    }
    return unused;
}

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(0, &one);
    if (sched_setaffinity(0, sizeof(one), &one) || pipe(there) || pipe(back) ||
        pthread_create(&(pthread_t){ 0 }, NULL, answer, NULL))
        return 1;
    setlinebuf(stdout);
    puts("ready");
    while (getchar() == '\n') {
        double start = now_ns();
        char byte = 0;
        for (int i = 0; i < TRIPS; i++) {
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
                return 1;
        }
        printf("%.1f\n", (now_ns() - start) / TRIPS);
    }
    return 0;
}
