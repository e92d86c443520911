// A flush takes two writes, an append and the chunk's header, and between them the JDK refuses the file. No system
// call does both at once, so a failed or interrupted flush is undone: by weft if the disk is full, and by a small
// guard process if weft is killed.
#include "jfr/chunk_sink.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/out_file.h"

// The file as it was after a flush.
struct valid_state {
    off_t size, chunk_offset;
    uint8_t header[JFR_HEADER_SIZE];
};

struct jfr_file {
    struct chunk_sink chunk_sink;
    struct out_file output;
    enum jfr_commit commit;
    struct buffer chunk; // what a pipe has yet to get
    struct valid_state valid;
    pid_t guard;
    int guard_fd;
};

static int put_header(int fd, const struct valid_state *state)
{
    ssize_t written = pwrite(fd, state->header, JFR_HEADER_SIZE, state->chunk_offset);
    return written == JFR_HEADER_SIZE ? 0 : written < 0 ? -errno : -EIO;
}

static int restore(int fd, const struct valid_state *state)
{
    if (ftruncate(fd, state->size) != 0)
        return -errno;
    return state->size ? put_header(fd, state) : 0;
}

// Runs in a copy of a process with threads, so it makes system calls and nothing else.
static _Noreturn void guard(const struct out_file *output, int channel)
{
    setsid();
    prctl(PR_SET_NAME, "jfr-guard");
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    // Keep no BPF program loaded, and no pipe open.
    dup2(out_file__final_fd(output), 0);
    dup2(channel, 1);
    close_range(2, ~0U, 0);

    struct valid_state state, newer;
    bool begun = false;
    while (TEMP_FAILURE_RETRY(read(1, &newer, sizeof(newer))) == sizeof(newer)) {
        state = newer;
        begun = true;
    }
    if (output->is_unused && !begun)
        unlink(output->name);
    _exit(begun && restore(0, &state) != 0);
}

static int start_guard(struct jfr_file *file)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -errno;
    // A fork without an exit signal: whoever waits for a recorded command never sees this child.
    long pid = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (pid == 0)
        guard(&file->output, ends[1]);
    int err = pid < 0 ? -errno : 0;
    close(ends[1]);
    file->guard = (pid_t)pid;
    file->guard_fd = ends[0];
    return err;
}

static void tell_guard(const struct jfr_file *file)
{
    if (send(file->guard_fd, &file->valid, sizeof(file->valid), MSG_NOSIGNAL) < 0)
        log_debug("%s: its guard process is gone: %m", file->output.name);
}

static int write_to_file(struct chunk_sink *chunk_sink, const struct jfr_flush *flush, struct error *error)
{
    struct jfr_file *file = CONTAINER_OF(chunk_sink, struct jfr_file, chunk_sink);
    int fd = file->output.fd, status;
    struct valid_state next = {
        .size = file->valid.size + (off_t)flush->bytes.size,
        .chunk_offset = flush->starts_chunk ? file->valid.size : file->valid.chunk_offset,
    };
    memcpy(next.header, flush->header, JFR_HEADER_SIZE);
    status =
        lseek(fd, file->valid.size, SEEK_SET) < 0 ? -errno : file_write_all(fd, flush->bytes.bytes, flush->bytes.size);
    if (status == 0 && !flush->starts_chunk)
        status = put_header(fd, &next);
    if (status < 0) {
        restore(fd, &file->valid);
        return out_file__fail(&file->output, status, error);
    }
    file->valid = next;
    if (file->commit == JFR_COMMIT_AT_END && !flush->ends_recording)
        return 0;
    if ((status = out_file__commit(&file->output, error)) < 0)
        return status;
    tell_guard(file);
    return 0;
}

static int write_to_pipe(struct chunk_sink *chunk_sink, const struct jfr_flush *flush, struct error *error)
{
    struct jfr_file *file = CONTAINER_OF(chunk_sink, struct jfr_file, chunk_sink);
    buffer__append(&file->chunk, flush->bytes.bytes, flush->bytes.size);
    memcpy(file->chunk.bytes, flush->header, JFR_HEADER_SIZE);
    if (!flush->ends_chunk)
        return 0;
    int err = file_write_all(file->output.fd, file->chunk.bytes, file->chunk.size);
    buffer__free(&file->chunk);
    return err < 0 ? out_file__fail(&file->output, err, error) : 0;
}

static int close_file(struct chunk_sink *chunk_sink, struct error *error)
{
    struct jfr_file *file = CONTAINER_OF(chunk_sink, struct jfr_file, chunk_sink);
    if (file->guard > 0) {
        kill(file->guard, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(file->guard, NULL, __WCLONE));
    }
    file_close(&file->guard_fd);
    int status = out_file__close(&file->output, error);
    buffer__free(&file->chunk);
    free(file);
    return status;
}

int jfr_file__open(const char *path, enum jfr_commit commit, struct chunk_sink **chunk_sink, struct error *error)
{
    struct jfr_file *file = mem_new(struct jfr_file);
    file->guard_fd = -1;
    file->commit = commit;
    int err = out_file__open(&file->output, path, error);
    if (err == 0 && isatty(file->output.fd))
        err = error__set(error, EINVAL, "%s is a terminal, and a recording is binary; redirect it, or give -o a file",
                         file->output.name);
    if (err == 0 && file->output.is_file && (err = start_guard(file)) < 0)
        err =
            error__set(error, -err, "cannot start the process that guards %s: %m; raise the limit on processes", path);
    if (err < 0) {
        close_file(&file->chunk_sink, &(struct error){ 0 });
        return err;
    }
    file->chunk_sink = (struct chunk_sink){ file->output.is_file ? write_to_file : write_to_pipe, close_file };
    *chunk_sink = &file->chunk_sink;
    return 0;
}
