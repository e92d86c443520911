#include "recorder/death.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

// A JVM answers these signals by running its shutdown hooks, and exits with 128 plus the signal's number.
static bool is_orderly_status(int code)
{
    return code == 0 || code == 128 + SIGHUP || code == 128 + SIGINT || code == 128 + SIGTERM;
}

enum death_cause death__cause(const struct death *death)
{
    if (!WIFSIGNALED(death->status))
        return is_orderly_status(WEXITSTATUS(death->status)) ? NO_DEATH : DEATH_BY_STATUS;
    switch (WTERMSIG(death->status)) {
    case SIGKILL:
        return death->is_oom_victim ? DEATH_BY_OOM_KILL : DEATH_BY_KILL;
    case SIGABRT:
    case SIGBUS:
    case SIGFPE:
    case SIGILL:
    case SIGSEGV:
    case SIGSYS:
    case SIGTRAP:
    case SIGXCPU:
    case SIGXFSZ:
        return DEATH_BY_CRASH;
    default:
        return NO_DEATH;
    }
}

struct death_phrase death__phrase(const struct death *death)
{
    struct death_phrase phrase;
    const char *signal = sigabbrev_np(WTERMSIG(death->status));
    enum death_cause cause = death__cause(death);
    if (cause == DEATH_BY_OOM_KILL)
        snprintf(phrase.text, sizeof(phrase.text), "OOM-killed by the kernel");
    else if (cause == DEATH_BY_KILL)
        snprintf(phrase.text, sizeof(phrase.text), "killed by SIGKILL, sender unknown");
    else if (WIFSIGNALED(death->status))
        snprintf(phrase.text, sizeof(phrase.text), "died of SIG%s", signal ? signal : "?");
    else
        snprintf(phrase.text, sizeof(phrase.text), "exited with status %d", WEXITSTATUS(death->status));
    return phrase;
}
