// weft's entry point: prints the top-level help and dispatches to a subcommand.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "version.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    { "record", record_main, "record processes, or a command, into a JFR file" },
    { "top", top_main, "show live what a JVM or the host is doing" },
    { "report", report_main, "turn recordings into findings, flame graphs, collapsed stacks, pprof or OTLP" },
    { "diff", diff_main, "show what grew and shrank between two recordings" },
    { "doctor", doctor_main, "check what works on this host and for a JVM, and say how to fix the rest" },
    { "daemon", daemon_main, "record the whole host continuously into a bounded repository" },
    { "dump", dump_main, "extract a recording from the daemon's repository" },
};

static void print_help(FILE *out)
{
    fputs("weft profiles Linux hosts that run JVMs: kernel, native and Java frames in one stack.\n\n"
          "  weft top -p Bootstrap                    a JVM, live\n"
          "  weft record -p Bootstrap -d 30           30 s of a running JVM, by main class or pid\n"
          "  weft record --all -- java -jar app.jar   a command, with its waits, locks and allocations\n"
          "  weft report weft.jfr -o weft.html        a flame graph\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\n'weft COMMAND --help' has the options of each; 'weft --version' names this build.\n", out);
}

static bool is_one_of(const char *word, const char *plain, const char *brief)
{
    return strcmp(word, brief) == 0 || strcmp(word + (strncmp(word, "--", 2) == 0 ? 2 : 0), plain) == 0;
}

// Opens /dev/null in place of any closed standard stream. Otherwise a recording could get descriptor 2, and weft's
// messages with it. It is opened read-only, so writes still fail.
static void reserve_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
    }
}

int main(int argc, char **argv)
{
    reserve_standard_streams();
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (is_one_of(argv[1], "version", "-V")) {
        puts("weft " WEFT_VERSION);
        return EXIT_SUCCESS;
    }
    if (is_one_of(argv[1], "help", "-h")) {
        if (argc == 2) {
            print_help(stdout);
            return EXIT_SUCCESS;
        }
        argv[1] = argv[2];
        argv[2] = "--help";
    }

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            static char name[32];
            snprintf(name, sizeof(name), "weft %s", commands[i].name);
            argv[1] = name;
            return commands[i].run(argc - 1, argv + 1);
        }
    }
    usage_error("'%s' is not a command; see 'weft --help'", argv[1]);
}
