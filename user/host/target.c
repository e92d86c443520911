#include "host/target.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "host/mapping_source.h"
#include "host/procfs.h"
#include "host/remote_read.h"

#define MAX_PROC_FILE (64 * MIB) // the maps of a JVM under ZGC can have hundreds of thousands of lines
#define MAX_MAPPINGS 8192        // executable ones; each may hold a file open
#define MAX_ENDED_THREADS 65536

// A mapped file whose opening timed out. target__catch_up tries it again.
struct deferred_file {
    struct mapping mapping; // holds a reference to the file
    uint64_t inode;
    char *path;
};

struct target {
    struct target_view view;
    int pidfd, proc;
    _Atomic pid_t live_tid; // the thread through which memory is read once the main thread has exited; otherwise 0
    struct mapped_files *files;
    bool scanned, scan_is_due;
    ARRAY(struct deferred_file) deferred;
    bool nested; // in a PID namespace below weft's

    struct map outer_tids; // by inner tid
    struct map inner_tids; // by outer tid
};

// Returns a live thread other than the main one, or 0. It is checked before each read, since a dead thread's id can
// soon belong to another process.
static pid_t find_live_thread(struct target *target)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/task/%d", target->view.pid, target->live_tid);
    if (!target__alive(target))
        return 0;
    if (access(path, F_OK) == 0)
        return target->live_tid;
    pid_array tids = { 0 };
    *strrchr(path, '/') = '\0';
    procfs_list(AT_FDCWD, path, &tids);
    pid_t tid = target->live_tid = tids.count > 1 ? tids.items[1] : 0;
    array__free(&tids);
    return tid;
}

static ssize_t read_vectors(struct target *target, struct memory_range *ranges, size_t count)
{
    ssize_t copied = remote_read_memory(target->view.memory_stalls, target->view.pid, ranges, count);
    return copied == -ESRCH ? remote_read_memory(target->view.memory_stalls, find_live_thread(target), ranges, count)
                            : copied;
}

static void read_memory(void *context, struct memory_range *ranges, size_t count)
{
    enum { AT_ONCE = 512 };
    struct target *target = context;
    // Once the target has ended, the pid may belong to another process, or the memory to another program.
    bool readable = !__atomic_load_n(&target->view.ended_ns, __ATOMIC_RELAXED) && target->pidfd >= 0;

    size_t next = 0, max = AT_ONCE;
    while (readable && next < count) {
        size_t batch = MIN(count - next, max);
        ssize_t copied = read_vectors(target, ranges + next, batch);
        if (copied < 0 && copied != -EFAULT)
            break;

        // The kernel stops at the first range that it cannot read.
        size_t left = copied < 0 ? 0 : copied, end = next + batch;
        for (; next < end && ranges[next].size <= left; next++) {
            left -= ranges[next].size;
            ranges[next].ok = true;
        }
        // The kernel copies in the whole iovec array first, which is wasted when many ranges fail, so batches shrink
        // then.
        max = next < end ? max / 4 + 1 : MIN(2 * max, AT_ONCE);
        if (next < end)
            ranges[next++].ok = false;
    }
    for (; next < count; next++)
        ranges[next].ok = false;
}

static struct target *alloc_target(pid_t pid, struct address_space *space, struct mapped_files *files)
{
    struct target *target = mem_new(struct target);
    target->view = (struct target_view){
        .pid = pid,
        .inner_pid = pid,
        .root = -1,
        .memory = { read_memory, target },
        .memory_stalls = stalls__new(),
        .file_stalls = stalls__new(),
        .space = space,
    };
    target->files = files;
    target->proc = target->pidfd = -1;
    return target;
}

struct target *target__new_placeholder(pid_t pid, struct mapped_files *files)
{
    return alloc_target(pid, address_space__new(), files);
}

// Once the main thread has exited, /proc/PID shows no mappings and no root. This switches to another thread's
// directory, which does.
static void use_live_thread_dir(struct target *target)
{
    pid_array tids = { 0 };
    procfs_list(target->proc, "task", &tids);
    for (size_t i = 1; i < tids.count && target->view.root < 0; i++) {
        int dir = procfs_open(tids.items[i]);
        if (procfs_status(dir, "status", "Tgid") == (uint64_t)target->view.pid &&
            (target->view.root = openat(dir, "root", O_PATH | O_CLOEXEC)) >= 0) {
            file_close(&target->proc);
            target->proc = dir;
        } else {
            file_close(&dir);
        }
    }
    array__free(&tids);
}

// Opens what it can of the process. If the pidfd is -1 afterwards, errno says why.
static struct target *open_process(pid_t pid, struct address_space *space, struct mapped_files *files)
{
    struct target *target = alloc_target(pid, space, files);
    target->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (target->pidfd < 0)
        return target;

    target->proc = procfs_open(pid);
    // The directory belongs to the pidfd's process only if that process is still alive after it was opened.
    if (target->proc < 0 || !target__alive(target)) {
        errno = target->proc < 0 && target->proc != -ENOENT ? -target->proc : ESRCH;
        file_close(&target->proc);
        file_close(&target->pidfd);
        return target;
    }
    pid_t inner_pid = (pid_t)target__status(target, "NStgid");
    if (inner_pid)
        target->view.inner_pid = inner_pid;
    target->nested = procfs_is_nested(target->proc);
    target->view.root = openat(target->proc, "root", O_PATH | O_CLOEXEC);
    if (target->view.root < 0 && errno == ENOENT)
        use_live_thread_dir(target);
    return target;
}

struct target *target__open_lazy(pid_t pid, struct mapped_files *files)
{
    struct target *target = open_process(pid, address_space__new(), files);
    if (target->pidfd >= 0)
        return target;
    // For a thread that is not a group leader, pidfd_open fails with EINVAL or ENOENT, depending on the kernel.
    int cause = pid > 0 && (errno == EINVAL || errno == ENOENT) ? ENOTDIR : errno;
    target__free(target);
    errno = cause;
    return NULL;
}

struct target *target__open(pid_t pid, struct mapped_files *files)
{
    struct target *target = target__open_lazy(pid, files);
    int err = target ? target__rescan(target) : 0;
    if (!err)
        return target;
    target__free(target);
    errno = -err;
    return NULL;
}

static struct target *derive_target(const struct target *from, pid_t pid, struct address_space *space)
{
    struct target *target = open_process(pid, space, from->files);
    target->scanned = true;
    target->view.first_scan_ns = from->view.first_scan_ns;
    // The parent's root is probably right. A wrong one does no harm, since each file is checked against the inode that
    // the kernel reported.
    if (target->view.root < 0 && from->view.root >= 0)
        target->view.root = fcntl(from->view.root, F_DUPFD_CLOEXEC, 0);
    return target;
}

struct target *target__fork(const struct target *parent, pid_t pid)
{
    return derive_target(parent, pid, address_space__copy(parent->view.space));
}

struct target *target__exec(const struct target *before)
{
    return derive_target(before, before->view.pid, address_space__new());
}

static void end_deferral(struct deferred_file *deferred)
{
    deferred->mapping.file->is_deferred = false;
    mapped_file__unref(deferred->mapping.file);
    free(deferred->path);
}

void target__free(struct target *target)
{
    if (!target)
        return;
    array__each (deferred, &target->deferred)
        end_deferral(deferred);
    array__free(&target->deferred);
    stalls__free(target->view.memory_stalls);
    stalls__free(target->view.file_stalls);
    address_space__free(target->view.space);
    file_close(&target->view.root);
    file_close(&target->proc);
    file_close(&target->pidfd);
    map__free(&target->outer_tids);
    map__free(&target->inner_tids);
    free(target);
}

const struct target_view *target__view(const struct target *target)
{
    return &target->view;
}

int target__pidfd(const struct target *target)
{
    return target->pidfd;
}

int target__proc(const struct target *target)
{
    return target->proc;
}

bool target__alive(const struct target *target)
{
    return target->pidfd >= 0 && poll(&(struct pollfd){ .fd = target->pidfd, .events = POLLIN }, 1, 0) == 0;
}

void target__end(struct target *target, uint64_t time_ns)
{
    if (!target->view.ended_ns)
        __atomic_store_n(&target->view.ended_ns, time_ns, __ATOMIC_RELAXED);
}

struct program_name target__program_name(const struct target *target)
{
    return program_name_of(target->proc, target->view.memory_stalls);
}

int target__read_proc(const struct target *target, const char *name, struct buffer *into)
{
    return target->proc < 0 ? -ESRCH : file_read_at(target->proc, name, MAX_PROC_FILE, into);
}

uint64_t target__status(const struct target *target, const char *field)
{
    return procfs_status(target->proc, "status", field);
}

void target__note_thread(struct target *target, pid_t tid)
{
    if (!target->nested || map__number(&target->inner_tids, tid))
        return;
    char path[40];
    snprintf(path, sizeof(path), "task/%d/status", tid);
    uint64_t inner = procfs_status(target->proc, path, "NSpid");
    if (!inner)
        return;
    map__put_number(&target->inner_tids, tid, inner);
    map__put_number(&target->outer_tids, inner, tid);
}

void target__forget_thread(struct target *target, pid_t tid)
{
    uint64_t inner = (uintptr_t)map__remove(&target->inner_tids, tid);
    if (inner && map__number(&target->outer_tids, inner) == (uint64_t)tid)
        map__remove(&target->outer_tids, inner);
}

pid_t target__outer_tid(struct target *target, pid_t inner_tid)
{
    if (!target->nested)
        return inner_tid;
    if (!map__number(&target->outer_tids, inner_tid)) {
        pid_array tids = { 0 };
        procfs_list(target->proc, "task", &tids);
        // Without side-band events nothing reports a native thread's exit, so stale entries are dropped in bulk.
        if (target->inner_tids.count > tids.count + MAX_ENDED_THREADS) {
            map__clear(&target->inner_tids);
            map__clear(&target->outer_tids);
        }
        array__each (tid, &tids)
            target__note_thread(target, *tid);
        array__free(&tids);
    }
    return (pid_t)map__number(&target->outer_tids, inner_tid);
}

static size_t mapping_count(const struct target *target)
{
    size_t count;
    address_space__mappings(target->view.space, &count);
    return count;
}

static struct mapping_source source_of(const struct target *target)
{
    return (struct mapping_source){ target->files, target->proc, target->view.root, target->view.file_stalls };
}

static void add_mapping(struct target *target, struct mapping mapping, uint64_t inode, const char *path)
{
    const struct mapping_source source = source_of(target);
    mapping_source__complete(&source, &mapping, inode, path);
    address_space__map(target->view.space, &mapping);
    if (!mapping.file || !mapping.file->is_deferred) {
        mapped_file__unref(mapping.file);
        return;
    }
    struct deferred_file deferred = { mapping, inode, mem_string(path) };
    if (target->deferred.count < MAX_MAPPINGS)
        array__push(&target->deferred, deferred);
    else
        end_deferral(&deferred);
}

void target__map(struct target *target, struct mapping mapping, uint64_t inode, const char *path)
{
    if (mapping_count(target) >= MAX_MAPPINGS)
        target__rescan(target);
    add_mapping(target, mapping, inode, path);
}

int target__rescan(struct target *target)
{
    // The kernel does not report munmap. If a process keeps mapping code at new addresses, most entries are stale by
    // now, so start afresh.
    if (mapping_count(target) >= MAX_MAPPINGS)
        address_space__clear(target->view.space, clock_now_ns());

    struct buffer maps = { 0 };
    uint64_t since_ns = target->scanned ? clock_now_ns() : 0;
    if (!target->scanned && !target->scan_is_due)
        target->view.first_scan_ns = clock_now_ns();
    int err = remote_read_proc(target->view.memory_stalls, target->proc, "maps", MAX_PROC_FILE, &maps);
    if ((target->scan_is_due = err == -ETIMEDOUT))
        return 0;
    char *rest = buffer__text(&maps);
    size_t room = MAX_MAPPINGS / 2;
    for (char *line; !err && room > 0 && (line = strsep(&rest, "\n"));) {
        struct maps_line parsed;
        if (procfs_parse_mapping(line, &parsed) && parsed.executable) {
            struct mapping mapping = {
                .start = parsed.start, .end = parsed.end, .offset = parsed.offset, .since_ns = since_ns
            };
            add_mapping(target, mapping, parsed.inode, parsed.path);
            room--;
        }
    }
    target->scanned = true;
    buffer__free(&maps);
    return err;
}

bool target__catch_up(struct target *target)
{
    if (target->scan_is_due && !stalls__is_paused(target->view.memory_stalls))
        target__rescan(target);
    const struct mapping_source source = source_of(target);
    while (target->deferred.count > 0 && !stalls__is_paused(target->view.file_stalls)) {
        struct deferred_file *deferred = &target->deferred.items[target->deferred.count - 1];
        if (!mapping_source__open_deferred(&source, &deferred->mapping, deferred->inode, deferred->path))
            break;
        end_deferral(deferred);
        target->deferred.count--;
        address_space__note_change(target->view.space);
    }
    return !target->scan_is_due && target->deferred.count == 0;
}
