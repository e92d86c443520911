// Threads that wait in known ways. Each measures its own truth, and prints it as "NAME NANOSECONDS".
// usage: waits MODE [ARGUMENT]. It prints "ready", and starts when it has read a line.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define SITE __attribute__((noinline, visibility("default")))
#define MS 1000000L

static const char *argument;
static volatile long sink;

static long read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline __attribute__((always_inline)) long sleep_for(long ns)
{
    long start = read_clock(CLOCK_MONOTONIC), cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
    nanosleep(&(struct timespec){ ns / (1000 * MS), ns % (1000 * MS) }, NULL);
    return read_clock(CLOCK_MONOTONIC) - start - (read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu);
}

SITE long short_wait(void)
{
    return sleep_for(2 * MS);
}

SITE long brief_wait(void)
{
    return sleep_for(MS);
}

SITE long long_wait(void)
{
    return sleep_for(5000 * MS);
}

SITE void spin(long cpu_ns)
{
    for (long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + cpu_ns; read_clock(CLOCK_THREAD_CPUTIME_ID) < end;) {
        for (int i = 0; i < 20000; i++)
            sink += i;
    }
}

static void run_beside(void *(*first)(void *), void *(*second)(void *))
{
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, first, NULL);
    pthread_create(&threads[1], NULL, second, NULL);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void *many_short(void *unused)
{
    long total = 0;
    for (int i = 0; i < 1000; i++)
        total += short_wait();
    printf("short_wait %ld\n", total);
    return unused;
}

static void *one_long(void *unused)
{
    printf("long_wait %ld\n", long_wait());
    return unused;
}

static void *sleep_and_spin(void *unused)
{
    pthread_setname_np(pthread_self(), "mixed");
    long start = read_clock(CLOCK_MONOTONIC);
    for (int i = 0; i < 600; i++) {
        sink += brief_wait();
        spin(MS / 2 + i % 7 * MS / 4);
    }
    printf("life %ld\ncpu %ld\n", read_clock(CLOCK_MONOTONIC) - start, read_clock(CLOCK_THREAD_CPUTIME_ID));
    return unused;
}

static void *only_spin(void *unused)
{
    pthread_setname_np(pthread_self(), "spinner");
    spin(1500 * MS);
    printf("spinner %ld\n", read_clock(CLOCK_THREAD_CPUTIME_ID));
    return unused;
}

static void *crowd(void *unused)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(0, &one);
    sched_setaffinity(0, sizeof(one), &one);
    spin(300 * MS);
    return unused;
}

static int pipe_ends[2], client, server;

static void *reader(void *unused)
{
    char byte;
    sink += read(pipe_ends[0], &byte, 1);
    sink += poll(&(struct pollfd){ .fd = server, .events = POLLIN }, 1, -1);
    return unused;
}

static void *writer(void *unused)
{
    pthread_setname_np(pthread_self(), "writer");
    sink += sleep_for(300 * MS) + write(pipe_ends[1], "x", 1);
    sink += sleep_for(300 * MS) + write(client, "x", 1);
    return unused;
}

static void descriptors(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    client = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || client < 0 || pipe(pipe_ends) || bind(listener, (struct sockaddr *)&address, size) ||
        listen(listener, 1) || getsockname(listener, (struct sockaddr *)&address, &size) ||
        connect(client, (struct sockaddr *)&address, size))
        exit(1);
    server = accept(listener, NULL, NULL);
    printf("port %d\n", ntohs(address.sin_port));
    run_beside(reader, writer);
}

SITE void save(void)
{
    static char block[1 << 20];
    int fd = open(argument, O_WRONLY | O_CREAT, 0600);
    for (int i = 0; i < 20; i++) {
        if (fd < 0 || write(fd, block, sizeof(block)) < 0 || fsync(fd))
            exit(1);
    }
}

SITE void touch_pages(long count)
{
    char *pages = mmap(NULL, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * 4096, MADV_NOHUGEPAGE);
    for (long i = 0; i < count; i++)
        pages[i * 4096] = 1;
    munmap(pages, count * 4096);
}

SITE void flood(long count)
{
    for (long i = 0; i < count; i++)
        sink += getppid();
}

static void everything(void)
{
    for (int i = 0; i < 300; i++) {
        touch_pages(50);
        flood(200);
        sink += brief_wait();
        spin(MS);
    }
}

// epoll_wait is never restarted, so any signal or stop shows as EINTR.
static void undisturbed(void)
{
    struct rusage before, after;
    struct epoll_event event = { .events = EPOLLIN };
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    getrusage(RUSAGE_THREAD, &before);
    int result = epoll_wait(poller, &event, 1, -1);
    getrusage(RUSAGE_THREAD, &after);
    printf("errno %d\nsleeps %ld\n", result < 0 ? errno : 0, after.ru_nvcsw - before.ru_nvcsw);
}

// Most of the frame is never touched, so the stack has a hole in it.
SITE void beyond_a_hole(void)
{
    volatile char untouched[strtol(argument, NULL, 10) << 10];
    untouched[0] = 1;
    spin(300 * MS);
    sink += untouched[0];
}

static void *hole(void *unused)
{
    beyond_a_hole();
    return unused;
}

static int stream[2];

// Passes pages through a pipe of one page, so that it and its partner switch all the time.
static void pass_pages(const char *name, int fd)
{
    pthread_setname_np(pthread_self(), name);
    long start = read_clock(CLOCK_MONOTONIC);
    char page[4096] = "";
    while (fd == stream[0] ? read(fd, page, sizeof(page)) > 0
                           : write(fd, page, sizeof(page)) > 0 && read_clock(CLOCK_MONOTONIC) < start + 2000 * MS)
        sink++;
    close(fd);
    printf("%s %ld\n", name, read_clock(CLOCK_MONOTONIC) - start);
}

static void *produce(void *unused)
{
    pass_pages("producer", stream[1]);
    return unused;
}

static void *consume(void *unused)
{
    pass_pages("consumer", stream[0]);
    return unused;
}

static void pair(void)
{
    if (pipe(stream) == 0 && fcntl(stream[0], F_SETPIPE_SZ, 4096) > 0)
        run_beside(produce, consume);
}

static void *parked(void *unused)
{
    pause();
    return unused;
}

// These two leave different return addresses in the same place, so a stack that is read too late names the wrong one.
static __attribute__((noinline)) void doze_in_clock_nanosleep(void)
{
    usleep(12000);
    __asm__ volatile("");
}

static __attribute__((noinline)) void doze_in_ppoll(void)
{
    ppoll(NULL, 0, &(struct timespec){ .tv_nsec = 12000000 }, NULL);
    __asm__ volatile("");
}

static void *dozing(void *unused)
{
    for (;;) {
        doze_in_clock_nanosleep();
        doze_in_ppoll();
    }
    return unused;
}

static void start_threads(void *(*run)(void *))
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    for (long i = strtol(argument, NULL, 10); i > 0; i--)
        pthread_create(&(pthread_t){ 0 }, &small, run, NULL);
}

static int is(const char *mode, const char *name)
{
    return strcmp(mode, name) == 0;
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    argument = argc > 2 ? argv[2] : "";
    if (is(mode, "parked"))
        start_threads(parked);
    if (is(mode, "dozing"))
        start_threads(dozing);
    puts("ready");
    fflush(stdout);
    if (is(mode, "undisturbed"))
        undisturbed();
    getchar();

    if (is(mode, "totals"))
        run_beside(many_short, one_long);
    else if (is(mode, "mixed"))
        run_beside(sleep_and_spin, only_spin);
    else if (is(mode, "crowd"))
        run_beside(crowd, crowd);
    else if (is(mode, "hole"))
        run_beside(hole, hole);
    else if (is(mode, "pair"))
        pair();
    else if (is(mode, "descriptors"))
        descriptors();
    else if (is(mode, "save"))
        save();
    else if (is(mode, "touch"))
        touch_pages(strtol(argument, NULL, 10));
    else if (is(mode, "flood"))
        flood(strtol(argument, NULL, 10));
    else if (is(mode, "everything"))
        everything();
    return 0;
}
