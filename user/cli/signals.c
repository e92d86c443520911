#include "cli/signals.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/workers.h"

static _Atomic uint64_t asked_ns;
static atomic_int postponed;

static pthread_t handler_thread;
static bool has_handler_thread;
static sem_t finished;

static sigset_t stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    return set;
}

int signals_watch(bool of_children, struct error *error)
{
    sigset_t set = stop_signals();
    // nohup sets SIGHUP to be ignored, but a blocked signal would reach the signalfd all the same.
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) {
        signal(SIGHUP, SIG_DFL);
        sigaddset(&set, SIGHUP);
    }
    if (of_children) {
        sigaddset(&set, SIGCHLD);
        signal(SIGQUIT, SIG_IGN); // Ctrl-\ asks a JVM for a thread dump
    }
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? error__set(error, errno, "cannot watch for signals: %m") : fd;
}

static void on_signal_while_finishing(int number, siginfo_t *info, __attribute__((unused)) void *context)
{
    static const char notice[] = "weft: finishing the recording; press Ctrl-C again to abort\n";
    int saved_errno = errno;
    if (!asked_ns) {
        asked_ns = clock_now_ns();
        file_write_all(STDERR_FILENO, notice, sizeof(notice) - 1);
    } else if (clock_now_ns() - asked_ns >= SECOND) {
        _exit(128 + number);
    }
    // A signal from the terminal has reached the recorded command too. Any other is raised again, to be forwarded.
    if (info->si_code != SI_KERNEL)
        postponed = number;
    errno = saved_errno;
}

// The handler gets a thread of its own, because the main thread may be replaced while a target's file hangs.
static void *wait_for_signals(__attribute__((unused)) void *nothing)
{
    sigset_t set = stop_signals();
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    while (sem_wait(&finished) != 0)
        continue;
    return NULL;
}

void signals_begin_finishing(bool asked)
{
    asked_ns = asked ? clock_now_ns() : 0;
    sigset_t set = stop_signals();
    struct sigaction action = { .sa_sigaction = on_signal_while_finishing,
                                .sa_mask = set,
                                .sa_flags = SA_SIGINFO | SA_RESTART };
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sem_init(&finished, 0, 0);
    has_handler_thread = thread_start(&handler_thread, "weft-signals", wait_for_signals, NULL) == 0;
}

void signals_end_finishing(void)
{
    sem_post(&finished);
    if (has_handler_thread)
        pthread_join(handler_thread, NULL);
    if (postponed)
        raise(postponed);
}
