#include "cli/doctor.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "capture/features.h"
#include "cli/commands.h"
#include "host/program.h"
#include "native/kernel_symbols.h"

#define SUBJECT_COLUMNS 27

__attribute__((format(printf, 1, 0))) static const char *printable(const char *format, va_list arguments)
{
    static char shown[4096];
    char raw[2048];
    vsnprintf(raw, sizeof(raw), format, arguments);
    return text_printable(raw, shown, sizeof(shown));
}

void doctor_heading(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    puts(printable(format, arguments));
    va_end(arguments);
}

void doctor_finding(enum verdict verdict, const char *subject, const char *format, ...)
{
    static const char *const words[] = { "yes", "partly", "no", "unknown" };
    va_list arguments;
    va_start(arguments, format);
    const char *text = printable(format, arguments);
    va_end(arguments);
    if (*text)
        printf("  %-7s  %-*s %s\n", words[verdict], SUBJECT_COLUMNS, subject, text);
    else
        printf("  %-7s  %s\n", words[verdict], subject);
}

static bool report(const char *subject, int failure, const struct error *error)
{
    doctor_finding(failure ? VERDICT_NO : VERDICT_YES, subject, "%s", failure ? error->text : "");
    return !failure;
}

const char *doctor_examine_host(void)
{
    struct utsname system;
    uname(&system);
    doctor_heading("This host: Linux %s on %s", system.release, system.machine);

    // A check that fails for want of an earlier one would blame the wrong thing.
    struct error error;
    const char *obstacle = NULL, *lacking = NULL;
    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
        const char *name = feature__name(feature);
        if (lacking && feature > FEATURE_SAFE_KERNEL) {
            doctor_finding(VERDICT_UNKNOWN, name, "cannot be tried without %s", lacking);
        } else if (!report(name, feature__check(feature, &error), &error) && feature <= FEATURE_PERF) {
            obstacle = obstacle ? obstacle : name;
            if (!lacking && feature != FEATURE_SAFE_KERNEL && feature != FEATURE_PROC)
                lacking = name;
        }
    }
    report("kernel symbols", kernel_symbols_check(&error), &error);
    return obstacle;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    pid_t *pid = state->input;
    if (key != ARGP_KEY_ARG && key != 'p')
        return ARGP_ERR_UNKNOWN;
    if (*pid || strchr(value, ','))
        usage_error("doctor looks at one process at a time");

    struct error error;
    if (!value[strspn(value, "0123456789")])
        *pid = (pid_t)count_option("PID", value, 1, INT_MAX);
    else if (program_find(value, pid, &error) != 0)
        usage_error("%s", error.text);
    return 0;
}

int doctor_main(int argc, char **argv)
{
    static const struct argp_option options[] = {
        { "pid", 'p', "PID|NAME", 0, "The process, as for 'weft record'", 0 },
        { 0 },
    };
    static const struct argp parser = {
        .options = options,
        .parser = parse_option,
        .args_doc = "[PID|NAME]",
        .doc = "Says what works on this host and for one process, what does not, why, and what to do. It changes "
               "nothing and sends no signal.\n\n"
               "  weft doctor             the host alone\n"
               "  weft doctor Bootstrap   and a JVM, by main class or pid\v"
               "The exit status is 1 if something stands in the way of a CPU profile with Java frames.",
    };
    pid_t pid = 0;
    parse_arguments(&parser, argc, argv, &pid);

    const char *obstacle = doctor_examine_host();
    if (pid) {
        putchar('\n');
        const char *of_process = doctor_examine_process(pid);
        obstacle = obstacle ? obstacle : of_process;
    }
    if (obstacle)
        printf("\nNot ready: start with the line on %s.\n", obstacle);
    else if (pid)
        printf("\nReady: weft record -p %d\n", pid);
    else
        puts("\nThis host is ready. 'weft doctor PID' also looks at a JVM.");
    return obstacle ? EXIT_FAILURE : EXIT_SUCCESS;
}
