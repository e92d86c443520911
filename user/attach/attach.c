#include "attach/attach.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "attach/agent_file.h"
#include "attach/attach_target.h"
#include "base/cleanup_helper.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define TIMEOUT_SECONDS 15 // for each step; a JVM in a long collection answers nothing
#define SLEEP_MS 5
#define MAX_REPLY 4096
#define HELPER_NAME "weft-cleanup" // an attach goes ahead even if this helper cannot be started

struct attempt {
    struct attach_target jvm;
    struct identity own;
    int pidfd;
    const atomic_bool *cancelled;
    struct attach_goal goal;
    struct attach_check *check;
};

// The JVM accepts attach only from its own user, and in a user namespace it does not know the host's root. The raw
// system calls change the effective ids of this thread alone. The real and saved ids stay, so that the JVM's user
// cannot signal or trace weft.
static bool become(const struct attempt *attempt, struct identity identity)
{
    return syscall(SYS_setresuid, -1, attempt->own.user, -1) == 0 &&
           syscall(SYS_setresgid, -1, identity.group, -1) == 0 && syscall(SYS_setresuid, -1, identity.user, -1) == 0;
}

static bool become_jvm(const struct attempt *attempt)
{
    return become(attempt, attempt->jvm.identity) ||
           impossible(attempt->check, "give weft CAP_SETUID and CAP_SETGID", "weft cannot act as its user, %u: %m",
                      attempt->jvm.identity.user);
}

// Sleeps for a moment. False if the JVM has ended.
static bool sleep_briefly(const struct attempt *attempt, int milliseconds)
{
    return poll(&(struct pollfd){ .fd = attempt->pidfd, .events = POLLIN }, 1, milliseconds) <= 0 ||
           impossible(attempt->check, "", "it has ended");
}

static bool has_socket(const struct attempt *attempt)
{
    SCOPED_FD socket = attach_target__socket(&attempt->jvm);
    return socket >= 0;
}

// A recent trigger file means that another tool is attaching. Its SIGQUIT and a second one would cause a thread dump.
static bool is_fresh(int dir, const char *path)
{
    struct stat status;
    return fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           llabs(time(NULL) - status.st_mtime) < TIMEOUT_SECONDS / 2;
}

// Returns 1 if this weft has made the trigger, 0 to try again, and -1 on failure.
static int make_trigger(const struct attempt *attempt, int tmp, int cwd)
{
    const char *name = attempt->jvm.trigger_name;
    struct stat status;
    if (is_fresh(cwd, name) || is_fresh(tmp, name))
        return 0;
    // The JVM looks in its working directory first, and no further if there is one, whoever's it is. It would follow a
    // link, which from here could lead out of its root.
    if (fstatat(cwd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        (S_ISLNK(status.st_mode) || status.st_uid != attempt->jvm.identity.user)) {
        impossible(attempt->check, "remove that file", "a stale %s in its working directory is in the way", name);
        return -1;
    }
    if (fstatat(tmp, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !is_fresh(tmp, name))
        unlinkat(tmp, name, 0);

    SCOPED_FD trigger = openat(tmp, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (trigger < 0 && errno == EEXIST && is_fresh(tmp, name))
        return 0;
    if (trigger < 0) {
        impossible(attempt->check, "give it a writable /tmp, or " AGENTPATH_REMEDY, "cannot create its /tmp/%s: %m",
                   name);
        return -1;
    }
    if (fstat(trigger, &status) != 0 || status.st_uid != attempt->jvm.identity.user) {
        unlinkat(tmp, name, 0);
        impossible(attempt->check, AGENTPATH_REMEDY, "files in its /tmp get another owner, which it would not accept");
        return -1;
    }
    return 1;
}

// Runs in the cleanup helper. Waits until the JVM has handled the signal, which without the trigger file would cause a
// thread dump.
static void remove_trigger_later(int tmp, const void *context)
{
    const struct attach_target *jvm = context;
    for (int waited_ms = 0; waited_ms < TIMEOUT_SECONDS * 1000; waited_ms += SLEEP_MS) {
        struct stat status;
        if (fstatat(tmp, strrchr(jvm->socket_path, '/') + 1, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            unlinkat(tmp, jvm->trigger_name, 0);
            return;
        }
        poll(NULL, 0, SLEEP_MS);
    }
}

// As the JVM's user.
static bool await_socket(const struct attempt *attempt, int cwd)
{
    SCOPED_FD tmp = file_open_in_root(target__view(attempt->jvm.target)->root, "/tmp", O_PATH | O_DIRECTORY, 0);
    uint64_t deadline_ns = clock_now_ns() + TIMEOUT_SECONDS * SECOND;
    bool signalled = false, ready, alive = true;
    int made = 0;
    struct cleanup_helper helper;
    cleanup_helper__start(&helper, HELPER_NAME, remove_trigger_later, tmp, &attempt->jvm, sizeof(attempt->jvm));
    while (!(ready = has_socket(attempt)) && alive && made >= 0 && clock_now_ns() < deadline_ns) {
        if (!signalled && *attempt->cancelled)
            break;
        if (made == 0) {
            made = make_trigger(attempt, tmp, cwd);
            if (made != 0)
                continue; // another tool may have finished just before
        } else if (!signalled) {
            signalled = syscall(SYS_pidfd_send_signal, attempt->pidfd, SIGQUIT, NULL, 0) == 0;
            if (!signalled)
                break;
        }
        alive = sleep_briefly(attempt, SLEEP_MS);
    }
    if (!ready && alive && made >= 0)
        impossible(attempt->check, AGENTPATH_REMEDY,
                   made && !signalled ? "weft may not signal it: %m" : "it has not opened its attach socket");
    // A JVM that has yet to handle the signal must still find the trigger then.
    if (made > 0 && (ready || !alive || !signalled))
        unlinkat(tmp, attempt->jvm.trigger_name, 0);
    cleanup_helper__stop(&helper);
    return ready;
}

// As the JVM's user. Returns the connected socket, or -1.
static int dial(const struct attempt *attempt)
{
    SCOPED_FD path = attach_target__socket(&attempt->jvm);
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", file_path_of(path).text);
    struct timeval timeout = { .tv_sec = TIMEOUT_SECONDS };
    struct ucred peer = { 0 };

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) != 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) != 0)
        impossible(attempt->check, AGENTPATH_REMEDY, "cannot connect to its %s: %m", attempt->jvm.socket_path);
    else if (peer.pid != target__view(attempt->jvm.target)->pid)
        impossible(attempt->check, "give it a /tmp of its own, or " AGENTPATH_REMEDY,
                   "its %s belongs to another process", attempt->jvm.socket_path);
    else
        return fd;
    file_close(&fd);
    return -1;
}

static bool read_reply(int fd, char *reply)
{
    uint64_t deadline_ns = clock_now_ns() + TIMEOUT_SECONDS * SECOND;
    size_t size = 0;
    for (uint64_t now_ns; size < MAX_REPLY - 1 && (now_ns = clock_now_ns()) < deadline_ns;) {
        if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, (int)((deadline_ns - now_ns) / MILLISECOND)) <= 0)
            break;
        ssize_t count = read(fd, reply + size, MAX_REPLY - 1 - size);
        if (count <= 0)
            break;
        size += count;
    }
    reply[size] = '\0';
    return size > 0;
}

// A refusal starts with -1 up to JDK 17, and with 0 later, like a success.
bool attach_explain(char *reply, struct attach_check *check)
{
    char *text = strchrnul(reply, '\n');
    text += *text != '\0';
    if (text_starts_with(text, "return code: "))
        text += strlen("return code: ");
    for (char *newline; (newline = strchr(text, '\n'));)
        *newline = newline[1] ? ' ' : '\0';

    long result = strtol(text, NULL, 10);
    bool is_loaded = strcmp(text, "0") == 0;
    if (result == WIRE_LOAD_TOO_EARLY || strstr(text, "live phase"))
        attach_check__refuse(check, ATTACH_TOO_EARLY, AGENTPATH_REMEDY, "it has not finished starting");
    else if (result == WIRE_LOAD_NO_CHANNEL || result == WIRE_LOAD_NO_THREAD)
        impossible(check, "check its limits, and its seccomp filter", "the agent could not create its %s",
                   result == WIRE_LOAD_NO_THREAD ? "thread" : "memfd");
    else if (is_loaded) // shown only if the channel is not found afterwards
        impossible(check, "", "it has loaded the agent, but weft cannot find the agent's memfd among its open files");
    else
        impossible(check, AGENTPATH_REMEDY, "it would not load the agent: %s", *text ? text : reply);
    return is_loaded;
}

// Returns whether the JVM has refused this copy, and so might accept one from another directory.
static bool ask_to_load(const struct attempt *attempt, const char *path)
{
    SCOPED_FD fd = become_jvm(attempt) ? dial(attempt) : -1;
    if (fd < 0)
        return false;
    char text[MAX_REPLY];
    int size = snprintf(text, sizeof(text), "1%cload%c%s%ctrue%c%s", 0, 0, path, 0, 0, attempt->goal.options) + 1;
    if (send(fd, text, size, MSG_NOSIGNAL) != size || !read_reply(fd, text))
        return impossible(attempt->check, AGENTPATH_REMEDY, "it does not answer on its attach socket");
    return !attach_explain(text, attempt->check);
}

static void remove_library(int dir, const void *name)
{
    SCOPED_FD own = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (own >= 0 && fstat(own, &status) == 0 && status.st_uid == geteuid())
        unlinkat(own, AGENT_FILE_NAME, 0);
    unlinkat(dir, name, AT_REMOVEDIR);
}

// The library exists only while the JVM opens it. It gets a directory with a random name, so that it has its usual name
// in stacks, and so that dlopen cannot mistake it for an agent of another build. Returns whether another directory is
// worth trying.
static bool load_from(const struct attempt *attempt, int dir, const char *dir_path)
{
    struct stat status;
    uint64_t noise;
    if (fstat(dir, &status) != 0 || getrandom(&noise, sizeof(noise), 0) != sizeof(noise))
        return true;
    char name[32], path[128];
    snprintf(name, sizeof(name), ".weft-%016lx", noise);
    snprintf(path, sizeof(path), "%s/%s/" AGENT_FILE_NAME, dir_path, name);
    struct identity writer =
        status.st_mode & S_IWOTH ? attempt->jvm.identity : (struct identity){ status.st_uid, status.st_gid };
    if (!become(attempt, writer))
        return true;
    struct cleanup_helper helper;
    cleanup_helper__start(&helper, HELPER_NAME, remove_library, dir, name, sizeof(name));
    if (mkdirat(dir, name, 0700) != 0) {
        cleanup_helper__stop(&helper);
        return true;
    }

    SCOPED_FD own = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    // Whoever else can write there may have put another directory in its place.
    bool written = own >= 0 && fstat(own, &status) == 0 && status.st_uid == writer.user &&
                   agent_file__write(own, AGENT_FILE_NAME) == 0;
    bool go_on = !written || fchmod(own, 0755) != 0 || ask_to_load(attempt, path);
    become(attempt, writer);
    if (written)
        unlinkat(own, AGENT_FILE_NAME, 0);
    unlinkat(dir, name, AT_REMOVEDIR);
    cleanup_helper__stop(&helper);
    return go_on && attempt->check->attach_status == ATTACH_IMPOSSIBLE;
}

static bool is_reached(const struct attempt *attempt)
{
    become(attempt, attempt->own);
    return attempt->goal.is_reached(attempt->goal.context, target__proc(attempt->jvm.target));
}

static void load(const struct attempt *attempt)
{
    impossible(attempt->check, AGENTPATH_REMEDY, "weft could not write the agent into any of its directories");
    const char *path;
    bool go_on = true;
    // Look first, since another weft may have been quicker.
    for (size_t next = 0; go_on && !*attempt->cancelled && !is_reached(attempt);) {
        SCOPED_FD dir = attach_target__library_dir(&attempt->jvm, &next, &path);
        go_on = dir >= 0 && load_from(attempt, dir, path);
    }
}

static void attach_to(const struct attempt *attempt)
{
    // The check vets the signal only if it sees no socket. So if the socket is deleted in between, no signal is sent.
    bool listening = has_socket(attempt);
    attach_target__check(&attempt->jvm, attempt->check);
    if (!sleep_briefly(attempt, 0)) // if the JVM has ended, the pid may have been another process's
        return;
    if (attempt->check->attach_status == ATTACH_POSSIBLE && !*attempt->cancelled) {
        SCOPED_FD cwd = openat(target__proc(attempt->jvm.target), "cwd", O_PATH | O_CLOEXEC);
        if (listening || (become_jvm(attempt) && await_socket(attempt, cwd)))
            load(attempt);
    }
    is_reached(attempt);
}

void attach_with(pid_t pid, int pidfd, const atomic_bool *cancelled, struct attach_goal goal,
                 struct attach_check *check)
{
    struct attempt attempt = {
        .own = { geteuid(), getegid() }, .pidfd = pidfd, .cancelled = cancelled, .goal = goal, .check = check
    };
    if (attach_target__open(&attempt.jvm, pid, check))
        attach_to(&attempt);
    become(&attempt, attempt.own);
    attach_target__close(&attempt.jvm);
}

static bool has_own_agent(void *channels, int proc)
{
    channel_set__find(channels, proc, SIZE_MAX);
    return channel_set__has_own(channels);
}

void attach(pid_t pid, int pidfd, const atomic_bool *cancelled, struct channel_set *channels,
            struct attach_check *check)
{
    attach_with(pid, pidfd, cancelled, (struct attach_goal){ "", has_own_agent, channels }, check);
}
