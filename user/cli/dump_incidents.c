#include "cli/dump_incidents.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "repository/chunks.h"
#include "repository/incidents.h"

static int load(const char *path, int dir, struct incident_list *incidents, struct error *error)
{
    int err = incident_list__load(incidents, dir);
    if (err == -EBADMSG)
        return error__set(error, EBADMSG, "%s/" INCIDENTS_FILE " is damaged; choose the time with --until and --last",
                          path);
    return err < 0 ? error__set(error, -err, "cannot read %s/" INCIDENTS_FILE ": %m%s", path,
                                err == -EACCES ? "; run as root" : "")
                   : 0;
}

// The listed form of a time, which --until takes.
static struct quantity format_date(uint64_t ns)
{
    struct quantity date;
    struct tm calendar;
    strftime(date.text, sizeof(date.text), "%FT%TZ", gmtime_r(&(time_t){ (time_t)(ns / SECOND) }, &calendar));
    return date;
}

// How much of the incident's span the repository still has.
static uint64_t recorded_ns(const struct incident *incident, int dir, const chunk_starts *starts)
{
    uint64_t total_ns = 0;
    for (size_t i = 0; i < starts->count; i++) {
        uint64_t next_ns = i + 1 < starts->count ? starts->items[i + 1] : UINT64_MAX;
        if (!incident__overlap_ns(incident, starts->items[i], next_ns))
            continue;
        struct jfr_header header;
        SCOPED_FD fd = chunk_open(dir, starts->items[i], O_RDONLY, &header);
        if (fd >= 0)
            total_ns += incident__overlap_ns(incident, starts->items[i], chunk_end_ns(&header));
    }
    return total_ns;
}

static bool is_in_time(const struct dump_request *request, uint64_t time_ns)
{
    uint64_t until_ns = request->until_ns ? request->until_ns : MAX(clock_read_ns(CLOCK_REALTIME), time_ns);
    return time_ns <= until_ns && (!request->length_ns || until_ns - time_ns <= request->length_ns);
}

static void print_row(const struct incident *incident, uint64_t kept_ns)
{
    struct buffer process = { 0 };
    char printable[4096];
    incident__describe_process(incident, &process);
    printf("%4" PRIu64 "  %-20s  %8s  %-33s  %s\n", incident->id, format_date(incident->death.time_ns).text,
           format_time(kept_ns).text, death__phrase(&incident->death).text,
           text_printable(buffer__text(&process), printable, sizeof(printable)));
    buffer__free(&process);
}

int dump_list_incidents(const struct dump_request *request, struct error *error)
{
    chunk_starts starts = { 0 };
    struct incident_list incidents = { 0 };
    SCOPED_FD dir = dump_open_repository(request->repository, &starts, error);
    int err = dir < 0 ? dir : load(request->repository, dir, &incidents, error);

    uint64_t newest_id = 0;
    array__each (incident, &incidents.all) {
        if (!selection__has_death(request->selection, &incident->death) ||
            !is_in_time(request, incident->death.time_ns))
            continue;
        if (!newest_id)
            printf("%4s  %-20s  %8s  %-33s  %s\n", "ID", "TIME", "RECORDED", "CAUSE", "JVM");
        print_row(incident, recorded_ns(incident, dir, &starts));
        newest_id = incident->id;
    }
    if (err == 0 && fflush(stdout) != 0)
        err = error__set(error, errno, "cannot write the list: %m");
    if (err == 0 && newest_id)
        log_info("next: dump one with --incident %" PRIu64 " -o FILE", newest_id);
    else if (err == 0)
        log_info("%s has no incident of %s%s", request->repository, selection__description(request->selection),
                 request->length_ns || request->until_ns ? " in that time" : "");
    incident_list__free(&incidents);
    array__free(&starts);
    return err;
}

static void narrow(struct dump_request *request, const struct incident *incident)
{
    const struct death *death = &incident->death;
    // Before its process began, the pid may have been another's.
    uint64_t from_ns = request->length_ns ? death->time_ns - MIN(request->length_ns, death->time_ns - death->start_ns)
                                          : incident__from_ns(incident);
    request->pid = death->pid;
    request->until_ns = incident__until_ns(incident);
    request->length_ns = request->until_ns - from_ns;

    struct buffer process = { 0 };
    incident__describe_process(incident, &process);
    log_info("incident %" PRIu64 " at %s: %s: %s", incident->id, format_date(death->time_ns).text,
             buffer__text(&process), death__phrase(death).text);
    buffer__free(&process);
}

int dump_choose_incident(struct dump_request *request, uint64_t id, struct error *error)
{
    chunk_starts starts = { 0 };
    struct incident_list incidents = { 0 };
    SCOPED_FD dir = dump_open_repository(request->repository, &starts, error);
    int err = dir < 0 ? dir : load(request->repository, dir, &incidents, error);

    const struct incident *chosen = NULL;
    array__each (incident, &incidents.all) {
        if ((id == LAST_INCIDENT || id == incident->id) && selection__has_death(request->selection, &incident->death))
            chosen = incident;
    }
    const char *whose = selection__description(request->selection);
    if (chosen)
        narrow(request, chosen);
    else if (err == 0 && id == LAST_INCIDENT)
        err = error__set(error, ENODATA, "%s has no incident of %s", request->repository, whose);
    else if (err == 0)
        err = error__set(error, ENODATA, "%s has no incident %" PRIu64 " of %s; --incidents lists those that it has",
                         request->repository, id, whose);
    incident_list__free(&incidents);
    array__free(&starts);
    return err;
}
