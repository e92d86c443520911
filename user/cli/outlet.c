#include "cli/outlet.h"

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

static const char *scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && folder[0] ? folder : "/tmp";
}

int outlet__open(struct outlet *outlet, const char *path, enum jfr_commit commit, struct error *error)
{
    *outlet = OUTLET_CLOSED;
    outlet->path = path;
    if (!report_is_format(path)) {
        warn_of_foreign_suffix(path);
        return jfr_file__open(path, commit, &outlet->destination, error);
    }

    int failure = output__open(&outlet->report, path, error);
    if (failure)
        return failure;
    const char *folder = scratch_folder();
    outlet->scratch = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (outlet->scratch < 0)
        return error__set(error, errno, "%s: cannot keep the recording there: %m; set TMPDIR, or write a .jfr", folder);
    return jfr_file__open(file_path_of(outlet->scratch).text, commit, &outlet->destination, error);
}

struct jfr_destination *outlet__take(struct outlet *outlet)
{
    struct jfr_destination *destination = outlet->destination;
    outlet->destination = NULL;
    return destination;
}

// What was recorded may never happen again.
static void keep_scratch(int scratch)
{
    char *path = mem_format("%s/weft-%d.jfr", scratch_folder(), getpid());
    sudo_hand_over(scratch);
    if (linkat(AT_FDCWD, file_path_of(scratch).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
        log_warning("the report has failed, so the recording is kept as %s", path);
    else
        log_warning("the report has failed, and the recording cannot be kept as %s: %m", path);
    free(path);
}

int outlet__finish(struct outlet *outlet, struct error *error)
{
    int failure = outlet->scratch >= 0 ? report_render(outlet->scratch, outlet->path, &outlet->report, error) : 0;
    if (failure && failure != -ENODATA)
        keep_scratch(outlet->scratch);
    return failure;
}

// So that the hint can be pasted into a shell.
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

void outlet__announce(const struct outlet *outlet, uint64_t bytes)
{
    const char *path = outlet->path;
    if (strcmp(path, "-") == 0) {
        log_info("wrote %s to standard output", format_size(bytes).text);
        return;
    }
    struct stat status;
    bool is_report = outlet->scratch >= 0;
    log_info("wrote %s (%s)", path,
             format_size(is_report && stat(path, &status) == 0 ? (uint64_t)status.st_size : bytes).text);
    char *word = quoted(path);
    if (!is_report)
        log_info("next: weft report %s    or, for a flame graph: weft report %s -o weft.html", word, word);
    else if (text_ends_with(path, ".html"))
        log_info("next: open %s in a browser", word);
    free(word);
}

void outlet__close(struct outlet *outlet)
{
    if (outlet->destination)
        outlet->destination->close(outlet->destination, &(struct error){ 0 });
    output__close(&outlet->report, &(struct error){ 0 });
    file_close(&outlet->scratch);
    *outlet = OUTLET_CLOSED;
}
