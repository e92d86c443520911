#include "top/history.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "jfr/format.h"

struct kept_chunk {
    uint64_t number, start_ns, end_ns;
    uint8_t *bytes;
    size_t size;
};

struct history {
    struct chunk_sink sink;
    uint64_t max_ns;
    size_t max_bytes;
    int wake_fd;
    struct buffer open_chunk; // used only by the thread that writes

    pthread_mutex_t lock; // guards the rest
    ARRAY(struct kept_chunk) chunks;
    uint64_t last_number;
    size_t bytes;
    bool has_ended;
};

static void drop_oldest(struct history *history)
{
    struct kept_chunk *chunks = history->chunks.items, *first = chunks, *last = chunks + history->chunks.count - 1;
    for (; first < last && (history->bytes > history->max_bytes || last->end_ns - first->end_ns >= history->max_ns);
         first++) {
        history->bytes -= first->size;
        free(first->bytes);
    }
    history->chunks.count -= first - chunks;
    memmove(chunks, first, history->chunks.count * sizeof(*chunks));
}

static int write_flush(struct chunk_sink *sink, const struct jfr_flush *flush,
                       __attribute__((unused)) struct error *error)
{
    struct history *history = CONTAINER_OF(sink, struct history, sink);
    struct buffer *open = &history->open_chunk;
    buffer__append(open, flush->bytes.bytes, flush->bytes.size);
    if (!flush->ends_chunk)
        return 0;
    memcpy(open->bytes, flush->header, JFR_HEADER_SIZE);

    pthread_mutex_lock(&history->lock);
    array__push(&history->chunks,
                (struct kept_chunk){ ++history->last_number, flush->chunk_start_ns, flush->chunk_end_ns,
                                     mem_copy(open->bytes, open->size), open->size });
    history->bytes += open->size;
    drop_oldest(history);
    pthread_mutex_unlock(&history->lock);
    open->size = 0;
    if (!flush->ends_recording)
        eventfd_write(history->wake_fd, 1);
    return 0;
}

static int close_sink(struct chunk_sink *sink, __attribute__((unused)) struct error *error)
{
    struct history *history = CONTAINER_OF(sink, struct history, sink);
    pthread_mutex_lock(&history->lock);
    history->has_ended = true;
    pthread_mutex_unlock(&history->lock);
    eventfd_write(history->wake_fd, 1);
    return 0;
}

int history__new(uint64_t max_ns, size_t max_bytes, struct history **result, struct error *error)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return error__set(error, errno, "cannot set up polling: %m; raise the limit with ulimit -n");
    *result = mem_new(struct history);
    **result =
        (struct history){ { write_flush, close_sink }, max_ns, max_bytes, wake_fd, .lock = PTHREAD_MUTEX_INITIALIZER };
    return 0;
}

void history__free(struct history *history)
{
    if (!history)
        return;
    array__each (chunk, &history->chunks)
        free(chunk->bytes);
    array__free(&history->chunks);
    buffer__free(&history->open_chunk);
    file_close(&history->wake_fd);
    free(history);
}

struct chunk_sink *history__sink(struct history *history)
{
    return &history->sink;
}

int history__wake_fd(const struct history *history)
{
    return history->wake_fd;
}

struct history_state history__state(struct history *history)
{
    pthread_mutex_lock(&history->lock);
    struct history_state state = { .has_ended = history->has_ended };
    if (history->chunks.count) {
        state.start_ns = history->chunks.items[0].start_ns;
        state.end_ns = history->chunks.items[history->chunks.count - 1].end_ns;
    }
    pthread_mutex_unlock(&history->lock);
    return state;
}

uint64_t history__next(struct history *history, uint64_t after, uint64_t from_ns, struct buffer *bytes)
{
    uint64_t number = 0;
    bytes->size = 0;
    pthread_mutex_lock(&history->lock);
    array__each (chunk, &history->chunks) {
        if (chunk->number > after && chunk->end_ns > from_ns) {
            buffer__append(bytes, chunk->bytes, chunk->size);
            number = chunk->number;
            break;
        }
    }
    pthread_mutex_unlock(&history->lock);
    return number;
}

struct jfr_flush *history__recording(struct history *history)
{
    struct jfr_flush *flush = NULL;
    pthread_mutex_lock(&history->lock);
    if (history->chunks.count) {
        const struct kept_chunk *first = history->chunks.items, *last = first + history->chunks.count - 1;
        flush = mem_new(struct jfr_flush);
        *flush = (struct jfr_flush){ .starts_chunk = true,
                                     .ends_chunk = true,
                                     .ends_recording = true,
                                     .chunk_start_ns = first->start_ns,
                                     .chunk_end_ns = last->end_ns };
        buffer__room(&flush->bytes, history->bytes);
        array__each (chunk, &history->chunks)
            buffer__append(&flush->bytes, chunk->bytes, chunk->size);
        flush->bytes.bytes[flush->bytes.size - last->size + offsetof(struct jfr_header, flags)] |= JFR_FLAG_LAST_CHUNK;
        memcpy(flush->header, flush->bytes.bytes, JFR_HEADER_SIZE);
    }
    pthread_mutex_unlock(&history->lock);
    return flush;
}
