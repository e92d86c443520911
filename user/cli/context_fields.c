#include "cli/context_fields.h"

#include <string.h>
#include <sys/stat.h>

#include "report/excerpt.h"

static int rewrite(const char *path, struct excerpt_summary *summary, struct error *error)
{
    struct chunk_sink *chunk_sink;
    int err = jfr_file__open(path, JFR_COMMIT_AT_END, &chunk_sink, error);
    if (err < 0)
        return err;
    struct filter everything = { 0 };
    err = excerpt_write(&everything, (char *const *)&path, 1, chunk_sink, summary, error);
    filter__free(&everything);
    int closed = chunk_sink->close(chunk_sink, err < 0 ? &(struct error){ 0 } : error);
    return err < 0 ? err : closed;
}

void put_context_in_events(const char *path, uint64_t *bytes)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size != *bytes)
        return;
    struct excerpt_summary summary;
    struct error error;
    if (rewrite(path, &summary, &error) < 0)
        log_warning("%s; the recording is whole, but only weft finds its span ids", error.text);
    else
        *bytes = summary.bytes;
}
