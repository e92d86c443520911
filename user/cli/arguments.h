// What the command lines of all commands share.
#pragma once

#include <argp.h>
#include <stdint.h>

#include "base/error.h"

#define EXIT_USAGE 2
#define DEFAULT_RECORDING "weft.jfr"
// Between the pids of one option: `-p "$(pgrep java)"` has newlines, and pidof spaces.
#define PID_SEPARATORS ", \t\r\n"

// Runs argp with what all commands share: -v, -q, --help, and a single line for any mistake, after which it exits.
// Arguments and options reach the parser in the order given.
void parse_arguments(const struct argp *parser, int argc, char **argv, void *input);
// For parsers: says what is wrong in one line and exits with EXIT_USAGE.
_Noreturn PRINTF_LIKE(1) void usage_error(const char *format, ...);

// For an option that chooses one thing, where a second would look as if it were added. Sets `*chosen`.
void single_option(const char *option, const char **chosen, const char *text);
// An option's value, or a usage error that names the option. See base/units.h for the forms.
uint64_t time_option(const char *option, const char *text, uint64_t bare_unit_ns);
uint64_t size_option(const char *option, const char *text);
uint64_t count_option(const char *option, const char *text, uint64_t min, uint64_t max);
