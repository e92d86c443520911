#include "cli/output_spec.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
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
            log_warning("%s will be a plain JFR recording; a report ends in .html, .collapsed, .pb.gz, .otlp or .txt",
                        path);
    }
}

int output_path_expand(const char *pattern, pid_t pid, char **path, struct error *error)
{
    char date[32];
    strftime(date, sizeof(date), "%Y%m%d-%H%M%S", localtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
    struct buffer text = { 0 };
    for (const char *at = pattern; *at; at++) {
        int letter = at[0] == '%' && at[1] && strchr("pt%", at[1]) ? *++at : 0;
        if (letter == 'p' && !pid) {
            buffer__free(&text);
            return error__set(
                error, EINVAL,
                "-o %s: %%p needs one process, given by its pid or as a command; %%t makes a name unique too", pattern);
        }
        if (letter == 'p')
            buffer__printf(&text, "%d", pid);
        else if (letter == 't')
            buffer__printf(&text, "%s", date);
        else
            buffer__append(&text, at, 1);
    }
    *path = buffer__text(&text);
    return 0;
}

// A recording in progress lies beside its report, where it will be looked for, unless TMPDIR says otherwise.
static int open_scratch(struct output_spec *spec, bool beside_report, struct error *error)
{
    const char *chosen = getenv("TMPDIR"), *name = text_base_name(spec->path);
    bool is_chosen = chosen && chosen[0];
    if (beside_report && !is_chosen && spec->report.is_file) {
        spec->scratch_dir = mem_format("%.*s", (int)(name - spec->path), spec->path);
        spec->scratch = open(name > spec->path ? spec->scratch_dir : ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        if (spec->scratch >= 0)
            return 0;
        free(spec->scratch_dir);
    }
    spec->scratch_dir = mem_format("%s/", is_chosen ? chosen : "/tmp");
    spec->scratch = open(spec->scratch_dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (spec->scratch < 0)
        return error__set(error, errno, "%s: cannot keep the recording there: %m; set TMPDIR, or write a .jfr",
                          spec->scratch_dir);
    return 0;
}

// Names it a.html.jfr, or a.html.2.jfr and so on: it never replaces a file. Sets errno if it fails.
static bool name_scratch(struct output_spec *spec)
{
    enum { MAX_NAME = 200, MAX_NUMBER = 10000 };
    for (int number = 1; !spec->kept_path; number++) {
        char *path = mem_format("%s%.*s%s%.0d.jfr", spec->scratch_dir, MAX_NAME, text_base_name(spec->path),
                                number > 1 ? "." : "", number > 1 ? number : 0);
        if (linkat(AT_FDCWD, file_path_of(spec->scratch).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0) {
            spec->kept_path = path;
            break;
        }
        free(path);
        if (errno != EEXIST || number == MAX_NUMBER)
            return false;
    }
    return true;
}

// Runs in the guard process. It leaves the recording, and removes what would only pass for a result.
static void tidy_after_kill(int scratch, const void *state)
{
    const struct output_spec *spec = state;
    if (spec->report.is_unused)
        unlink(spec->path);
    if (lseek(scratch, 0, SEEK_END) == 0)
        unlink(spec->kept_path);
}

int output_spec__open(struct output_spec *spec, const char *pattern, pid_t pid, enum jfr_commit commit,
                      struct error *error)
{
    *spec = OUTPUT_SPEC_CLOSED;
    int err = output_path_expand(pattern, pid, &spec->path, error);
    if (err)
        return err;
    if (!report_is_format(spec->path)) {
        warn_of_foreign_suffix(spec->path);
        return jfr_file__open(spec->path, commit, &spec->chunk_sink, error);
    }

    bool is_live = commit == JFR_COMMIT_EACH_FLUSH;
    if ((err = out_file__open(&spec->report, spec->path, error)) || (err = open_scratch(spec, is_live, error)))
        return err;
    if (!is_live || !name_scratch(spec))
        return jfr_file__open(file_path_of(spec->scratch).text, commit, &spec->chunk_sink, error);
    if ((err = jfr_file__open(spec->kept_path, commit, &spec->chunk_sink, error)))
        return err;
    sudo_hand_over(spec->scratch);
    if (cleanup_helper__start(&spec->guard, "weft-cleanup", tidy_after_kill, spec->scratch, spec, sizeof(*spec)) < 0)
        log_debug("%s has no guard process: %m", spec->path);
    return 0;
}

struct chunk_sink *output_spec__take(struct output_spec *spec)
{
    struct chunk_sink *chunk_sink = spec->chunk_sink;
    spec->chunk_sink = NULL;
    return chunk_sink;
}

// Saves the recording when its report fails, since what was recorded may never happen again.
static void keep_scratch(struct output_spec *spec)
{
    sudo_hand_over(spec->scratch);
    spec->keeps_recording = name_scratch(spec);
    if (spec->keeps_recording)
        log_warning("the report has failed, so the recording is kept as %s", spec->kept_path);
    else
        log_warning("the report has failed, and the recording cannot be kept in %s: %m", spec->scratch_dir);
}

static void remove_scratch(struct output_spec *spec)
{
    cleanup_helper__stop(&spec->guard);
    if (spec->kept_path && !spec->keeps_recording)
        unlink(spec->kept_path);
    free(spec->kept_path);
    spec->kept_path = NULL;
}

int output_spec__finish(struct output_spec *spec, struct error *error)
{
    int err = spec->scratch >= 0 ? report_render(spec->scratch, spec->path, &spec->report, error) : 0;
    if (err && err != -ENODATA)
        keep_scratch(spec);
    remove_scratch(spec);
    return err;
}

void output_spec__abandon(struct output_spec *spec)
{
    if (spec->scratch >= 0 && lseek(spec->scratch, 0, SEEK_END) > 0)
        keep_scratch(spec);
    remove_scratch(spec);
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
    struct buffer quoted = { 0 };
    buffer__shell_word(&quoted, path);
    const char *word = buffer__text(&quoted);
    if (!is_report)
        log_info("next: weft report %s    or, for a flame graph: weft report %s -o weft.html", word, word);
    else if (text_ends_with(path, ".html"))
        log_info("next: open %s in a browser", word);
    buffer__free(&quoted);
}

void output_spec__close(struct output_spec *spec)
{
    if (spec->chunk_sink)
        spec->chunk_sink->close(spec->chunk_sink, &(struct error){ 0 });
    out_file__close(&spec->report, &(struct error){ 0 });
    remove_scratch(spec);
    file_close(&spec->scratch);
    free(spec->scratch_dir);
    free(spec->path);
    *spec = OUTPUT_SPEC_CLOSED;
}
