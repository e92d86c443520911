#include "attach/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/protocol.h"
#include "base/file.h"
#include "base/text.h"

#define MAX_LAUNCHER_BYTES (4 * MIB)
#define MAX_ARGUMENT_FILE_BYTES (16 * MIB)
#define TRIAL_SECONDS 10

static const char *const option_variables[] = { "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS" };

// Options that rule out -agentpath. They are searched for and not parsed: a false match, as in a comment, only means
// that the agent is attached a moment later.
static const char *const obstacles[] = {
    // HotSpot refuses a native agent when it writes a CDS archive or an AOT configuration or cache.
    "-Xshare:dump",
    "DumpSharedSpaces",
    "ArchiveClassesAtExit",
    "AutoCreateSharedArchive",
    "RecordDynamicDumpInfo",
    "AOTConfiguration",
    "AOTCacheOutput",
    "CacheDataStore",
    // These bring in more options, or another JVM than the one on trial.
    "-XX:VMOptionsFile",
    "-XX:Flags",
    "-XXaltjvm",
    "-minimal",
};

// Quotes may stand anywhere in an option, and a backslash continues one on the next line.
static bool names_obstacle(const char *text, size_t size)
{
    struct buffer bare = { 0 };
    for (size_t i = 0; i < size; i++)
        if (!strchr("\"'\\ \t\f\r\n", text[i]))
            buffer__append(&bare, &text[i], 1);
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(obstacles); i++)
        found |= strstr(buffer__text(&bare), obstacles[i]) != NULL;
    buffer__free(&bare);
    return found;
}

// A pipe can be read only once, so it is left to the launcher. A name that leads nowhere is an ordinary argument.
static bool file_may_name_obstacle(const char *path)
{
    int found = open(path, O_PATH | O_CLOEXEC);
    if (found < 0)
        return errno != ENOENT;
    SCOPED_FD fd = file_reopen_regular(found);
    struct buffer text = { 0 };
    bool may = fd < 0 || file_read_all(fd, MAX_ARGUMENT_FILE_BYTES, &text) != 0 ||
               names_obstacle((const char *)text.bytes, text.size);
    buffer__free(&text);
    return may;
}

static bool may_have_obstacle(char *const *arguments)
{
    for (size_t i = 0; i < COUNT_OF(option_variables); i++) {
        const char *options = getenv(option_variables[i]);
        if (options && (strchr(options, '@') || names_obstacle(options, strlen(options))))
            return true;
    }
    for (; *arguments; arguments++)
        if (names_obstacle(*arguments, strlen(*arguments)) ||
            (**arguments == '@' && file_may_name_obstacle(*arguments + 1)))
            return true;
    return false;
}

// The real path of the file that execvp would run, or NULL. The caller frees it.
static char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return realpath(name, NULL);
    char *real = NULL;
    for (const char *dirs = getenv("PATH"); dirs && !real;) {
        int length = (int)strcspn(dirs, ":");
        char *path = mem_format("%.*s%s%s", length, dirs, length ? "/" : "", name);
        real = access(path, X_OK) == 0 ? realpath(path, NULL) : NULL;
        free(path);
        dirs = dirs[length] ? dirs + length + 1 : NULL;
    }
    return real;
}

// Whether `path` is one of the JDK's launchers, which lie beside its `java` and link against libjli.
static bool is_launcher(const char *path)
{
    char *java = mem_format("%.*sjava", (int)(text_base_name(path) - path), path);
    struct stat status;
    bool in_jdk = lstat(java, &status) == 0 && S_ISREG(status.st_mode);
    free(java);
    SCOPED_FD fd = in_jdk ? file_reopen_regular(open(path, O_PATH | O_CLOEXEC)) : -1;
    struct buffer code = { 0 };
    bool is = fd >= 0 && file_read_all(fd, MAX_LAUNCHER_BYTES, &code) == 0 &&
              text_starts_with(buffer__text(&code), "\177ELF") &&
              memmem(code.bytes, code.size, "libjli.so", sizeof("libjli.so"));
    buffer__free(&code);
    return is;
}

const char *launcher_option_prefix(char *const *command)
{
    char *path = find_program(command[0]);
    const char *prefix = NULL;
    if (path && is_launcher(path) && !may_have_obstacle(command + 1))
        prefix = strcmp(text_base_name(path), "java") == 0 ? "" : "-J";
    free(path);
    return prefix;
}

// The user's options stay out, since the JVM acts on some as it reads them: -Xlog rotates its files.
bool launcher_passes_trial(const char *program, const char *option, become_function *become)
{
    pid_t pid = fork();
    if (pid == 0) {
        for (size_t i = 0; i < COUNT_OF(option_variables); i++)
            unsetenv(option_variables[i]);
        int nothing = open("/dev/null", O_RDWR);
        alarm(TRIAL_SECONDS);
        if (nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 && dup2(nothing, STDOUT_FILENO) >= 0 &&
            dup2(nothing, STDERR_FILENO) >= 0 && become() == 0)
            execlp(program, program, option, "-version", NULL);
        _exit(1);
    }
    int status;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && WIFEXITED(status) &&
           WEXITSTATUS(status) == WIRE_TRIAL_STATUS;
}
