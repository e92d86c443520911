// A flush takes two writes, an append and the chunk's header, and between them the JDK refuses the file. No system
// call does both at once, so a failed or interrupted flush is undone: by weft if the disk is full, and by a small
// guard process if weft is killed.
#include "jfr/chunk_sink.h"

#include <string.h>
#include <unistd.h>

#include "base/cleanup_helper.h"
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
    struct cleanup_helper guard;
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

// Runs in the guard process, whose `valid` is empty until the first commit.
static void restore_after_kill(int fd, const void *valid)
{
    const struct jfr_file *file = CONTAINER_OF(valid, struct jfr_file, valid);
    if (file->valid.size)
        restore(fd, &file->valid);
    else if (file->output.is_unused)
        unlink(file->output.name);
}

static int start_guard(struct jfr_file *file)
{
    return cleanup_helper__start(&file->guard, "jfr-guard", restore_after_kill, out_file__final_fd(&file->output),
                                 &file->valid, sizeof(file->valid));
}

static void tell_guard(const struct jfr_file *file)
{
    if (!cleanup_helper__update(&file->guard, &file->valid, sizeof(file->valid)))
        log_debug("%s: its guard process is gone: %m", file->output.name);
}

static int write_to_file(struct chunk_sink *chunk_sink, const struct jfr_flush *flush, struct error *error)
{
    struct jfr_file *file = CONTAINER_OF(chunk_sink, struct jfr_file, chunk_sink);
    int fd = file->output.fd, err;
    struct valid_state next = {
        .size = file->valid.size + (off_t)flush->bytes.size,
        .chunk_offset = flush->starts_chunk ? file->valid.size : file->valid.chunk_offset,
    };
    memcpy(next.header, flush->header, JFR_HEADER_SIZE);
    err =
        lseek(fd, file->valid.size, SEEK_SET) < 0 ? -errno : file_write_all(fd, flush->bytes.bytes, flush->bytes.size);
    if (err == 0 && !flush->starts_chunk)
        err = put_header(fd, &next);
    if (err < 0) {
        restore(fd, &file->valid);
        return out_file__fail(&file->output, err, error);
    }
    file->valid = next;
    if (file->commit == JFR_COMMIT_AT_END && !flush->ends_recording)
        return 0;
    if ((err = out_file__commit(&file->output, error)) < 0)
        return err;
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
    cleanup_helper__stop(&file->guard);
    int err = out_file__close(&file->output, error);
    buffer__free(&file->chunk);
    free(file);
    return err;
}

int jfr_file__open(const char *path, enum jfr_commit commit, struct chunk_sink **chunk_sink, struct error *error)
{
    struct jfr_file *file = mem_new(struct jfr_file);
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
