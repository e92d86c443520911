#include "cli/habits.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/arguments.h"

// An optional value takes the rest of a word such as -i10ms, and is no error if it is missing.
#define FOREIGN (OPTION_HIDDEN | OPTION_ARG_OPTIONAL)

static const struct argp_option foreign_options[] = {
    { NULL, 'i', "VALUE", FOREIGN, NULL, 0 },
    { NULL, 'f', "VALUE", FOREIGN, NULL, 0 },
    { NULL, 'g', "VALUE", FOREIGN, NULL, 0 },
    { NULL, 't', "VALUE", FOREIGN, NULL, 0 },
    { 0 },
};

static const char *value_or(const struct argp_state *state, const char *value, const char *otherwise)
{
    if (value)
        return value;
    return state->next < state->argc && state->argv[state->next][0] != '-' ? state->argv[state->next] : otherwise;
}

static _Noreturn void explain_interval(const char *text)
{
    uint64_t ns;
    // async-profiler's bare number is nanoseconds.
    if (parse_time(text, 1, &ns, &(struct error){ 0 }) != 0 || ns < 50 * MICROSECOND || ns > SECOND)
        ns = 10 * MILLISECOND;
    usage_error("there is no -i; give a rate, as in -F %llu for a sample each %s, or the interval with its event, as "
                "in --wall=50ms or --alloc=512k",
                (SECOND + ns / 2) / ns, format_time(ns).text);
}

static error_t explain_for_recording(int key, char *value, struct argp_state *state)
{
    switch (key) {
    case 'i':
        explain_interval(value_or(state, value, ""));
    case 'f':
        usage_error("there is no -f; write -o %s, whose suffix chooses the format", value_or(state, value, "FILE"));
    case 'g':
        usage_error("there is no -g; leave it out, since whole stacks and signatures are always recorded ('weft report "
                    "--signatures' shows those)");
    case 't':
        usage_error("there is no -t; leave it out, since each sample has its thread ('weft report --threads' tells "
                    "them apart, and --thread NAME|TID chooses one)");
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static error_t explain_for_report(int key, char *value, struct argp_state *state)
{
    switch (key) {
    case 'i':
        usage_error("there is no -i; name the input by itself, as in '%s %s'", state->argv[0],
                    value_or(state, value, DEFAULT_RECORDING));
    case 'f':
        usage_error("there is no -f; write -o %s, whose suffix chooses the format", value_or(state, value, "FILE"));
    case 'g':
        usage_error("there is no -g; 'weft report' has --tree and --callers METHOD for call graphs, and --signatures "
                    "for the parameters of methods");
    case 't':
        usage_error("there is no -t; --threads tells the threads apart, and --thread NAME|TID chooses one");
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp recording_habits = { .options = foreign_options, .parser = explain_for_recording };
const struct argp report_habits = { .options = foreign_options, .parser = explain_for_report };
