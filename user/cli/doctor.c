// `weft doctor`: checks what works on this host, and optionally for one process, and says how to fix the rest.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "capture/features.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/doctor_process.h"
#include "cli/findings.h"
#include "host/program.h"
#include "symbols/kernel_symbols.h"

static bool report(const char *topic, int err, const struct error *error)
{
    print_finding(err ? VERDICT_NO : VERDICT_YES, topic, "%s", err ? error->text : "");
    return !err;
}

// Returns the topic of the first finding that prevents a CPU profile, or NULL.
static const char *examine_host(void)
{
    struct utsname system;
    uname(&system);
    print_heading("This host: Linux %s on %s", system.release, system.machine);

    // A check is skipped if its prerequisite has failed, since it would blame the wrong thing.
    struct error error;
    const char *obstacle = NULL, *missing = NULL;
    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
        const char *name = feature__name(feature);
        if (missing && feature > FEATURE_SAFE_KERNEL) {
            print_finding(VERDICT_UNKNOWN, name, "cannot be tried without %s", missing);
        } else if (!report(name, feature__check(feature, &error), &error) && feature <= FEATURE_PERF) {
            obstacle = obstacle ? obstacle : name;
            if (!missing && feature != FEATURE_SAFE_KERNEL && feature != FEATURE_PROC)
                missing = name;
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
               "The exit status is 1 if something prevents a CPU profile with Java frames.",
    };
    pid_t pid = 0;
    parse_arguments(&parser, argc, argv, &pid);

    const char *obstacle = examine_host();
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
