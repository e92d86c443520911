#include "host/program.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "host/procfs.h"
#include "host/remote_read.h"

#define MAX_COMM 15

static bool is_one_of(const char *word, const char *const *list)
{
    while (*list && strcmp(word, *list) != 0)
        list++;
    return *list;
}

const char *program_java_main(const char *arguments, size_t size)
{
    static const char *const with_value[] = {
        "-cp",
        "-classpath",
        "--class-path",
        "-p",
        "--module-path",
        "--upgrade-module-path",
        "--add-modules",
        "--limit-modules",
        "--add-reads",
        "--add-exports",
        "--add-opens",
        "--patch-module",
        "--enable-native-access",
        "--source",
        "-d",
        "--describe-module",
        NULL,
    };
    const char *end = arguments + size;
    bool is_value = true; // skips argv[0], the launcher
    for (const char *word = arguments; word < end && memchr(word, '\0', end - word); word += strlen(word) + 1) {
        if (is_value)
            is_value = false;
        else if (word[0] == '@') // an @argfile may hold the main class, making the next word an application argument
            return NULL;
        else if (text_starts_with(word, "--module="))
            return text_base_name(word + strlen("--module="));
        else if (word[0] != '-')
            return word[0] ? text_base_name(word) : NULL;
        else
            is_value = is_one_of(word, with_value);
    }
    return NULL;
}

static struct program_name read_names(int process, struct stalls *stalls, struct program_name *comm)
{
    struct buffer text = { 0 };
    file_read_at(process, "comm", KIB, &text);
    snprintf(comm->text, sizeof(comm->text), "%.*s", text.size ? (int)text.size - 1 : 0, buffer__text(&text));

    struct program_name name = *comm;
    bool is_java = strcmp(comm->text, "java") == 0;
    text.size = 0;
    if ((is_java || strlen(comm->text) == MAX_COMM) &&
        remote_read_proc(stalls, process, "cmdline", 4 * MIB, &text) == 0) {
        const char *arguments = buffer__text(&text), *program = text_base_name(arguments);
        const char *better = is_java ? program_java_main(arguments, text.size) : NULL;
        // comm is truncated, so prefer argv[0], unless the process has rewritten its title to include arguments.
        if (!is_java && text_starts_with(program, comm->text) && !strchr(program, ' '))
            better = program;
        if (better)
            snprintf(name.text, sizeof(name.text), "%s", better);
    }
    buffer__free(&text);
    return name;
}

struct program_name program_name_of(int process, struct stalls *stalls)
{
    struct program_name comm;
    return read_names(process, stalls, &comm);
}

bool program_is_called(const char *name, const char *wanted)
{
    size_t length = strlen(name), wanted_length = strlen(wanted);
    if (text_ends_with(name, ".jar") || text_ends_with(name, ".java"))
        return text_starts_with(name, wanted) &&
               (length == wanted_length || name + wanted_length == strrchr(name, '.'));
    return text_ends_with(name, wanted) && (length == wanted_length || name[length - wanted_length - 1] == '.');
}

bool process_is_called(uint32_t pid, const char *name, const char *word)
{
    return text_is_number(word) ? strtoull(word, NULL, 10) == pid : program_is_called(name, word);
}

int program_find(const char *wanted, pid_t *pid, struct error *error)
{
    enum { MAX_LISTED = 8 };
    pid_array pids = { 0 };
    struct buffer found = { 0 };
    size_t count = 0;
    watchdog_start();
    procfs_list(AT_FDCWD, "/proc", &pids);
    array__each (candidate, &pids) {
        SCOPED_FD process = procfs_open(*candidate);
        struct program_name comm, name = read_names(process, NULL, &comm);
        // A zombie has no resident memory, and is skipped.
        if (*candidate == getpid() || !(program_is_called(name.text, wanted) || strcmp(comm.text, wanted) == 0) ||
            !procfs_resident(process))
            continue;
        *pid = *candidate;
        if (count++ < MAX_LISTED)
            buffer__printf(&found, "%s%d (%s)", count > 1 ? ", " : "", *pid, name.text);
    }

    int result = 0;
    if (count == 0)
        result = error__set(error, ESRCH, "no process has the main class, jar or program '%s'; give its pid", wanted);
    else if (count > 1)
        result = error__set(error, EEXIST, "%zu processes are called '%s': %s%s; give one pid, or several with commas",
                            count, wanted, buffer__text(&found), count > MAX_LISTED ? ", ..." : "");
    buffer__free(&found);
    array__free(&pids);
    return result;
}
