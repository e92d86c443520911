#include "repository/repository.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "repository/chunks.h"
#include "repository/cursor_file.h"

// Readers open only *.jfr, so a new chunk has this name until it is valid.
#define UNNAMED_CHUNK "next.part"
#define IDS_FILE "ids"
// Ids are reserved in blocks of this size. IDS_FILE holds the end of the current block, so it is written seldom enough
// to be synced each time.
#define ID_LEASE (1U << 18)
#define WARN_EVERY_NS (600 * SECOND)
#define READ_ONLY_REMEDY "choose another with --repository, or under systemd add it to the unit's ReadWritePaths"

struct stored_chunk {
    uint64_t start_ns, end_ns, bytes;
};

struct repository {
    struct chunk_sink chunk_sink;
    char *path;
    int dir, ids;
    struct repository_limits limits;

    ARRAY(struct stored_chunk) finished; // oldest first
    uint64_t finished_bytes;
    int chunk_fd;             // the descriptor of the chunk being written; -1 between chunks
    struct jfr_header header; // the newest chunk's header as it is on disk; zeroed if there never was a chunk
    uint64_t leased_id;
    uint64_t quiet_until_ns;
    ARRAY(struct repository_reader *) readers;

    struct repository_state state;
    pthread_mutex_t lock; // guards `published`
    struct repository_state published;
};

static uint64_t open_chunk_bytes(const struct repository *repository)
{
    return repository->chunk_fd >= 0 ? be64toh(repository->header.size) : 0;
}

static void publish(struct repository *repository)
{
    struct repository_state *state = &repository->state;
    bool is_open = repository->chunk_fd >= 0;
    state->bytes = repository->finished_bytes + open_chunk_bytes(repository);
    state->chunks = repository->finished.count + is_open;
    state->oldest_ns = is_open ? be64toh(repository->header.start_ns) : 0;
    if (repository->finished.count)
        state->oldest_ns = repository->finished.items[0].start_ns;
    state->last_flush_ns = clock_now_ns();
    pthread_mutex_lock(&repository->lock);
    repository->published = *state;
    pthread_mutex_unlock(&repository->lock);
}

static bool evict_oldest(struct repository *repository, enum eviction reason)
{
    if (repository->finished.count == 0)
        return false;
    struct stored_chunk *oldest = repository->finished.items;
    unlinkat(repository->dir, chunk_name(oldest->start_ns).text, 0);
    repository->finished_bytes -= oldest->bytes;
    array__each (reader, &repository->readers)
        (*reader)->evicted_unread += oldest->start_ns > (*reader)->read_ns;
    memmove(oldest, oldest + 1, --repository->finished.count * sizeof(*oldest));
    repository->state.evictions[reason]++;
    return true;
}

static bool is_disk_full(int err)
{
    return err == -ENOSPC || err == -EDQUOT;
}

static bool made_room_after(struct repository *repository, int err)
{
    return is_disk_full(err) && evict_oldest(repository, EVICTED_BY_FULL_DISK);
}

static int write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    ssize_t written = pwrite(fd, bytes, size, (off_t)offset);
    // A short write to a regular file means that the disk is full.
    return written < 0 ? -errno : (size_t)written < size ? -ENOSPC : 0;
}

static int write_state(int fd, uint8_t state)
{
    return write_at(fd, &state, 1, offsetof(struct jfr_header, state));
}

// Marks the open chunk as finished, and drops any bytes beyond its header's size. A flush appends before it updates the
// header, so the header on disk always describes a valid chunk.
static void seal(struct repository *repository)
{
    const struct jfr_header *header = &repository->header;
    struct stored_chunk chunk = { be64toh(header->start_ns), chunk_end_ns(header), be64toh(header->size) };
    if (header->state != JFR_STATE_FINISHED && (ftruncate(repository->chunk_fd, (off_t)chunk.bytes) != 0 ||
                                                write_state(repository->chunk_fd, JFR_STATE_FINISHED) != 0))
        log_warning("%s/%s stays unfinished: %m", repository->path, chunk_name(chunk.start_ns).text);
    file_close(&repository->chunk_fd);
    array__push(&repository->finished, chunk);
    repository->finished_bytes += chunk.bytes;
    repository->state.finished_ns = chunk.start_ns;
}

static int lease_ids(struct repository *repository, uint32_t next_id)
{
    // The second test notices that the ids have wrapped around.
    if (next_id < repository->leased_id && repository->leased_id - next_id <= ID_LEASE)
        return 0;
    uint64_t leased_id = (uint64_t)next_id + ID_LEASE;
    int err = cursor_file_write(repository->ids, (struct file_cursor){ .position = leased_id });
    if (err == 0 && fdatasync(repository->ids) != 0)
        err = -errno;
    if (err == 0)
        repository->leased_id = leased_id;
    return err;
}

static int begin_chunk(struct repository *repository, const struct jfr_flush *flush, const struct jfr_header *header)
{
    int dir = repository->dir;
    int fd = openat(dir, UNNAMED_CHUNK, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int err = file_write_all(fd, flush->bytes.bytes, flush->bytes.size);
    if (err == 0)
        err = write_at(fd, header, sizeof(*header), 0);
    if (err == 0 && renameat(dir, UNNAMED_CHUNK, dir, chunk_name(flush->chunk_start_ns).text) != 0)
        err = -errno;
    if (err < 0) {
        unlinkat(dir, UNNAMED_CHUNK, 0);
        file_close(&fd);
    }
    repository->chunk_fd = fd;
    return err;
}

// The state byte works like a seqlock: a reader trusts the header if the state is the same before and after it has read
// the other fields.
static int extend_chunk(struct repository *repository, const struct jfr_flush *flush, const struct jfr_header *header)
{
    int fd = repository->chunk_fd;
    int err = write_at(fd, flush->bytes.bytes, flush->bytes.size, open_chunk_bytes(repository));
    if (err == 0)
        err = write_state(fd, JFR_STATE_UPDATING);
    if (err == 0)
        err = write_at(fd, header, offsetof(struct jfr_header, state), 0);
    return err == 0 ? write_state(fd, header->state) : err;
}

static int store(struct repository *repository, const struct jfr_flush *flush)
{
    struct jfr_header header;
    memcpy(&header, flush->header, sizeof(header));
    // A reader would stop at a chunk with this flag, although the next daemon will continue the repository.
    header.flags &= ~JFR_FLAG_LAST_CHUNK;
    header.state = flush->ends_chunk ? JFR_STATE_FINISHED : repository->header.state % (JFR_STATE_UPDATING - 1) + 1;

    int err = lease_ids(repository, flush->next_id);
    if (err == 0)
        err = (repository->chunk_fd < 0 ? begin_chunk : extend_chunk)(repository, flush, &header);
    if (err == 0)
        repository->header = header;
    return err;
}

static int store_within_limits(struct repository *repository, const struct jfr_flush *flush)
{
    while (repository->finished.count &&
           repository->finished.items[0].end_ns + repository->limits.age_ns < flush->chunk_end_ns)
        evict_oldest(repository, EVICTED_BY_AGE);

    uint64_t needed = open_chunk_bytes(repository) + flush->bytes.size;
    if (needed > repository->limits.bytes)
        return -EFBIG;
    while (repository->finished_bytes + needed > repository->limits.bytes)
        evict_oldest(repository, EVICTED_BY_SIZE);

    int err;
    do
        err = store(repository, flush);
    while (made_room_after(repository, err));
    return err;
}

static int write_flush(struct chunk_sink *chunk_sink, const struct jfr_flush *flush, struct error *error)
{
    struct repository *repository = CONTAINER_OF(chunk_sink, struct repository, chunk_sink);
    if (!flush->starts_chunk && repository->chunk_fd < 0)
        return 0;
    if (flush->starts_chunk && repository->chunk_fd >= 0)
        seal(repository);

    int err = store_within_limits(repository, flush);
    if (repository->chunk_fd >= 0 && (err < 0 || flush->ends_chunk))
        seal(repository);
    publish(repository);

    bool no_room = is_disk_full(err) || err == -EFBIG;
    if (no_room && clock_now_ns() >= repository->quiet_until_ns) {
        repository->quiet_until_ns = clock_now_ns() + WARN_EVERY_NS;
        log_warning("%s has no room for the newest samples, which are dropped; %s", repository->path,
                    err == -EFBIG ? "raise --max-size" : "free some space on its disk");
    }
    if (no_room)
        return JFR_CHUNK_LOST;
    return err < 0 ? error__set(error, -err, "cannot write to the repository %s: %m", repository->path) : 0;
}

static int end_recording(struct chunk_sink *chunk_sink, struct error *error)
{
    (void)error;
    struct repository *repository = CONTAINER_OF(chunk_sink, struct repository, chunk_sink);
    if (repository->chunk_fd >= 0)
        seal(repository);
    publish(repository);
    return 0;
}

static int take_dir(struct repository *repository, struct error *error)
{
    const char *path = repository->path;
    struct stat status;
    if ((mkdir(path, 0700) != 0 && errno != EEXIST) ||
        (repository->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 || fstat(repository->dir, &status) != 0)
        return error__set(error, errno, "cannot use %s as the repository: %m; %s", path,
                          errno == EACCES  ? "run as root"
                          : errno == EROFS ? READ_ONLY_REMEDY
                                           : "choose another directory with --repository");
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return error__set(error, EPERM,
                          "other users can write to %s; give --repository a new directory, which weft will create",
                          path);
    if (flock(repository->dir, LOCK_EX | LOCK_NB) != 0)
        return error__set(error, errno, "%s is in use by another weft daemon; stop it, or choose another --repository",
                          path);
    return 0;
}

static int adopt_chunks(struct repository *repository)
{
    unlinkat(repository->dir, UNNAMED_CHUNK, 0);
    chunk_starts starts = { 0 };
    int err = chunks_list(repository->dir, &starts);
    for (size_t i = 0; i < starts.count && err == 0; i++) {
        struct jfr_header header;
        int fd = chunk_open(repository->dir, starts.items[i], O_RDWR, &header);
        if (fd >= 0) {
            repository->chunk_fd = fd;
            repository->header = header;
            seal(repository);
        } else if (fd == -EBADMSG) {
            // A damaged chunk would stop every reader of the directory.
            struct chunk_name name = chunk_name(starts.items[i]);
            log_warning("%s/%s is cut short or damaged, as after a power cut; removing it", repository->path,
                        name.text);
            unlinkat(repository->dir, name.text, 0);
        } else {
            err = fd;
        }
    }
    array__free(&starts);
    return err;
}

static int open_ids(struct repository *repository)
{
    do
        repository->ids = cursor_file_open(repository->dir, IDS_FILE);
    while (made_room_after(repository, repository->ids));
    if (repository->ids < 0)
        return repository->ids;
    repository->leased_id = cursor_file_read(repository->ids).position;
    // The file was removed. The middle of the range is the best guess at ids that no chunk uses.
    if (!repository->leased_id && repository->finished.count)
        repository->leased_id = INT32_MAX / 2;
    return 0;
}

int repository__open(const char *path, struct repository_limits limits, struct repository **result, struct error *error)
{
    struct repository *repository = mem_new(struct repository);
    *repository = (struct repository){
        .chunk_sink = { .write = write_flush, .close = end_recording },
        .path = mem_string(path),
        .dir = -1,
        .ids = -1,
        .chunk_fd = -1,
        .limits = limits,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    int err = take_dir(repository, error);
    if (err == 0 && ((err = adopt_chunks(repository)) < 0 || (err = open_ids(repository)) < 0))
        err = error__set(error, -err, "cannot open the repository %s: %m%s", path,
                         err == -EROFS ? "; " READ_ONLY_REMEDY : "");
    if (err < 0) {
        repository__free(repository);
        return err;
    }
    publish(repository);
    *result = repository;
    return 0;
}

void repository__free(struct repository *repository)
{
    if (!repository)
        return;
    file_close(&repository->chunk_fd);
    file_close(&repository->ids);
    file_close(&repository->dir);
    array__free(&repository->finished);
    array__free(&repository->readers);
    free(repository->path);
    free(repository);
}

struct chunk_sink *repository__chunk_sink(struct repository *repository)
{
    return &repository->chunk_sink;
}

struct continuation repository__continuation(const struct repository *repository, uint64_t now_ns,
                                             int64_t epoch_offset_ns)
{
    const struct jfr_header *newest = &repository->header;
    struct continuation next = {
        .first_id = repository->leased_id < INT32_MAX ? (uint32_t)repository->leased_id : 1,
        .epoch_offset_ns = epoch_offset_ns,
        // Ticks count from 1970, as in any recording that these chunks may be joined with.
        .tick_shift_ns = epoch_offset_ns,
    };
    if (!newest->size)
        return next;

    // EventStream skips a chunk that starts before the last one ended.
    int64_t ahead_ns = (int64_t)(chunk_end_ns(newest) - (now_ns + epoch_offset_ns));
    if (ahead_ns > 0)
        next.epoch_offset_ns += ahead_ns;
    if (ahead_ns > (int64_t)SECOND)
        log_warning("%s is %s ahead of this host's clock, and stays so; empty it to follow the clock again",
                    repository->path, format_time(ahead_ns).text);
    // The JDK converts every chunk's ticks to dates by the first chunk's header, and a reboot resets the host's
    // monotonic clock. So the ticks keep the origin that they have in the existing chunks.
    next.tick_shift_ns = next.epoch_offset_ns - (int64_t)(be64toh(newest->start_ns) - be64toh(newest->start_ticks));
    return next;
}

struct repository_state repository__state(struct repository *repository)
{
    pthread_mutex_lock(&repository->lock);
    struct repository_state state = repository->published;
    pthread_mutex_unlock(&repository->lock);
    return state;
}

void repository__add_reader(struct repository *repository, struct repository_reader *reader)
{
    array__push(&repository->readers, reader);
}

int repository__dir(const struct repository *repository)
{
    return repository->dir;
}
