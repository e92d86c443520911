#include "elf/debug_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <lzma.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/file.h"
#include "base/text.h"

#define DEBUG_DIR "/usr/lib/debug"
#define MAX_CHECKSUM_BYTES GIB
#define MAX_EMBEDDED_BYTES (32 * MIB)
#define MAX_DECODER_BYTES (80 * MIB) // what xz -9 needs

struct search {
    const struct elf_file *program;
    struct build_id build_id;
    char link[NAME_MAX + 1];
    uint32_t checksum;
    int found;
    char mismatch[PATH_MAX];
};

static void read_link(struct search *search)
{
    const struct elf_file *program = search->program;
    struct file_range link = elf_file__range(program, elf_file__section_named(program, ".gnu_debuglink"));
    if (!file_range__string(&link, 0, search->link, sizeof(search->link)) || strchr(search->link, '/') ||
        !file_range__read(&link, roundup(strlen(search->link) + 1, 4), &search->checksum, sizeof(search->checksum)))
        search->link[0] = 0;
}

static bool has_checksum(const struct elf_file *file, uint32_t expected)
{
    if (file->size > MAX_CHECKSUM_BYTES)
        return false;
    struct file_range whole = { .fd = file->fd, .size = file->size };
    uint8_t block[32 * KIB];
    uLong checksum = 0;
    for (size_t position = 0, size; (size = file_range__read_some(&whole, position, block, sizeof(block)));
         position += size)
        checksum = crc32(checksum, block, size);
    return checksum == expected;
}

// Prefer the build id to the CRC: it needs no read of the whole file, and survives tools that compress or trim debug
// files.
static bool matches(const struct search *search, int fd)
{
    struct elf_file candidate;
    bool same = elf_file__open(&candidate, fd) == 0;
    if (same) {
        struct build_id id = elf_file__build_id(&candidate);
        same = id.hex[0] && search->build_id.hex[0] ? strcmp(id.hex, search->build_id.hex) == 0
                                                    : search->link[0] && has_checksum(&candidate, search->checksum);
    }
    elf_file__close(&candidate);
    return same;
}

static bool is_same_file(int one, int other)
{
    struct stat first, second;
    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

PRINTF_LIKE(3) static void try_path(struct search *search, int root, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    size_t length = vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    if (search->found >= 0 || root < 0 || length >= sizeof(path))
        return;

    int fd = file_reopen_regular(file_open_in_root(root, path, O_PATH, 0));
    if (fd >= 0 && !is_same_file(fd, search->program->fd)) {
        if (matches(search, fd)) {
            search->found = fd;
            return;
        }
        memcpy(search->mismatch, path, length + 1);
    }
    file_close(&fd);
}

int debug_file_open(const struct elf_file *program, const char *path, int root)
{
    struct search search = { .program = program, .build_id = elf_file__build_id(program), .found = -ENOENT };
    read_link(&search);

    const char *id = search.build_id.hex;
    if (id[0]) {
        SCOPED_FD host = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
        try_path(&search, host, DEBUG_DIR "/.build-id/%.2s/%s.debug", id, id + 2);
        try_path(&search, root, DEBUG_DIR "/.build-id/%.2s/%s.debug", id, id + 2);
    }
    if (search.link[0]) {
        int dir = (int)(text_base_name(path) - path);
        try_path(&search, root, "%.*s%s", dir, path, search.link);
        try_path(&search, root, "%.*s.debug/%s", dir, path, search.link);
        try_path(&search, root, DEBUG_DIR "%.*s%s", dir, path, search.link);
        // With a merged /usr, the kernel reports /usr/lib where an older debug package uses /lib.
        if (text_starts_with(path, "/usr/"))
            try_path(&search, root, DEBUG_DIR "%.*s%s", dir - 4, path + 4, search.link);
    }
    if (search.found < 0 && search.mismatch[0])
        log_warning("%s does not match %s and is ignored; install the debug file of the same build", search.mismatch,
                    path);
    return search.found;
}

int debug_file_unpack(const struct elf_file *program, size_t *size)
{
    struct file_range section = elf_file__range(program, elf_file__section_named(program, ".gnu_debugdata"));
    uint8_t *packed = file_range__load(&section, MAX_EMBEDDED_BYTES);
    if (!packed)
        return -ENOENT;
    uint8_t *bytes = mem_resize(NULL, MAX_EMBEDDED_BYTES, 1);
    uint64_t limit = MAX_DECODER_BYTES;
    size_t in_pos = 0, out_pos = 0;
    int fd = -ENOEXEC;
    if (lzma_stream_buffer_decode(&limit, 0, NULL, packed, &in_pos, section.size, bytes, &out_pos,
                                  MAX_EMBEDDED_BYTES) == LZMA_OK &&
        file_write_all(fd = memfd_create("symbols", MFD_CLOEXEC), bytes, out_pos) != 0)
        file_close(&fd);
    *size = out_pos;
    free(bytes);
    free(packed);
    return fd;
}
