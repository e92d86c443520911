#include "jfr/input.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/units.h"

#define STEP (256 * KIB)
#define GZIP_MAGIC "\x1f\x8b"

struct input {
    int fd;
    char *name;
    bool is_file, is_gzip;

    // For an input that is read sequentially.
    struct buffer held;
    uint64_t held_offset, released;
    struct buffer raw; // the bytes of the last read, before decompression
    uint64_t raw_total;
    z_stream gzip;
    bool ended, in_member;
};

static int cannot_read(const struct input *input, int code, struct error *error)
{
    return error__set(error, code, "cannot read %s: %m", input->name);
}

static int read_raw(struct input *input, struct error *error)
{
    uint8_t *room = buffer__room(&input->raw, STEP);
    ssize_t count = TEMP_FAILURE_RETRY(input->is_file ? pread(input->fd, room, STEP, (off_t)input->raw_total)
                                                      : read(input->fd, room, STEP));
    if (count < 0)
        return cannot_read(input, errno, error);
    input->raw.size += count;
    input->raw_total += count;
    input->ended = count == 0;
    return 0;
}

static int inflate_raw(struct input *input, struct error *error)
{
    z_stream *gzip = &input->gzip;
    gzip->next_in = input->raw.bytes + input->raw.size - gzip->avail_in;
    gzip->next_out = buffer__room(&input->held, STEP);
    gzip->avail_out = STEP;
    int result = inflate(gzip, Z_NO_FLUSH);
    input->held.size += STEP - gzip->avail_out;
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return error__set(error, EINVAL, "%s: offset %llu: damaged gzip data (%s)", input->name,
                          (unsigned long long)(input->raw_total - gzip->avail_in), gzip->msg ? gzip->msg : "unknown");
    if (result == Z_STREAM_END)
        inflateReset(gzip); // another member may follow
    input->in_member = gzip->total_in > 0;
    return 0;
}

static int read_more(struct input *input, struct error *error)
{
    if (input->is_gzip && (input->gzip.avail_in || !input->gzip.avail_out))
        return inflate_raw(input, error);
    input->raw.size = 0;
    int err = read_raw(input, error);
    input->gzip.avail_in = input->raw.size;
    if (!input->is_gzip)
        buffer__append(&input->held, input->raw.bytes, input->raw.size);
    return err;
}

int input__open(int fd, const char *name, struct input **result, struct error *error)
{
    struct input *input = mem_new(struct input);
    struct stat file;
    *input = (struct input){ .fd = fd, .name = mem_string(name) };
    input->is_file = fstat(fd, &file) == 0 && S_ISREG(file.st_mode);

    int err = 0;
    while (err == 0 && input->raw.size < 2 && !input->ended)
        err = read_raw(input, error);
    input->is_gzip = input->raw.size >= 2 && memcmp(input->raw.bytes, GZIP_MAGIC, 2) == 0;
    input->gzip.avail_in = input->raw.size;
    if (input->is_gzip && inflateInit2(&input->gzip, 16 + MAX_WBITS) != Z_OK)
        err = cannot_read(input, ENOMEM, error);
    if (err < 0) {
        input__free(input);
        return err;
    }
    if (!input->is_gzip && !input->is_file)
        buffer__append(&input->held, input->raw.bytes, input->raw.size);
    *result = input;
    return 0;
}

void input__free(struct input *input)
{
    if (!input)
        return;
    if (input->is_gzip)
        inflateEnd(&input->gzip);
    buffer__free(&input->held);
    buffer__free(&input->raw);
    free(input->name);
    free(input);
}

const char *input__name(const struct input *input)
{
    return input->name;
}

static bool is_seekable(const struct input *input)
{
    return input->is_file && !input->is_gzip;
}

static void drop_released(struct input *input)
{
    size_t unwanted = MIN(input->released - input->held_offset, input->held.size);
    if (!unwanted)
        return;
    memmove(input->held.bytes, input->held.bytes + unwanted, input->held.size - unwanted);
    input->held.size -= unwanted;
    input->held_offset += unwanted;
}

ssize_t input__measure(struct input *input, uint64_t offset, size_t size, struct error *error)
{
    uint64_t end;
    if (is_seekable(input)) {
        struct stat file;
        if (fstat(input->fd, &file) != 0)
            return cannot_read(input, errno, error);
        end = file.st_size;
    } else {
        while ((end = input->held_offset + input->held.size) < offset + size && !input->ended) {
            drop_released(input);
            if (input->held.size > INPUT_MAX_HELD)
                return error__set(error, EFBIG,
                                  "%s: offset %llu: a chunk of more than %s cannot be read from a pipe or from gzip; "
                                  "save it as a plain file",
                                  input->name, (unsigned long long)offset, format_size(INPUT_MAX_HELD).text);
            int err = read_more(input, error);
            if (err < 0)
                return err;
        }
    }
    return end > offset ? (ssize_t)MIN(end - offset, size) : 0;
}

ssize_t input__copy(struct input *input, uint64_t offset, size_t size, void *into, struct error *error)
{
    ssize_t count = input__measure(input, offset, size, error);
    if (count <= 0)
        return count;
    if (!is_seekable(input)) {
        memcpy(into, input->held.bytes + (offset - input->held_offset), count);
        return count;
    }
    int err = file_read_exactly(input->fd, into, count, (off_t)offset);
    return err < 0 ? cannot_read(input, -err, error) : count;
}

void input__release(struct input *input, uint64_t offset)
{
    input->released = offset;
}

bool input__is_cut(const struct input *input)
{
    return input->ended && input->in_member;
}
