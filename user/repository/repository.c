#include "repository/repository.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "repository/chunks.h"
#include "repository/cursor_file.h"
#include "repository/pins.h"

// Readers open only *.jfr, so a new chunk has this name until it is valid.
#define UNNAMED_CHUNK "next.part"
#define IDS_FILE "ids"
// Ids are reserved in blocks of this size. IDS_FILE holds the end of the current block, so it is written seldom enough
// to be synced each time.
#define ID_LEASE (1U << 18)
#define WARN_EVERY_NS (600 * SECOND)
#define READ_ONLY_REMEDY "choose another with --repository, or under systemd add it to the unit's ReadWritePaths"

struct repository {
    struct chunk_sink chunk_sink;
    char *path;
    int dir, ids;
    struct repository_limits limits;

    stored_chunk_array finished;
    uint64_t finished_bytes;
    int chunk_fd;             // the descriptor of the chunk being written; -1 between chunks
    struct jfr_header header; // the newest chunk's header as it is on disk; zeroed if there never was a chunk
    uint64_t leased_id;
    uint64_t quiet_until_ns;
    ARRAY(struct repository_reader *) readers;

    struct incident_list incidents;
    bool has_unsaved_incidents;
    int save_error; // of the last try to save them

    struct repository_state state;
    pthread_mutex_t lock; // guards the fields below
    struct repository_state published;
    ARRAY(struct death) deaths; // that are not incidents yet
};

static uint64_t open_chunk_bytes(const struct repository *repository)
{
    return repository->chunk_fd >= 0 ? be64toh(repository->header.size) : 0;
}

static uint64_t earlier_by(uint64_t time_ns, uint64_t ns)
{
    return time_ns - MIN(time_ns, ns);
}

static size_t first_unpinned(const struct repository *repository)
{
    size_t index = 0;
    while (index < repository->finished.count && repository->finished.items[index].is_pinned)
        index++;
    return index;
}

// Pinned chunks count only as long as nothing after them has been evicted.
static uint64_t oldest_unbroken_ns(const struct repository *repository)
{
    const stored_chunk_array *finished = &repository->finished;
    size_t index = first_unpinned(repository);
    uint64_t oldest_ns = index < finished->count     ? finished->items[index].start_ns
                         : repository->chunk_fd >= 0 ? be64toh(repository->header.start_ns)
                                                     : 0;
    for (; index > 0 && finished->items[index - 1].end_ns + MAX_SEAM_NS >= oldest_ns; index--)
        oldest_ns = finished->items[index - 1].start_ns;
    return oldest_ns;
}

static void publish(struct repository *repository)
{
    struct repository_state *state = &repository->state;
    bool is_open = repository->chunk_fd >= 0;
    state->bytes = repository->finished_bytes + open_chunk_bytes(repository);
    state->chunks = repository->finished.count + is_open;
    state->oldest_ns = oldest_unbroken_ns(repository);
    state->last_flush_ns = clock_now_ns();
    pthread_mutex_lock(&repository->lock);
    repository->published = *state;
    pthread_mutex_unlock(&repository->lock);
}

// Evicts the oldest chunk that is not pinned, if it ends before `before_ns`.
static bool evict_oldest(struct repository *repository, enum eviction reason, uint64_t before_ns)
{
    stored_chunk_array *finished = &repository->finished;
    size_t index = first_unpinned(repository);
    if (index == finished->count || finished->items[index].end_ns >= before_ns)
        return false;
    struct stored_chunk *oldest = &finished->items[index];
    unlinkat(repository->dir, chunk_name(oldest->start_ns).text, 0);
    repository->finished_bytes -= oldest->bytes;
    array__each (reader, &repository->readers)
        (*reader)->evicted_unread += oldest->start_ns > (*reader)->read_ns;
    memmove(oldest, oldest + 1, (--finished->count - index) * sizeof(*oldest));
    repository->state.evictions[reason]++;
    return true;
}

static bool is_disk_full(int err)
{
    return err == -ENOSPC || err == -EDQUOT;
}

static bool made_room_after(struct repository *repository, int err)
{
    return is_disk_full(err) && evict_oldest(repository, EVICTED_BY_FULL_DISK, UINT64_MAX);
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
    struct stored_chunk chunk = { be64toh(header->start_ns), chunk_end_ns(header), .bytes = be64toh(header->size) };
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

// A disk that is smaller than --max-size must not fill up with pinned chunks, so it gets the same share.
static struct pin_limits pin_limits_at(const struct repository *repository, uint64_t now_ns)
{
    const struct repository_limits *limits = &repository->limits;
    struct statvfs disk;
    double scale = 1;
    if (fstatvfs(repository->dir, &disk) == 0 && disk.f_blocks)
        scale = MIN(1, (double)disk.f_blocks * (double)disk.f_frsize / (double)limits->bytes);
    return (struct pin_limits){ (uint64_t)((double)limits->incident_bytes * scale),
                                earlier_by(now_ns, limits->incident_age_ns) };
}

static void add_incident(struct repository *repository, const struct death *death)
{
    struct incident incident = { ++repository->incidents.last_id, *death };
    array__push(&repository->incidents.all, incident);
    repository->state.deaths[death__cause(death)]++;
    repository->has_unsaved_incidents = true;

    struct buffer process = { 0 };
    incident__describe_process(&incident, &process);
    log_info("incident %" PRIu64 ": %s: %s", incident.id, buffer__text(&process), death__phrase(death).text);
    buffer__free(&process);
}

// Makes incidents of the deaths whose last events are before `until_ns`. Returns whether there were any.
static bool take_deaths(struct repository *repository, uint64_t until_ns)
{
    ARRAY(struct death) due = { 0 };
    size_t kept = 0;
    pthread_mutex_lock(&repository->lock);
    array__each (death, &repository->deaths) {
        if (death->last_event_ns < until_ns)
            array__push(&due, *death);
        else
            repository->deaths.items[kept++] = *death;
    }
    repository->deaths.count = kept;
    pthread_mutex_unlock(&repository->lock);

    bool any = due.count > 0;
    array__each (death, &due)
        add_incident(repository, death);
    array__free(&due);
    return any;
}

// `open_ns` is the start of the chunk that is being written, which is not yet subject to eviction.
static void review_incidents(struct repository *repository, uint64_t open_ns, uint64_t now_ns)
{
    struct pin_limits limits = pin_limits_at(repository, now_ns);
    repository->has_unsaved_incidents |= pins_prune(&repository->finished, &repository->incidents, limits, open_ns);
    repository->state.pinned_bytes = pins_choose(&repository->finished, &repository->incidents, limits);
}

// If this fails the chunks stay pinned, and the next flush tries again.
static void save_incidents(struct repository *repository)
{
    if (!repository->has_unsaved_incidents)
        return;
    int err;
    do
        err = incident_list__save(&repository->incidents, repository->dir);
    while (made_room_after(repository, err));
    if (err < 0 && err != repository->save_error)
        log_warning("cannot write %s/" INCIDENTS_FILE ": %s; until that works, a restart would lose the new incidents",
                    repository->path, strerror(-err));
    repository->save_error = err;
    repository->has_unsaved_incidents = err < 0;
}

static int store_within_limits(struct repository *repository, const struct jfr_flush *flush)
{
    while (evict_oldest(repository, EVICTED_BY_AGE, earlier_by(flush->chunk_end_ns, repository->limits.age_ns)))
        continue;

    uint64_t needed = open_chunk_bytes(repository) + flush->bytes.size;
    if (repository->state.pinned_bytes + needed > repository->limits.bytes)
        return -EFBIG;
    while (repository->finished_bytes + needed > repository->limits.bytes)
        evict_oldest(repository, EVICTED_BY_SIZE, UINT64_MAX);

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

    if (take_deaths(repository, flush->chunk_end_ns) || flush->starts_chunk)
        review_incidents(repository, flush->chunk_start_ns, flush->chunk_end_ns);
    int err = store_within_limits(repository, flush);
    // Before the seal, since on a full disk this evicts whatever is finished and not yet pinned.
    save_incidents(repository);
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
    take_deaths(repository, UINT64_MAX);
    review_incidents(repository, UINT64_MAX, chunk_end_ns(&repository->header));
    save_incidents(repository);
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

static int adopt_incidents(struct repository *repository)
{
    int err = incident_list__load(&repository->incidents, repository->dir);
    if (err == -EBADMSG) {
        log_warning("%s/" INCIDENTS_FILE " is damaged; starting a new list", repository->path);
        repository->has_unsaved_incidents = true;
        return 0;
    }
    review_incidents(repository, UINT64_MAX, chunk_end_ns(&repository->header));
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
    if (err == 0 && ((err = adopt_chunks(repository)) < 0 || (err = adopt_incidents(repository)) < 0 ||
                     (err = open_ids(repository)) < 0))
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
    array__free(&repository->deaths);
    incident_list__free(&repository->incidents);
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

void repository__add_death(struct repository *repository, const struct death *death)
{
    pthread_mutex_lock(&repository->lock);
    array__push(&repository->deaths, *death);
    pthread_mutex_unlock(&repository->lock);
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
