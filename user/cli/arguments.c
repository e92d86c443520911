#include "cli/arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"

void usage_error(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_error("%s", text);
    exit(EXIT_USAGE);
}

void single_option(const char *option, const char **chosen, const char *text)
{
    if (*chosen && strcmp(*chosen, text) != 0)
        usage_error("%s takes one value here, and was given '%s' and '%s'; choose one", option, *chosen, text);
    *chosen = text;
}

void process_option(char *list, word_array *words)
{
    size_t before = words->count;
    // `-p "$(pgrep java)"` has newlines, and pidof prints spaces.
    for (const char *word; (word = strsep(&list, ", \t\r\n"));) {
        if (word[0])
            array__push(words, word);
    }
    if (words->count == before)
        usage_error("-p is empty; give a pid or a main class");
}

pid_t sole_pid(const word_array *words)
{
    uint64_t pid = 0;
    return words->count == 1 && parse_count(words->items[0], 1, INT32_MAX, &pid, &(struct error){ 0 }) == 0 ? (pid_t)pid
                                                                                                            : 0;
}

uint64_t time_option(const char *option, const char *text, uint64_t bare_unit_ns)
{
    struct error error;
    uint64_t ns;
    if (parse_time(text, bare_unit_ns, &ns, &error) != 0)
        usage_error("%s: %s", option, error.text);
    return ns;
}

uint64_t size_option(const char *option, const char *text)
{
    struct error error;
    uint64_t bytes;
    if (parse_size(text, &bytes, &error) != 0)
        usage_error("%s: %s", option, error.text);
    return bytes;
}

uint64_t count_option(const char *option, const char *text, uint64_t min, uint64_t max)
{
    struct error error;
    uint64_t count;
    if (parse_count(text, min, max, &count, &error) != 0)
        usage_error("%s: %s", option, error.text);
    return count;
}

static const struct argp_option shared_options[] = {
    { "verbose", 'v', NULL, 0, "Say what is being done", -2 },
    { "quiet", 'q', NULL, 0, "Show only warnings and errors", -2 },
    { "help", 'h', NULL, 0, "Show this help", -1 },
    { 0 },
};

// Returns the argument that getopt has just rejected.
static const char *refused_word(const struct argp_state *state)
{
    // Within a cluster such as -xv, getopt has not advanced yet.
    const char *before = state->argv[state->next - 1];
    return before[0] == '-' || state->next == state->argc ? before : state->argv[state->next];
}

static error_t parse_shared(int key, char *value, struct argp_state *state)
{
    (void)value;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = state->input;
        return 0;
    case 'v':
        log_set_level(LOG_LEVEL_DEBUG);
        return 0;
    case 'q':
        log_set_level(LOG_LEVEL_WARNING);
        return 0;
    case 'h':
        argp_help(state->root_argp, stdout, ARGP_HELP_STD_HELP, state->name);
        exit(EXIT_SUCCESS);
    case ARGP_KEY_ERROR:
        usage_error("'%s' is not understood here, or lacks its value; see '%s --help'", refused_word(state),
                    state->argv[0]);
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

void parse_arguments(const struct argp *parser, int argc, char **argv, void *input)
{
    const struct argp_child children[] = { { .argp = parser }, { 0 } };
    const struct argp shared = { .options = shared_options, .parser = parse_shared, .children = children };
    if (argp_parse(&shared, argc, argv, ARGP_IN_ORDER | ARGP_NO_HELP | ARGP_NO_ERRS, NULL, input) != 0)
        usage_error("the arguments are not understood; see '%s --help'", argv[0]);
}
