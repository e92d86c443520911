// HotSpot opens its attach socket when it gets SIGQUIT and finds a trigger file. In any other case that signal makes
// it print a thread dump, or kills it. So the signal is allowed only when all that is checked here is certain.
#include "attach/attach_target.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "attach/agent_file.h"
#include "attach/channel_set.h"
#include "base/file.h"
#include "base/text.h"
#include "host/procfs.h"
#include "hotspot/diagnosis.h"
#include "hotspot/releases.h"
#include "model/frames.h"

#define MAX_PERF_DATA (2 * MIB)

struct jvm_info {
    int release; // 0 if unknown
    enum answer attach_disabled, loading_enabled, signals_reduced;
    bool only_dumps;                    // it runs no application, and writes a CDS archive or an AOT cache
    bool dispatcher, listener, serving; // which of its threads run
};

bool attach_check__refuse(struct attach_check *check, enum attach_status attach_status, const char *remedy,
                          const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(check->finding, sizeof(check->finding), format, arguments);
    va_end(arguments);
    char *path = text_ends_with(remedy, AGENTPATH_REMEDY) ? agent_file__installed() : NULL;
    snprintf(check->remedy, sizeof(check->remedy), "%s%s%s", remedy, path ? path : "",
             path ? " (in a container, a copy of that file)" : "");
    free(path);
    check->attach_status = attach_status;
    return false;
}

// Returns what follows "name:" in /proc/PID/status. The process's name cannot fake a line, since its newlines are
// escaped.
static const char *status_line(struct buffer *status, const char *name)
{
    char key[32];
    size_t length = snprintf(key, sizeof(key), "\n%s:", name);
    const char *line = strstr(buffer__text(status), key);
    return line ? line + length + strspn(line + length, " \t") : "";
}

static unsigned long effective_id(struct buffer *status, const char *name)
{
    return strtoul(strchrnul(status_line(status, name), '\t'), NULL, 10);
}

static bool refuse_unread_status(struct attach_check *check, int err)
{
    if (err == -ESRCH || err == -ENOENT)
        return impossible(check, "", "it has ended");
    return impossible(check, "", "weft cannot read its status: %s", strerror(-err));
}

bool attach_target__open(struct attach_target *attach_target, pid_t pid, struct attach_check *check)
{
    *attach_target = (struct attach_target){ .files = mapped_files__new() };
    attach_target->target = target__open(pid, attach_target->files);
    if (!attach_target->target && errno == ESRCH)
        return impossible(check, "", "it has ended");
    if (!attach_target->target)
        return impossible(check, "run weft as root, or as the JVM's user", "weft cannot look into it: %m");

    struct buffer status = { 0 };
    int err = target__read_proc(attach_target->target, "status", &status);
    attach_target->identity = (struct identity){ effective_id(&status, "Uid"), effective_id(&status, "Gid") };
    buffer__free(&status);
    pid_t inner_pid = target__view(attach_target->target)->inner_pid;
    snprintf(attach_target->socket_path, sizeof(attach_target->socket_path), "/tmp/.java_pid%d", inner_pid);
    snprintf(attach_target->trigger_name, sizeof(attach_target->trigger_name), ".attach_pid%d", inner_pid);
    return !err || refuse_unread_status(check, err);
}

void attach_target__close(struct attach_target *attach_target)
{
    target__free(attach_target->target);
    mapped_files__free(attach_target->files);
}

static int open_inside(const struct attach_target *attach_target, const char *path, int flags)
{
    return file_open_in_root(target__view(attach_target->target)->root, path, O_PATH | flags, 0);
}

int attach_target__socket(const struct attach_target *attach_target)
{
    return open_inside(attach_target, attach_target->socket_path, O_NOFOLLOW);
}

static bool has_mount_flag(int fd, unsigned long flags)
{
    struct statvfs mount;
    return fstatvfs(fd, &mount) != 0 || mount.f_flag & flags;
}

int attach_target__library_dir(const struct attach_target *attach_target, size_t *next, const char **path)
{
    // A container with a read-only root and a noexec /tmp still has a /dev of its own, in memory.
    static const char *const dirs[] = { "/tmp", "/dev/shm", "/var/tmp", "/run", "/dev" };
    while (*next < COUNT_OF(dirs)) {
        *path = dirs[(*next)++];
        int dir = open_inside(attach_target, *path, O_DIRECTORY);
        if (dir >= 0 && !has_mount_flag(dir, ST_RDONLY | ST_NOEXEC))
            return dir;
        file_close(&dir);
    }
    return -1;
}

// The kernel keeps 15 bytes of a thread's name. HotSpot drops the end of a longer one, or since JDK 26 its middle.
static bool is_thread_named(const char *comm, const char *name)
{
    enum { KEPT = 15, HEAD = 7, TAIL = 6 };
    size_t length = strlen(name);
    char without_end[KEPT + 2], without_middle[KEPT + 2];
    snprintf(without_end, sizeof(without_end), "%.*s\n", KEPT, name);
    snprintf(without_middle, sizeof(without_middle), "%.*s..%.*s\n", HEAD, name, TAIL, name + length - TAIL);
    return strcmp(comm, without_end) == 0 || strcmp(comm, without_middle) == 0;
}

static void scan_threads(const struct attach_target *attach_target, struct jvm_info *info)
{
    pid_array tids = { 0 };
    struct buffer name = { 0 };
    procfs_list(target__proc(attach_target->target), "task", &tids);
    array__each (tid, &tids) {
        char path[40];
        snprintf(path, sizeof(path), "task/%d/comm", *tid);
        name.size = 0;
        target__read_proc(attach_target->target, path, &name);
        info->dispatcher |= is_thread_named(buffer__text(&name), "Signal Dispatcher");
        info->listener |= is_thread_named(buffer__text(&name), "Attach Listener");
        info->serving |= is_thread_named(buffer__text(&name), "Service Thread");
    }
    buffer__free(&name);
    array__free(&tids);
}

static enum answer read_flag(struct library_cache *libraries, const struct target_view *view, const char *name)
{
    bool is_on;
    return !jvm_read_flag(libraries, view, name, &is_on) ? UNKNOWN : is_on ? YES : NO;
}

// Flags come from the command line, the environment and files, so only the JVM's memory has their final values. The
// library cache attaches data to the mapped files that must not outlive the cache, so this opens a separate target.
static void read_flags(pid_t pid, struct jvm_info *info)
{
    struct dictionary *dict = dictionary__new(0);
    struct workers *loaders = workers__new("weft attach", 1, 8, -1);
    struct library_cache *libraries = library_cache__new(dict, loaders);
    struct mapped_files *files = mapped_files__new();
    struct target *target = target__open(pid, files);
    if (target) {
        const struct target_view *view = target__view(target);
        struct jvm_diagnosis diagnosis;
        jvm_diagnose(libraries, view, &diagnosis);
        workers__drain(loaders);
        jvm_diagnose(libraries, view, &diagnosis);
        info->release = diagnosis.release;
        info->attach_disabled = read_flag(libraries, view, "DisableAttachMechanism");
        info->loading_enabled = read_flag(libraries, view, "EnableDynamicAgentLoading");
        info->signals_reduced = read_flag(libraries, view, "ReduceSignalUsage");
        info->only_dumps = jvm_has_option(libraries, view, "-Xshare:dump") ||
                           jvm_has_option(libraries, view, "-XX:AOTMode=create") ||
                           read_flag(libraries, view, "DumpSharedSpaces") == YES;
    }
    workers__free(loaders);
    target__free(target);
    mapped_files__free(files);
    library_cache__free(libraries);
    dictionary__free(dict);
}

enum answer counters_say_disabled(const uint8_t *counters, size_t size)
{
    static const char counter[] = "sun.rt.jvmCapabilities";
    enum { NAME_OFFSET = 20 }; // in an entry, after the 32-bit offset of its value
    const uint8_t *name =
        size > NAME_OFFSET ? memmem(counters + NAME_OFFSET, size - NAME_OFFSET, counter, sizeof(counter)) : NULL;
    if (!name)
        return UNKNOWN;
    uint32_t offset;
    memcpy(&offset, name - sizeof(offset), sizeof(offset));
    const uint8_t *entry = name - NAME_OFFSET;
    return offset >= size - (entry - counters) ? UNKNOWN : entry[offset] == '1' ? NO : YES;
}

// Yama keeps a user out of the memory of their own JVM, but not out of its performance counters.
static enum answer ask_counters(const struct attach_target *attach_target)
{
    struct buffer maps = { 0 }, data = { 0 };
    target__read_proc(attach_target->target, "maps", &maps);
    char *path = strstr(buffer__text(&maps), "/tmp/hsperfdata_");
    SCOPED_FD fd = path ? file_reopen_regular(open_inside(attach_target, strsep(&path, "\n"), 0)) : -1;
    enum answer disabled = fd >= 0 && file_read_all(fd, MAX_PERF_DATA, &data) == 0
                               ? counters_say_disabled(data.bytes, data.size)
                               : UNKNOWN;
    buffer__free(&maps);
    buffer__free(&data);
    return disabled;
}

static bool status_allows(const struct attach_target *attach_target, bool to_signal, struct attach_check *check)
{
    struct buffer status = { 0 };
    int err = target__read_proc(attach_target->target, "status", &status);
    char state = *status_line(&status, "State");
    bool catches = strtoull(status_line(&status, "SigCgt"), NULL, 16) & 1ULL << (SIGQUIT - 1);
    buffer__free(&status);
    if (err)
        return refuse_unread_status(check, err);
    check->may_pass = state == 'T' || state == 't';
    if (check->may_pass)
        return impossible(check, "let it run", "it is stopped, and cannot answer");
    if (to_signal && !catches)
        return impossible(check, AGENTPATH_REMEDY,
                          "it has no attach socket, and does not catch the signal that opens one");
    return true;
}

static bool may_signal(const struct attach_target *attach_target, const struct jvm_info *info,
                       struct attach_check *check)
{
    SCOPED_FD tmp = open_inside(attach_target, "/tmp", O_DIRECTORY);
    struct stat status;
    uid_t user = attach_target->identity.user;
    if (tmp < 0 && tmp != -ENOENT && tmp != -ENOTDIR)
        return impossible(check, AGENTPATH_REMEDY, "weft cannot open its /tmp: %s", strerror(-tmp));
    if (tmp < 0 || fstat(tmp, &status) != 0 || has_mount_flag(tmp, ST_RDONLY) ||
        (user != 0 && user != status.st_uid && !(status.st_mode & (S_IWGRP | S_IWOTH))))
        return impossible(check, "give it a writable /tmp, or " AGENTPATH_REMEDY,
                          "it has no writable /tmp for its attach socket");
    if (info->signals_reduced == YES)
        return impossible(check, AGENTPATH_REMEDY, "it has no attach socket, and with -Xrs it opens none on request");
    if (!info->dispatcher)
        return impossible(check, AGENTPATH_REMEDY,
                          "it has no attach socket, and weft finds no thread named Signal Dispatcher to open one");
    if (info->listener && info->release < JDK_REOPENS_ATTACH_SOCKET)
        return impossible(check, "restart it, and keep /tmp cleaners away from .java_pid files",
                          "its attach socket was deleted, and this JVM may not open another");
    if (info->attach_disabled == UNKNOWN)
        return impossible(check, "run weft as root, or " AGENTPATH_REMEDY,
                          "weft cannot read whether it allows attach, and asking could make it print a thread dump");
    return true;
}

static bool needs_agent(const struct attach_target *attach_target, struct attach_check *check)
{
    struct channel_set channels = { 0 };
    channel_set__find(&channels, target__proc(attach_target->target), SIZE_MAX);
    bool has_own = channel_set__has_own(&channels), is_full = channels.count == MAX_AGENTS;
    channel_set__close(&channels);
    if (has_own)
        return attach_check__refuse(check, ATTACH_NEEDLESS, "", "the agent is loaded");
    return !is_full || impossible(check, "restart it", "it already has the agents of %d other builds", MAX_AGENTS);
}

static bool can_attach(const struct attach_target *attach_target, struct attach_check *check)
{
    const struct target_view *view = target__view(attach_target->target);
    struct jvm_info info = { 0 };
    // Check the threads first: an agent from the command line has its channel before those threads start.
    scan_threads(attach_target, &info);
    if (!needs_agent(attach_target, check))
        return false;

    size_t count;
    const struct mapping *mappings = address_space__mappings(view->space, &count);
    for (size_t i = 0; i < count; i++)
        if (mappings[i].file && text_starts_with(text_base_name(mappings[i].file->path), "libj9vm"))
            return impossible(check, AGENTPATH_REMEDY, "it is OpenJ9, and weft attaches only to HotSpot");
    if (!address_space__library(view->space, LIBRARY_JVM))
        return impossible(check, "", "it is not a JVM");
    // HotSpot takes a library that it cannot parse for one that needs an executable stack, and redoes its stack guards.
    SCOPED_FD program = file_reopen_regular(openat(target__proc(attach_target->target), "exe", O_PATH | O_CLOEXEC));
    if (program >= 0 && agent_file__arch_differs(program))
        return impossible(check, "", "it is a 32-bit JVM or one for another CPU, and cannot load the agent");
    if (!info.serving)
        return attach_check__refuse(check, ATTACH_TOO_EARLY, "if it has started, " AGENTPATH_REMEDY,
                                    "it has no thread named Service Thread, which HotSpot has once it has started");
    if (geteuid() != 0 && (geteuid() != attach_target->identity.user || getegid() != attach_target->identity.group))
        return impossible(check, "run weft as root, or as that user and group", "it runs as user %u and group %u",
                          attach_target->identity.user, attach_target->identity.group);

    read_flags(view->pid, &info);
    // Such a JVM copies its own heap into the archive, and with it whatever an agent has done there.
    if (info.only_dumps)
        return impossible(check, "", "it only writes a CDS archive or an AOT cache, which an agent could spoil");
    if (info.attach_disabled == UNKNOWN)
        info.attach_disabled = ask_counters(attach_target);
    if (info.attach_disabled == YES)
        return impossible(check, AGENTPATH_REMEDY, "attach is disabled (-XX:+DisableAttachMechanism)");
    if (info.loading_enabled == NO)
        return impossible(check, AGENTPATH_REMEDY, "it refuses agents at run time (-XX:-EnableDynamicAgentLoading)");

    SCOPED_FD socket = attach_target__socket(attach_target);
    if (socket < 0 && !may_signal(attach_target, &info, check))
        return false;
    const char *path;
    SCOPED_FD dir = attach_target__library_dir(attach_target, &(size_t){ 0 }, &path);
    if (dir < 0)
        return impossible(check, AGENTPATH_REMEDY, "it has no writable directory from which code may be run");
    return status_allows(attach_target, socket < 0, check);
}

void attach_target__check(const struct attach_target *attach_target, struct attach_check *check)
{
    if (can_attach(attach_target, check))
        *check = (struct attach_check){ .attach_status = ATTACH_POSSIBLE, .finding = "the agent can be attached" };
}

static void check_loaded_agents(const struct attach_target *attach_target, struct attach_check *check)
{
    struct channel_set channels = { 0 };
    channel_set__find(&channels, target__proc(attach_target->target), SIZE_MAX);
    struct attach_check own = *check;
    if (channel_set__is_taken(&channels))
        attach_check__refuse(check, ATTACH_BUSY, "end that recording first", "another recording is using its agent");
    else if (channels.count > 0 && own.attach_status == ATTACH_IMPOSSIBLE && !own.may_pass)
        attach_check__refuse(check, ATTACH_NEEDLESS, "", "weft will use the agent of another build, since %s",
                             own.finding);
    channel_set__close(&channels);
}

void attach_check(pid_t pid, struct attach_check *check)
{
    struct attach_target attach_target;
    *check = (struct attach_check){ 0 };
    if (attach_target__open(&attach_target, pid, check)) {
        attach_target__check(&attach_target, check);
        check_loaded_agents(&attach_target, check);
    }
    attach_target__close(&attach_target);
}
