// A thread sleeps on a stack that lies in a file and is not in memory, as after swapping: paged_out FILE.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define STACK_BYTES (1 << 20)
#define TOP_BYTES (32 << 10) // has the thread's own descriptor, which the kernel writes to

static _Atomic int is_deep;

static __attribute__((noinline)) void sleep_deep(void)
{
    volatile char frame[2 * TOP_BYTES];
    frame[0] = 1;
    is_deep = 1;
    while (frame[0])
        pause();
}

static void *run(void *unused)
{
    sleep_deep();
    return unused;
}

int main(int argc, char **argv)
{
    int fd = open(argv[argc - 1], O_RDWR);
    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    if (stack == MAP_FAILED || pthread_create(&(pthread_t){ 0 }, &attributes, run, NULL) != 0)
        return 1;
    do
        usleep(100000);
    while (!is_deep);
    msync(stack, STACK_BYTES, MS_SYNC);
    madvise(stack, STACK_BYTES - TOP_BYTES, MADV_DONTNEED);
    posix_fadvise(fd, 0, STACK_BYTES - TOP_BYTES, POSIX_FADV_DONTNEED);
    puts("ready");
    fflush(stdout);
    pause();
}
