// The `weft report` command.
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/report_options.h"

static const char doc[] =
    "Turns recordings into an answer. Needs no JVM and no privilege.\n\n"
    "  weft report weft.jfr                         what matters, as text\n"
    "  weft report weft.jfr -o weft.html            flame graphs in one page\n"
    "  weft report weft.jfr --tree                  the call tree\n"
    "  weft report weft.jfr --by package            which libraries take the time\n"
    "  weft report weft.jfr -e live                 leak suspects\n"
    "  weft report weft.jfr -e lock --idle          waits, idle threads too\n"
    "  weft report weft.jfr -e alloc -o a.pb.gz     allocations for pprof\n"
    "  weft report weft.jfr --to 10 -o a.collapsed  the first ten seconds\n"
    "  weft report weft.jfr --to 10 -o cut.jfr      those as a recording\n\n"
    "FILE is a recording of weft, the JDK or async-profiler, or collapsed stacks. It may be gzipped, and - is standard "
    "input. Several are added up. With none it reads what is piped in, or else " DEFAULT_RECORDING ".";

// Whether standard input is a pipe or a file, as opposed to a terminal or /dev/null.
static bool is_anything_piped_in(void)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode);
}

int report_main(int argc, char **argv)
{
    struct report_request request;
    report_request__parse(&request, false, doc, argc, argv);
    if (!request.inputs.count)
        array__push(&request.inputs, is_anything_piped_in() ? "-" : DEFAULT_RECORDING);
    return report_request__run(&request);
}
