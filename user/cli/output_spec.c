#include "cli/output_spec.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sudo.h"
#include "base/text.h"
#include "base/units.h"
#include "report/render.h"

// Other profilers write these, so someone who names one does not expect JFR.
static void warn_of_foreign_suffix(const char *path)
{
    static const char *const suffixes[] = { ".svg", ".png", ".json", ".csv", ".gz", ".data" };
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        if (text_ends_with(path, suffixes[i]))
            log_warning("%s will be a plain JFR recording; a report ends in .html, .collapsed, .pb.gz or .txt", path);
    }
}

static const char *scratch_dir(void)
{
    const char *dir = getenv("TMPDIR");
    return dir && dir[0] ? dir : "/tmp";
}

int output_spec__open(struct output_spec *spec, const char *path, enum jfr_commit commit, struct error *error)
{
    *spec = OUTPUT_SPEC_CLOSED;
    spec->path = path;
    if (!report_is_format(path)) {
        warn_of_foreign_suffix(path);
        return jfr_file__open(path, commit, &spec->chunk_sink, error);
    }

    int err = out_file__open(&spec->report, path, error);
    if (err)
        return err;
    const char *dir = scratch_dir();
    spec->scratch = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (spec->scratch < 0)
        return error__set(error, errno, "%s: cannot keep the recording there: %m; set TMPDIR, or write a .jfr", dir);
    return jfr_file__open(file_path_of(spec->scratch).text, commit, &spec->chunk_sink, error);
}

struct chunk_sink *output_spec__take(struct output_spec *spec)
{
    struct chunk_sink *chunk_sink = spec->chunk_sink;
    spec->chunk_sink = NULL;
    return chunk_sink;
}

// Saves the recording when its report fails, since what was recorded may never happen again.
static void keep_scratch(int scratch)
{
    char *path = mem_format("%s/weft-%d.jfr", scratch_dir(), getpid());
    sudo_hand_over(scratch);
    if (linkat(AT_FDCWD, file_path_of(scratch).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
        log_warning("the report has failed, so the recording is kept as %s", path);
    else
        log_warning("the report has failed, and the recording cannot be kept as %s: %m", path);
    free(path);
}

int output_spec__finish(struct output_spec *spec, struct error *error)
{
    int err = spec->scratch >= 0 ? report_render(spec->scratch, spec->path, &spec->report, error) : 0;
    if (err && err != -ENODATA)
        keep_scratch(spec->scratch);
    return err;
}

// Quotes a path, so that the hint can be pasted into a shell.
static char *quoted(const char *path)
{
    if (!strpbrk(path, " \t\"'$&()*;<>?[\\]`{|}~!#"))
        return mem_string(path);
    struct buffer text = { 0 };
    buffer__append(&text, "'", 1);
    for (; *path; path++)
        buffer__append(&text, *path == '\'' ? "'\\''" : path, *path == '\'' ? 4 : 1);
    buffer__append(&text, "'", 1);
    return buffer__text(&text);
}

void output_spec__announce(const struct output_spec *spec, uint64_t bytes)
{
    const char *path = spec->path;
    if (strcmp(path, "-") == 0) {
        log_info("wrote %s to standard output", format_size(bytes).text);
        return;
    }
    struct stat status;
    bool is_report = spec->scratch >= 0;
    log_info("wrote %s (%s)", path,
             format_size(is_report && stat(path, &status) == 0 ? (uint64_t)status.st_size : bytes).text);
    char *word = quoted(path);
    if (!is_report)
        log_info("next: weft report %s    or, for a flame graph: weft report %s -o weft.html", word, word);
    else if (text_ends_with(path, ".html"))
        log_info("next: open %s in a browser", word);
    free(word);
}

void output_spec__close(struct output_spec *spec)
{
    if (spec->chunk_sink)
        spec->chunk_sink->close(spec->chunk_sink, &(struct error){ 0 });
    out_file__close(&spec->report, &(struct error){ 0 });
    file_close(&spec->scratch);
    *spec = OUTPUT_SPEC_CLOSED;
}
