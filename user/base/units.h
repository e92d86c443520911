// Parses and formats durations, dates, sizes and counts, in the forms that people type and read.
#pragma once

#include <stdint.h>

#include "base/error.h"

// Accepts `30`, `30s`, `1.5m`, `1m30s`, `250 ms` and `2 hours`. A bare number is in units of `bare_unit_ns`. If that is
// 0, there is no default unit, and a bare number other than 0 is refused.
int parse_time(const char *text, uint64_t bare_unit_ns, uint64_t *ns, struct error *error);
// `4096`, `512k`, `512KiB`, `1.5 GB`. Every multiple is a power of 1024, as in the JVM's own flags.
int parse_size(const char *text, uint64_t *bytes, struct error *error);
// A whole number from `min` to `max`.
int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count, struct error *error);
// Parses `2026-03-01`, `2026-03-01 14:05` or `2026-03-01T14:05:00.250+01:00` into nanoseconds since 1970. The time is
// local unless a zone follows: an offset, Z, UTC, or the local zone's name. Returns -ENOMSG if `text` does not begin
// with a date.
int parse_date(const char *text, uint64_t *ns, struct error *error);
// Parses the same without the date, as `14:05` or `14:05:00Z`, and gives the first such moment from `earliest_ns` on.
// Returns -ENOMSG if `text` does not begin with hours and a colon.
int parse_time_of_day(const char *text, uint64_t earliest_ns, uint64_t *ns, struct error *error);

// Returned by value, so that a call can stand in an argument list: printf("%s", format_size(n).text).
struct quantity {
    char text[32];
};

struct quantity format_time(uint64_t ns);       // 850 ns, 12.5 ms, 3.2 s, 4m05s
struct quantity format_size(uint64_t bytes);    // 512 B, 1.5 MiB
struct quantity format_count(uint64_t count);   // 1,234,567
struct quantity format_local_date(uint64_t ns); // 2026-03-01 14:05:00 CET
