#include "cli/trace_options.h"

#include "cli/arguments.h"

void trace_option(struct trace_filter *filter, const char *text)
{
    struct error error;
    if (trace_filter__add_trace(filter, text, &error) < 0)
        usage_error("--trace: %s", error.text);
}

void span_option(struct trace_filter *filter, const char *text)
{
    struct error error;
    if (trace_filter__add_span(filter, text, &error) < 0)
        usage_error("--span: %s", error.text);
}
