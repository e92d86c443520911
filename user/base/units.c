#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/clock.h"
#include "base/mem.h"

struct unit {
    const char *names; // separated by spaces
    uint64_t scale;
};

static const struct unit time_units[] = {
    { "ns nsec", 1 },
    { "us µs μs usec", MICROSECOND },
    { "ms msec millis", MILLISECOND },
    { "s sec secs second seconds", SECOND },
    { "m min mins minute minutes", 60 * SECOND },
    { "h hr hrs hour hours", 3600 * SECOND },
    { "d day days", 86400 * SECOND },
    { 0 },
};

static const struct unit size_units[] = {
    { "b byte bytes", 1 },  { "k kb ki kib", KIB },        { "m mb mi mib", MIB },
    { "g gb gi gib", GIB }, { "t tb ti tib", 1024 * GIB }, { 0 },
};

static const struct unit no_units[] = { { 0 } };

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static uint64_t scale_of(const struct unit *units, const char *name, size_t length)
{
    for (; units->names; units++) {
        for (const char *known = units->names; *known; known = skip_spaces(known + strcspn(known, " "))) {
            if (strcspn(known, " ") == length && strncasecmp(known, name, length) == 0)
                return units->scale;
        }
    }
    return 0;
}

// Adds up terms such as `1m` and `30s`. -EINVAL: not of that form. -ENODATA: needs a unit. -ERANGE: too large.
static int parse_terms(const char *text, const struct unit *units, uint64_t bare_scale, uint64_t *total)
{
    long double sum = 0;
    const char *first = skip_spaces(text), *cursor = first;
    do {
        char *end;
        long double number = strtold(cursor, &end);
        if (end == cursor || (size_t)(end - cursor) != strspn(cursor, "0123456789."))
            return -EINVAL;

        const char *name = skip_spaces(end);
        size_t length = strcspn(name, "0123456789. \t\r\n");
        bool bare = cursor == first && !*name;
        uint64_t scale = bare ? bare_scale : scale_of(units, name, length);
        if (!scale && !bare)
            return -EINVAL;
        if (!scale && number != 0)
            return -ENODATA;
        sum += number * (long double)scale;
        cursor = skip_spaces(name + length);
    } while (*cursor);

    if (sum > 0x1p62L)
        return -ERANGE;
    *total = (uint64_t)(sum + 0.5L);
    return 0;
}

int parse_time(const char *text, uint64_t bare_unit_ns, uint64_t *ns, struct error *error)
{
    const char *unit = text + strspn(text, "0123456789. ");
    if (unit > text && unit[0] == 'M' && !*skip_spaces(unit + 1))
        return error__set(error, EINVAL, "'%s' could be months; write minutes like 5m, and a month as 30d", text);
    switch (parse_terms(text, time_units, bare_unit_ns, ns)) {
    case 0:
        return 0;
    case -ENODATA:
        return error__set(error, EINVAL, "'%s' needs a unit; write it like %sms or %ss", text, text, text);
    case -ERANGE:
        return error__set(error, ERANGE, "'%s' is too long a time; the most is 100 years", text);
    default:
        return error__set(error, EINVAL, "'%s' is not a time; write it like 30s, 1m30s, 1.5h or 250ms", text);
    }
}

int parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    if (parse_terms(text, size_units, 1, bytes) != 0)
        return error__set(error, EINVAL, "'%s' is not a size; write it like 4096, 512k or 1.5GiB", text);
    return 0;
}

int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count, struct error *error)
{
    if (strchr(text, '.') || parse_terms(text, no_units, 1, count) != 0 || *count < min || *count > max)
        return error__set(error, EINVAL, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text, min, max);
    return 0;
}

// Parses an optional time of day, and returns the text that follows it.
static const char *take_time_of_day(const char *text, struct tm *calendar, uint64_t *fraction_ns)
{
    const char *rest = strptime(text + (toupper((unsigned char)*text) == 'T'), " %H:%M", calendar);
    if (!rest)
        return text;
    const char *after_seconds = strptime(rest, ":%S", calendar);
    if (!after_seconds)
        return rest;
    rest = after_seconds;
    if (*rest != '.' && *rest != ',') // log4j and `date -Ins` write a comma
        return rest;
    for (uint64_t scale = SECOND / 10; isdigit((unsigned char)*++rest); scale /= 10)
        *fraction_ns += (*rest - '0') * scale;
    return rest;
}

static bool is_last_word(const char *text, const char *word)
{
    return strncasecmp(text, word, strlen(word)) == 0 && !*skip_spaces(text + strlen(word));
}

// Returns seconds since 1970, or a negative number if `zone` is not a known zone.
static time_t seconds_in_zone(struct tm calendar, const char *zone)
{
    if (!*zone)
        return mktime(&calendar);
    if (is_last_word(zone, "UTC") || is_last_word(zone, "Z"))
        return timegm(&calendar);
    struct tm offset = { 0 };
    const char *rest = strptime(zone, "%z", &offset);
    if (rest && !*skip_spaces(rest))
        return timegm(&calendar) - offset.tm_gmtoff;
    // Reports print the local zone's name, and people paste that.
    tzset();
    calendar.tm_isdst = !is_last_word(zone, tzname[0]);
    return is_last_word(zone, tzname[calendar.tm_isdst]) ? mktime(&calendar) : -1;
}

int parse_date(const char *text, uint64_t *ns, struct error *error)
{
    enum { LAST_YEAR = 2500 - 1900 }; // 64 bits of nanoseconds overflow a little later
    struct tm calendar = { .tm_isdst = -1 };
    const char *rest = strptime(text, " %Y-%m-%d", &calendar);
    if (!rest)
        return error__set(error, ENOMSG, "'%s' does not begin with a date such as 2026-03-01", text);
    struct tm day = calendar;
    timegm(&day); // normalises 31 February into March, which the check below detects

    uint64_t fraction_ns = 0;
    rest = take_time_of_day(rest, &calendar, &fraction_ns);
    time_t seconds = seconds_in_zone(calendar, skip_spaces(rest));
    if (seconds < 0 || calendar.tm_year > LAST_YEAR || day.tm_mday != calendar.tm_mday)
        return error__set(error, EINVAL,
                          "'%s' is not a real date and time; write it like '2026-03-01 14:05' or 2026-03-01T13:05:00Z",
                          text);
    *ns = seconds * SECOND + fraction_ns;
    return 0;
}

int parse_time_of_day(const char *text, uint64_t earliest_ns, uint64_t *ns, struct error *error)
{
    enum { DAY = 24 * 3600, MAX_LENGTH = 64 };
    text = skip_spaces(text);
    size_t digits = strspn(text, "0123456789");
    if (!digits || text[digits] != ':')
        return error__set(error, ENOMSG, "'%s' does not begin with a time of day such as 14:05", text);
    // No zone's date is more than a day from that of UTC.
    time_t earliest = (time_t)(earliest_ns / SECOND);
    for (time_t day = earliest - DAY; day <= earliest + 2L * DAY && strlen(text) < MAX_LENGTH; day += DAY) {
        char whole[2 * MAX_LENGTH];
        size_t length = strftime(whole, MAX_LENGTH, "%F ", gmtime_r(&day, &(struct tm){ 0 }));
        snprintf(whole + length, MAX_LENGTH, "%s", text);
        uint64_t candidate_ns;
        if (parse_date(whole, &candidate_ns, error) == 0 && candidate_ns >= earliest_ns) {
            *ns = candidate_ns;
            return 0;
        }
    }
    return error__set(error, EINVAL, "'%s' is not a time of day; write it like 14:05, 14:05:30 or 13:05:30Z", text);
}

// Shows one decimal below 100, unless it would be ".0".
static struct quantity scaled(uint64_t value, uint64_t scale, const char *unit)
{
    struct quantity result;
    uint64_t tenths = (uint64_t)((double)value * 10 / (double)scale + 0.5);
    if (tenths >= 1000 || tenths % 10 == 0)
        snprintf(result.text, sizeof(result.text), "%" PRIu64 " %s", (tenths + 5) / 10, unit);
    else
        snprintf(result.text, sizeof(result.text), "%d.%d %s", (int)tenths / 10, (int)tenths % 10, unit);
    return result;
}

struct quantity format_time(uint64_t ns)
{
    if (ns < MICROSECOND)
        return scaled(ns, 1, "ns");
    if (ns < MILLISECOND)
        return scaled(ns, MICROSECOND, "µs");
    if (ns < SECOND)
        return scaled(ns, MILLISECOND, "ms");
    if (ns < 60 * SECOND)
        return scaled(ns, SECOND, "s");

    struct quantity result;
    unsigned minutes = ns / (60 * SECOND), seconds = ns / SECOND % 60;
    if (minutes < 60)
        snprintf(result.text, sizeof(result.text), "%um%02us", minutes, seconds);
    else
        snprintf(result.text, sizeof(result.text), "%uh%02um", minutes / 60, minutes % 60);
    return result;
}

struct quantity format_size(uint64_t bytes)
{
    static const char *const names[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB" };
    size_t step = 0;
    while (step + 1 < COUNT_OF(names) && bytes >> (10 * (step + 1)))
        step++;
    return scaled(bytes, 1ULL << (10 * step), names[step]);
}

struct quantity format_count(uint64_t count)
{
    struct quantity result;
    char digits[21], *out = result.text;
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    *out = '\0';
    return result;
}

struct quantity format_local_date(uint64_t ns)
{
    struct quantity date = { "" };
    strftime(date.text, sizeof(date.text), "%F %T %Z",
             localtime_r(&(time_t){ (time_t)(ns / SECOND) }, &(struct tm){ 0 }));
    return date;
}
