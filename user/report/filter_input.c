// The parts of a filter that depend on the recording as a whole: the date of a time of day, and warnings of filters
// that seem to miss what was meant.
#include <sys/param.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"
#include "host/program.h"
#include "jfr/reader.h"
#include "report/filter.h"

#define HOUR (3600 * SECOND)
#define DAY (24 * HOUR)
#define MAX_LISTED 8

void filter__measure_input(struct filter *filter, int fd)
{
    struct stat status;
    struct jfr_reader *reader;
    struct error ignored; // the reading proper reports it
    if ((!filter->from.time_of_day && !filter->to.time_of_day) || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        jfr_reader__open(fd, "", NULL, &reader, &ignored) < 0)
        return;
    for (struct jfr_chunk chunk; jfr_reader__next(reader, &chunk, &ignored) > 0;)
        filter->input_end_ns = MAX(filter->input_end_ns, chunk.end_ns);
    jfr_reader__free(reader);
}

static uint64_t moment_ns(struct time_spec moment, uint64_t origin_ns, uint64_t earliest_ns)
{
    uint64_t ns = moment.is_absolute ? moment.ns : origin_ns + moment.ns;
    if (moment.time_of_day)
        parse_time_of_day(moment.time_of_day, earliest_ns, &ns, &(struct error){ 0 });
    return ns;
}

// A time of day is taken in the 24 hours whose middle is the recording's, or in the first 24 of a longer recording.
struct period filter__period(const struct filter *filter, uint64_t origin_ns)
{
    uint64_t length_ns = filter->input_end_ns - MIN(origin_ns, filter->input_end_ns);
    uint64_t earliest_ns = origin_ns - MIN((DAY - MIN(length_ns, DAY)) / 2, origin_ns);
    struct period period = { filter->from.is_set ? moment_ns(filter->from, origin_ns, earliest_ns) : 0, UINT64_MAX };
    // --from 23:50 --to 00:10 may reach into the next day, but only in a recording that does.
    if (filter->from.is_set && (length_ns > DAY / 2 || !filter->from.time_of_day))
        earliest_ns = MAX(earliest_ns, period.from_ns);
    if (filter->to.is_set)
        period.to_ns = moment_ns(filter->to, origin_ns, earliest_ns);
    return period;
}

uint64_t period__last_event_ns(struct period period, const struct jfr_chunk *chunk)
{
    return chunk->is_last && period.to_ns >= chunk->end_ns ? UINT64_MAX : period.to_ns;
}

// 1:30 may have been meant as a minute and a half, or a time may be of another zone.
static void warn_of_far_time(const char *option, const char *text, uint64_t ns, struct period recording)
{
    enum { SLACK_MINUTES = 15 };
    uint64_t slack_ns = 60 * SECOND * SLACK_MINUTES;
    if (text && recording.to_ns && (ns + slack_ns < recording.from_ns || ns > recording.to_ns + slack_ns))
        log_warning("%s %s is taken as %s, but the recording is from %s to %s; a time after its start is written like "
                    "1m30s",
                    option, text, format_local_date(ns).text, format_local_date(recording.from_ns).text,
                    format_local_date(recording.to_ns).text);
}

static void warn_of_unknown_program(const struct filter *filter, const char *wanted)
{
    struct buffer names = { 0 };
    size_t count = 0;
    bool is_known = false;
    array__each (name, &filter->programs_seen) {
        is_known |= program_is_called((*name)->text, wanted);
        if (count++ <= MAX_LISTED)
            buffer__printf(&names, "%s%s", count > 1 ? ", " : "; there is ",
                           count <= MAX_LISTED ? (*name)->text : "and more");
    }
    if (!is_known)
        log_warning("-p: no recorded process has the main class, jar or program '%s'%s", wanted, buffer__text(&names));
    buffer__free(&names);
}

void filter__warn_of_misses(const struct filter *filter, uint64_t origin_ns)
{
    struct period period = filter__period(filter, origin_ns), recording = { origin_ns, filter->input_end_ns };
    warn_of_far_time("--from", filter->from.time_of_day, period.from_ns, recording);
    warn_of_far_time("--to", filter->to.time_of_day, period.to_ns, recording);
    if (filter->from.is_set && period.from_ns >= period.to_ns)
        log_warning("--to must be later than --from, but they are taken as %s and %s",
                    format_local_date(period.to_ns).text, format_local_date(period.from_ns).text);
    array__each (program, &filter->programs)
        warn_of_unknown_program(filter, *program);
}
