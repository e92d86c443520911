// Back references let a short mangled name expand almost without limit, and libiberty has no way to cancel. So weft
// leaves it by siglongjmp when the output buffer is full. libiberty can also loop without any output, in two ways:
// demangle_rust and demangle_cpp each guard against one.
#include "symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "elf/elf_symbols.h"

#define ELLIPSIS "..."
#define BASE_62 "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define MAX_CPU_NS (20 * MILLISECOND)

enum stop { STOP_FULL = 1, STOP_TIMEOUT };

struct output {
    char *text;
    size_t length, max;
    sigjmp_buf stop;
};

typedef int demangler(const char *name, int options, demangle_callbackref append_output, void *context);

static _Thread_local struct output *volatile timed_output;

static void append_output(const char *text, size_t size, void *context)
{
    struct output *output = context;
    size_t taken = MIN(size, output->max - output->length);
    if (taken)
        memcpy(output->text + output->length, text, taken);
    output->length += taken;
    output->text[output->length] = 0;
    if (taken < size)
        siglongjmp(output->stop, STOP_FULL);
}

static bool run(demangler *demangle_with, const char *name, struct output *output, bool timed)
{
    output->length = 0;
    bool done = false;
    switch (sigsetjmp(output->stop, false)) {
    case 0:
        timed_output = timed ? output : NULL;
        done = demangle_with(name, DMGL_NO_OPTS, append_output, output) && output->length;
        break;
    case STOP_FULL:
        memcpy(output->text + output->max, ELLIPSIS, sizeof(ELLIPSIS));
        done = true;
        break;
    default:
        done = false;
    }
    timed_output = NULL;
    return done;
}

// In a Rust v0 name, "FG" or "DG" is followed by a count of lifetimes, and libiberty loops that many times even when it
// prints nothing. The same letters also occur harmlessly in hashes and identifiers. To tell the cases apart, a copy
// with each such G replaced is demangled first: the copy parses only if every occurrence was harmless.
static bool demangle_rust(const char *name, struct output *output)
{
    char probe[MAX_NAME_BYTES];
    size_t length = strlen(name);
    if (length >= sizeof(probe))
        return false;
    memcpy(probe, name, length + 1);
    for (char *letter = probe; name[1] == 'R' && (letter = strchr(letter + 1, 'G'));) {
        if ((letter[-1] == 'F' || letter[-1] == 'D') && strspn(letter + 1, BASE_62) > 1)
            *letter = 'H';
    }
    return run(rust_demangle_callback, probe, output, false) &&
           (strcmp(probe, name) == 0 || run(rust_demangle_callback, name, output, false));
}

static void on_timeout(int number)
{
    (void)number;
    if (timed_output)
        siglongjmp(timed_output->stop, STOP_TIMEOUT);
}

// Each back reference ends in an underscore and at most doubles the work, so few underscores mean a quick result.
static bool has_few_references(const char *name)
{
    enum { FEW = 10 };
    size_t count = 0;
    for (; *name; name++)
        count += *name == '_';
    return count <= FEW;
}

// libiberty's search for a parameter pack can take exponential time, so a CPU timer limits it. The demangler uses no
// heap, so jumping out of the signal handler leaks nothing.
static bool demangle_cpp(const char *name, struct output *output)
{
    if (has_few_references(name)) // setting the timer costs more than demangling most names
        return run(cplus_demangle_v3_callback, name, output, false);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGVTALRM);
    sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = on_timeout, .sa_flags = SA_NODEFER | SA_RESTART }, NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);

    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM, ._sigev_un._tid = gettid() };
    timer_t timer;
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0)
        return false;
    timer_settime(timer, 0, &(struct itimerspec){ { .tv_nsec = MAX_CPU_NS }, { .tv_nsec = MAX_CPU_NS } }, NULL);
    bool done = run(cplus_demangle_v3_callback, name, output, true);
    timer_delete(timer);
    return done;
}

bool demangle(const char *name, char *out, size_t capacity)
{
    struct output output = { .text = out, .max = capacity - sizeof(ELLIPSIS) };
    if (text_starts_with(name, "_R"))
        return demangle_rust(name, &output);
    // Rust's legacy mangling is also valid C++ mangling, so try Rust first.
    return text_starts_with(name, "_Z") && (demangle_rust(name, &output) || demangle_cpp(name, &output));
}
