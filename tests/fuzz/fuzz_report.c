// Any bytes as the input of `weft report`, through every output.
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "report/excerpt.h"
#include "report/render.h"
#include "report/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int discard(__attribute__((unused)) struct chunk_sink *sink,
                   __attribute__((unused)) const struct jfr_flush *flush, __attribute__((unused)) struct error *error)
{
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_FD fd = memfd_create("input", MFD_CLOEXEC);
    if (file_write_all(fd, data, size) < 0)
        abort();
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    // Two bytes of a chunk's header that no reader looks at choose what to do.
    unsigned choice = size > 66 ? data[66] : 0;
    struct report_options options = { .format = choice % FORMAT_COUNT, .threads = choice & 4, .idle = choice & 8 };
    options.compare = choice & 16 && !(report_format_flags[options.format] & FORMAT_BINARY);
    unsigned view = size > 65 ? data[65] : 0;
    options.signatures = view & 1;
    if (options.format == FORMAT_TEXT) {
        options.by = view / 2 % GROUPING_COUNT;
        options.tree = !options.compare && view & 8;
        options.callers = !options.compare && view & 16 ? "run" : NULL;
        options.min_share = 2;
    }
    if (view & 32) {
        struct chunk_sink nowhere = { .write = discard };
        excerpt_write(&options.filter, (char *[]){ path }, 1, &nowhere, &(struct excerpt_summary){ 0 },
                      &(struct error){ 0 });
    }
    report_run(&options, (char *[]){ path, path }, 1 + options.compare, "/dev/null", &(struct error){ 0 });
    filter__free(&options.filter);
    return 0;
}
