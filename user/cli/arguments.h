// Command-line parsing that all commands share, on top of argp.
#pragma once

#include <argp.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/array.h"
#include "base/error.h"

#define EXIT_USAGE 2
#define DEFAULT_RECORDING "weft.jfr"

// Runs argp with the common options -v, -q and --help. On a usage error it prints one line and exits. Arguments and
// options reach the parser in the order given.
void parse_arguments(const struct argp *parser, int argc, char **argv, void *input);
// Prints a one-line error and exits with EXIT_USAGE.
_Noreturn PRINTF_LIKE(1) void usage_error(const char *format, ...);

// Sets `*chosen` for an option that takes a single value. A second, different value is a usage error, since the user
// probably expects both to apply.
void single_option(const char *option, const char **chosen, const char *text);
// Splits the value of -p in place, and adds its pids and names to `words`.
void process_option(char *list, word_array *words);
// The pid if those words are just one pid, or else 0.
pid_t sole_pid(const word_array *words);
// These parse an option's value, or exit with a usage error that names the option. See base/units.h for the forms.
uint64_t time_option(const char *option, const char *text, uint64_t bare_unit_ns);
uint64_t size_option(const char *option, const char *text);
uint64_t count_option(const char *option, const char *text, uint64_t min, uint64_t max);
