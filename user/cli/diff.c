// The `weft diff` command, which is a report with two sides.
#include "cli/commands.h"
#include "cli/report_options.h"

static const char doc[] =
    "Shows what grew and shrank between two recordings, in shares of each one's total.\n\n"
    "  weft diff before.jfr after.jfr               the significant changes, as text\n"
    "  weft diff before.jfr after.jfr -o diff.html  a differential flame graph\n"
    "  weft diff before.jfr after.jfr -e alloc      only allocations\n\n"
    "Each is what 'weft report' reads, and the filters apply to both. The suffixes of lambdas and hidden classes, pids "
    "and tids do not count as differences.";

int diff_main(int argc, char **argv)
{
    struct report_request request;
    report_request__parse(&request, true, doc, argc, argv);
    if (request.inputs.count != 2)
        usage_error("name two recordings, as in 'weft diff before.jfr after.jfr'");
    if (request.options.format == FORMAT_PPROF)
        usage_error("a comparison is text, html or collapsed; for pprof, report each side and use its -diff_base");
    if (request.options.format == FORMAT_OTLP)
        usage_error("a comparison is text, html or collapsed; for OTLP, report each side");
    return report_request__run(&request);
}
