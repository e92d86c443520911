#include "agent/malloc_session.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/allocator_stats.h"
#include "agent/imports.h"
#include "agent/malloc_hooks.h"
#include "agent/shared_memory.h"
#include "base/clock.h"

#define TICK (100 * MILLISECOND)
#define START_TIMEOUT (2 * SECOND)
#define MAX_INTERVAL (1ULL << 30)
// After reading the allocator's statistics, wait a second, and this many times as long as that took.
#define STATS_REST 1000

static struct malloc_header *header;
static int channel_fd = -1;
static bool has_thread;

static bool is_wanted(uint32_t session)
{
    return header->wanted == session && memfd_is_held(channel_fd);
}

static void sleep_for_tick(uint32_t wakeups)
{
    futex_wait(&header->wakeups, wakeups, TICK);
}

static uint64_t publish_stats(void)
{
    uint64_t start_ns = clock_now_ns(), cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    struct allocator_stats stats = allocator_stats__read();
    header->used_bytes = stats.used_bytes;
    header->free_bytes = stats.free_bytes;
    return start_ns + SECOND + STATS_REST * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
}

static void run_session(uint32_t session)
{
    static uint64_t stats_due_ns;
    imports__set_hooked(true);
    for (uint32_t wakeups; wakeups = header->wakeups, is_wanted(session); sleep_for_tick(wakeups)) {
        // Sampling begins only when all imports are hooked, so that no free of a sampled block is missed.
        if (imports__refresh() && header->session != session) {
            uint64_t interval = header->problems[FAMILY_MALLOC] ? 0 : header->interval;
            malloc_hooks__begin(session, interval < MAX_INTERVAL ? interval : MAX_INTERVAL,
                                !header->problems[FAMILY_MMAP]);
            header->session = session;
            futex_wake(&header->session);
        }
        malloc_hooks__tick();
        if (clock_now_ns() >= stats_due_ns)
            stats_due_ns = publish_stats();
    }
    malloc_hooks__begin(0, 0, false);
    imports__set_hooked(false);
    while (!imports__refresh())
        sleep_for_tick(header->wakeups);
    header->session = 0;
}

static void *serve(void *in_jvm)
{
    prctl(PR_SET_NAME, "weft malloc");
    imports__init(header, in_jvm);
    for (uint32_t served = 0;;) {
        uint32_t wakeups = header->wakeups, wanted = header->wanted;
        if (wanted == served || wanted == 0)
            futex_wait(&header->wakeups, wakeups, 0);
        else
            run_session(served = wanted);
    }
    return NULL;
}

// The thread blocks all signals, so that it handles none that is meant for the process.
static bool start_thread(const void *in_jvm)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, NULL, serve, (void *)in_jvm) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started && pthread_detach(thread) == 0;
}

static bool open_channel(void)
{
    struct malloc_channel *shared = memfd_share(MALLOC_CHANNEL_NAME, sizeof(*shared), &channel_fd);
    if (!shared)
        return false;
    if (!malloc_hooks__init(shared)) {
        munmap(shared, sizeof(*shared));
        close(channel_fd);
        return false;
    }
    header = &shared->header;
    read_own_build_id(header->build_id);
    header->pid = getpid();
    header->probe_address = (uintptr_t)malloc_hooks__probe;
    return true;
}

bool malloc_session__is_asked_for(const char *options)
{
    size_t length = strlen(MALLOC_OPTION);
    return options && strncmp(options, MALLOC_OPTION, length) == 0 && (!options[length] || options[length] == '=');
}

// A JVM may pass its options on to other JVMs, which can start long after weft has gone.
static bool has_launcher(const char *options)
{
    const char *number = strchr(options, '=');
    pid_t pid = number ? (pid_t)strtol(number + 1, NULL, 10) : 0;
    return pid > 0 && (kill(pid, 0) == 0 || errno == EPERM);
}

enum wire_load_result malloc_session__open(const char *options, const void *in_jvm)
{
    if (!header && !open_channel())
        return WIRE_LOAD_NO_CHANNEL;
    if (!has_thread && !(has_thread = start_thread(in_jvm)))
        return WIRE_LOAD_NO_THREAD;
    header->awaits_launcher = has_launcher(options);
    header->magic = WIRE_MAGIC;
    uint64_t deadline_ns = clock_now_ns() + START_TIMEOUT;
    while (header->awaits_launcher && !header->session && clock_now_ns() < deadline_ns)
        futex_wait(&header->session, 0, TICK);
    header->awaits_launcher = false;
    return WIRE_LOADED;
}
