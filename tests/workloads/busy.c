// Spends CPU time in a function that is named when this is compiled (-DWORK=name): busy [MILLISECONDS].
// Without an argument it takes a fifth of a CPU for ever.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef WORK
#define WORK work
#endif

static __attribute__((noinline, used)) void WORK(long milliseconds)
{
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;) {
        for (volatile int i = 0; i < 100000; i++) {
        }
    }
}

int main(int argc, char **argv)
{
    puts("ready");
    fflush(stdout);
    if (argc > 1) {
        WORK(strtol(argv[1], NULL, 10));
        return 0;
    }
    for (;;) {
        WORK(7);
        usleep(28000);
    }
}
