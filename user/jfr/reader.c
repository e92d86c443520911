// A chunk is read in two passes through a small buffer. The first pass gathers its constants and settings, which may
// come anywhere in it. The second emits its events.
#include "jfr/reader.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/units.h"
#include "jfr/event_decoder.h"
#include "jfr/input.h"

#define WINDOW (256 * KIB)
#define MAX_RECORD (64 * MIB) // checkpoints may be larger
#define RECORD_HEAD 18        // two varints
#define MAX_SETTINGS 100000
#define SMALL_IDS 1024

struct record {
    uint64_t offset, size, type;
    size_t head_size;
};

struct jfr_reader {
    struct input *input;
    bool owns_input;
    struct cpool_reader cpool;
    struct event_decoder decoder;
    struct unread_sink unread;
    char *warning;

    struct jfr_chunk chunk;
    uint64_t metadata_offset, data_end;
    bool is_cut, is_foreign;
    ARRAY(struct record) checkpoints, settings;
    const struct layout *events[SMALL_IDS]; // by id: the types that become events

    struct buffer window;
    uint64_t window_offset;
};

struct jfr_reader *jfr_reader__new(struct input *input, struct dictionary *dict)
{
    struct jfr_reader *reader = mem_new(struct jfr_reader);
    reader->input = input;
    reader->cpool.dict = dict;
    reader->decoder.cpool = &reader->cpool;
    return reader;
}

int jfr_reader__open(int fd, const char *name, struct dictionary *dict, struct jfr_reader **reader, struct error *error)
{
    struct input *input;
    int err = input__open(fd, name, &input, error);
    if (err < 0)
        return err;
    *reader = jfr_reader__new(input, dict);
    (*reader)->owns_input = true;
    return 0;
}

void jfr_reader__free(struct jfr_reader *reader)
{
    if (!reader)
        return;
    if (reader->owns_input)
        input__free(reader->input);
    cpool_reader__free(&reader->cpool);
    array__free(&reader->checkpoints);
    array__free(&reader->settings);
    buffer__free(&reader->window);
    free(reader->warning);
    free(reader);
}

void jfr_reader__skim(struct jfr_reader *reader, kind_set kinds)
{
    reader->cpool.skimmed_kinds = kinds;
}

void jfr_reader__drop_addresses(struct jfr_reader *reader)
{
    reader->cpool.drops_addresses = true;
}

void jfr_reader__watch_unread(struct jfr_reader *reader, struct unread_sink sink)
{
    reader->unread = sink;
}

bool jfr_reader__is_foreign(const struct jfr_reader *reader)
{
    return reader->is_foreign;
}

const char *jfr_reader__warning(const struct jfr_reader *reader)
{
    return reader->warning;
}

static int refuse(const struct jfr_reader *reader, uint64_t offset, const char *cause, struct error *error)
{
    return error__set(error, EINVAL, "%s: offset %llu: %s", input__name(reader->input), (unsigned long long)offset,
                      cause);
}

static int damaged(const struct jfr_reader *reader, uint64_t offset, const char *cause, struct error *error)
{
    return error__set(error, EINVAL, "%s: offset %llu: the recording is damaged: %s", input__name(reader->input),
                      (unsigned long long)offset, cause);
}

static void warn(struct jfr_reader *reader, uint64_t offset, const char *what)
{
    free(reader->warning);
    reader->warning = mem_format("%s: offset %llu: %s", input__name(reader->input), (unsigned long long)offset, what);
}

// A writer may be updating the header, so it is read until two reads agree. Returns how many of its bytes exist.
static ssize_t read_header(struct jfr_reader *reader, uint64_t offset, struct jfr_header *header, struct error *error)
{
    struct jfr_header before = { 0 };
    *header = before;
    for (int tries = 0;; tries++, before = *header) {
        ssize_t size = input__copy(reader->input, offset, sizeof(*header), header, error);
        if (size < (ssize_t)sizeof(*header) || memcmp(header->magic, JFR_MAGIC, sizeof(header->magic)) != 0 ||
            (header->state != JFR_STATE_UPDATING && memcmp(header, &before, sizeof(before)) == 0) || tries == 100)
            return size;
        if (tries)
            usleep(1000);
    }
}

static int take_header(struct jfr_reader *reader, uint64_t offset, const struct jfr_header *header, struct error *error)
{
    uint64_t size = be64toh(header->size), start_ns = be64toh(header->start_ns);
    if (be16toh(header->major) != 1 && be16toh(header->major) != 2)
        return refuse(reader, offset + 4, "this is not version 1 or 2 of JFR, which JDK 9 and later write", error);
    if (size < sizeof(*header) || size > 1024 * GIB)
        return damaged(reader, offset + 8, "a chunk's size is impossible; was its writer killed?", error);
    if (!header->ticks_per_second)
        return damaged(reader, offset + 56, "a chunk's clock has no rate", error);
    if (!(header->flags & JFR_FLAG_VARINTS))
        return refuse(reader, offset + 67, "integers are not compressed, which weft cannot read", error);

    ssize_t present = input__measure(reader->input, offset, size, error);
    if (present < 0)
        return (int)present;
    reader->chunk = (struct jfr_chunk){ .start_ns = start_ns,
                                        .end_ns = start_ns + be64toh(header->duration_ns),
                                        .offset = offset,
                                        .size = size,
                                        .is_last = header->flags & JFR_FLAG_LAST_CHUNK,
                                        .growing = header->state != JFR_STATE_FINISHED };
    reader->metadata_offset = offset + MIN(be64toh(header->metadata), size);
    reader->data_end = offset + present;
    reader->is_cut = (uint64_t)present < size;
    reader->cpool.start_ns = start_ns;
    reader->cpool.start_ticks = be64toh(header->start_ticks);
    reader->cpool.ticks_per_second = be64toh(header->ticks_per_second);
    if (reader->is_cut)
        warn(reader, reader->data_end, "the recording is cut short; what follows its last whole flush is left out");
    return 1;
}

static int fill_window(struct jfr_reader *reader, uint64_t offset, size_t min, struct error *error)
{
    size_t size = MIN(MAX(min, WINDOW), reader->data_end - offset);
    reader->window.size = 0;
    ssize_t count = input__copy(reader->input, offset, size, buffer__room(&reader->window, size), error);
    if (count >= 0 && (size_t)count < size)
        return refuse(reader, offset + count, "the file shrank while it was being read", error);
    reader->window.size = size;
    reader->window_offset = offset;
    return count < 0 ? (int)count : 0;
}

// Sets `cursor` to `size` bytes that lie within the chunk's data.
static inline int view(struct jfr_reader *reader, uint64_t offset, size_t size, struct jfr_cursor *cursor,
                       struct error *error)
{
    if (offset < reader->window_offset || offset + size > reader->window_offset + reader->window.size) {
        int err = fill_window(reader, offset, size, error);
        if (err < 0)
            return err;
    }
    const uint8_t *start = reader->window.bytes + (offset - reader->window_offset);
    *cursor = (struct jfr_cursor){ .at = start, .end = start + size };
    return 0;
}

// 1 if there is a whole record at `offset`, 0 at the end of the data.
static inline int read_head(struct jfr_reader *reader, uint64_t offset, struct record *record, struct error *error)
{
    if (offset >= reader->data_end)
        return 0;
    struct jfr_cursor cursor;
    int err = view(reader, offset, MIN(RECORD_HEAD, reader->data_end - offset), &cursor, error);
    if (err < 0)
        return err;
    const uint8_t *start = cursor.at;
    record->offset = offset;
    record->size = take_varint(&cursor);
    record->type = take_varint(&cursor);
    record->head_size = cursor.at - start;
    if (cursor.failed || record->size > reader->data_end - offset)
        return reader->is_cut ? 0 : damaged(reader, offset, "a record reaches past the end of its chunk", error);
    return record->size >= record->head_size ? 1 : damaged(reader, offset, "a record has an impossible size", error);
}

static inline int read_body(struct jfr_reader *reader, const struct record *record, struct jfr_cursor *cursor,
                            struct error *error)
{
    if (record->size > MAX_RECORD)
        return damaged(reader, record->offset, "a record is larger than 64 MiB", error);
    return view(reader, record->offset + record->head_size, record->size - record->head_size, cursor, error);
}

// Limits a truncated chunk to the end of its last whole flush, where every id that its events use has been defined. The
// chunk's metadata is then the last metadata record in that part, and the chunk ends at the time of that flush.
static int keep_whole_flushes(struct jfr_reader *reader, struct error *error)
{
    uint64_t offset = reader->chunk.offset + sizeof(struct jfr_header), metadata = 0, end = 0, end_ns = 0;
    reader->window.size = 0;
    struct record record;
    int err;
    for (; (err = read_head(reader, offset, &record, error)) > 0; offset += record.size) {
        if (record.type == JFR_RECORD_METADATA)
            metadata = offset;
        if (record.type != JFR_RECORD_CHECKPOINT || !metadata)
            continue;
        struct jfr_cursor cursor;
        if ((err = view(reader, offset + record.head_size, MIN(record.size - record.head_size, 32), &cursor, error)) <
            0)
            break;
        uint64_t ticks = take_varint(&cursor);
        take_varint(&cursor); // the duration
        take_varint(&cursor); // the distance to the checkpoint before
        if (take_byte(&cursor) & JFR_CHECKPOINT_FLUSH) {
            end = offset + record.size;
            end_ns = cpool_reader__time(&reader->cpool, &(struct layout_field){ 0 }, ticks);
            reader->metadata_offset = metadata;
        }
    }
    reader->data_end = end;
    reader->chunk.end_ns = MAX(reader->chunk.start_ns, MIN(reader->chunk.end_ns, end_ns));
    return err;
}

int jfr_reader__next(struct jfr_reader *reader, struct jfr_chunk *chunk, struct error *error)
{
    if (reader->is_cut)
        return 0;
    uint64_t offset = reader->chunk.offset + reader->chunk.size;
    input__release(reader->input, offset);
    struct jfr_header header;
    ssize_t size = read_header(reader, offset, &header, error);
    if (size < 0)
        return (int)size;

    bool is_chunk = size && memcmp(header.magic, JFR_MAGIC, MIN(size, 4)) == 0;
    if (is_chunk && size == sizeof(header)) {
        int err = take_header(reader, offset, &header, error);
        if (err > 0 && reader->is_cut && (err = keep_whole_flushes(reader, error)) == 0)
            err = 1;
        *chunk = reader->chunk;
        return err;
    }
    if (offset == 0)
        return refuse(reader, 0,
                      !size      ? "it is empty"
                      : is_chunk ? "it ends within its first header"
                                 : "this is not a JFR recording",
                      error);
    if (is_chunk || input__is_cut(reader->input))
        warn(reader, offset, "the recording is cut short after this chunk");
    else if (size && !reader->chunk.growing)
        warn(reader, offset,
             "what follows is no chunk, and is left out; the file was still being written, or is damaged");
    return 0;
}

static const struct layout *event_layout(const struct jfr_reader *reader, uint64_t type)
{
    const struct layout *layout = map__get(&reader->cpool.metadata.layouts, type);
    return layout && type > JFR_RECORD_CHECKPOINT && jfr_types[layout->known].sort == JFR_EVENT ? layout : NULL;
}

static inline const struct layout *layout_of(const struct jfr_reader *reader, const struct record *record)
{
    return record->type < SMALL_IDS ? reader->events[record->type] : event_layout(reader, record->type);
}

static int read_metadata(struct jfr_reader *reader, struct error *error)
{
    struct record record;
    struct jfr_cursor cursor;
    int err = read_head(reader, reader->metadata_offset, &record, error);
    if (err == 0 || (err > 0 && record.type != JFR_RECORD_METADATA))
        return damaged(reader, reader->metadata_offset, "there is no metadata where the chunk's header says", error);
    if (err < 0 || (err = read_body(reader, &record, &cursor, error)) < 0)
        return err;
    const char *fault = metadata__parse(&reader->cpool.metadata, &cursor);
    if (fault)
        return damaged(reader, record.offset, fault, error);

    reader->cpool.is_weft = reader->cpool.metadata.by_known[JFR_SETTING];
    reader->is_foreign = !reader->cpool.is_weft;
    reader->cpool.is_async_profiler = !reader->cpool.is_weft && reader->cpool.metadata.has_profiler_types;
    for (size_t type = 0; type < SMALL_IDS; type++)
        reader->events[type] = event_layout(reader, type);
    return 0;
}

static int scan_records(struct jfr_reader *reader, struct error *error)
{
    reader->checkpoints.count = reader->settings.count = 0;
    uint64_t offset = reader->chunk.offset + sizeof(struct jfr_header), constants_size = 0;
    struct record record;
    int err;
    for (; (err = read_head(reader, offset, &record, error)) > 0; offset += record.size) {
        const struct layout *layout = layout_of(reader, &record);
        if (record.type == JFR_RECORD_CHECKPOINT) {
            array__push(&reader->checkpoints, record);
            if ((constants_size += record.size + sizeof(record)) > INPUT_MAX_HELD)
                return refuse(reader, offset, "a chunk has more than 1 GiB of constants; record with shorter chunks",
                              error);
        } else if (!layout) {
            struct layout *unknown = map__get(&reader->cpool.metadata.layouts, record.type);
            if (unknown && record.type != JFR_RECORD_METADATA)
                unknown->unread_events++;
        } else if (layout->known == JFR_ALLOCATION_SAMPLE) {
            reader->decoder.has_allocation_samples |= !reader->cpool.is_weft;
        } else if (jfr_types[layout->known].kind == EVENT_SETTING && reader->settings.count < MAX_SETTINGS) {
            array__push(&reader->settings, record);
        }
    }
    buffer__room(&reader->cpool.checkpoints, constants_size);
    return err;
}

static int read_constants(struct jfr_reader *reader, struct error *error)
{
    struct buffer *checkpoints = &reader->cpool.checkpoints;
    array__each (record, &reader->checkpoints) {
        uint8_t *start = buffer__room(checkpoints, record->size);
        ssize_t size = input__copy(reader->input, record->offset + record->head_size, record->size - record->head_size,
                                   start, error);
        if (size < 0)
            return (int)size;
        checkpoints->size += size;
        const char *fault =
            cpool_reader__index(&reader->cpool, &(struct jfr_cursor){ .at = start, .end = start + size });
        if (fault)
            return damaged(reader, record->offset, fault, error);
    }
    return 0;
}

#define TOO_SHORT "an event is shorter than its fields"

static int read_settings(struct jfr_reader *reader, struct error *error)
{
    array__each (record, &reader->settings) {
        struct jfr_cursor cursor;
        int err = read_body(reader, record, &cursor, error);
        if (err < 0)
            return err;
        if (!event_decoder__learn(&reader->decoder, layout_of(reader, record), &cursor))
            return damaged(reader, record->offset, TOO_SHORT, error);
    }
    return 0;
}

// Whether the rest of a skimmed type's records can be skipped after the first. That needs the type alone to give the
// series; an execution sample may turn out to be a wall-clock sample, and a VM operation to need no safepoint.
static bool one_is_enough(const struct jfr_reader *reader, const struct layout *layout)
{
    enum event_kind kind = jfr_types[layout->known].kind;
    return reader->cpool.skimmed_kinds & kind_bit(kind) && event_kind_is_additive(kind) &&
           !event_kind_has(kind, KIND_NAMED_BY_EVENT) && layout->known != JFR_EXECUTION_SAMPLE &&
           layout->known != JFR_VM_OPERATION;
}

static int emit_events(struct jfr_reader *reader, struct event_sink sink, struct error *error)
{
    uint64_t offset = reader->chunk.offset + sizeof(struct jfr_header);
    struct event_context context;
    uint64_t context_owner = 0; // the offset of the record that `context` belongs to
    struct record record;
    int err;
    for (; (err = read_head(reader, offset, &record, error)) > 0; offset += record.size) {
        const struct layout *layout = layout_of(reader, &record);
        struct jfr_cursor cursor;
        if (!layout)
            continue;
        if ((err = read_body(reader, &record, &cursor, error)) < 0)
            break;
        if (layout->known == JFR_CONTEXT) {
            if (!event_decoder__context(&reader->decoder, layout, &cursor, &context))
                return damaged(reader, offset, TOO_SHORT, error);
            context_owner = offset + record.size;
            continue;
        }
        if (!event_decoder__emit(&reader->decoder, layout, &cursor, offset == context_owner ? &context : NULL, sink))
            return damaged(reader, offset, TOO_SHORT, error);
        if (record.type < SMALL_IDS && one_is_enough(reader, layout))
            reader->events[record.type] = NULL;
    }
    return err;
}

static void report_unread(const struct jfr_reader *reader)
{
    map__each (slot, &reader->cpool.metadata.layouts) {
        const struct layout *layout = slot->value;
        if (layout->unread_events && reader->unread.take)
            reader->unread.take(reader->unread.context, layout->name, layout->has_stack, layout->unread_events);
    }
}

// Without a sink, this reads only async-profiler's settings, which its later chunks do not repeat.
static int read_chunk(struct jfr_reader *reader, const struct event_sink *sink, struct error *error)
{
    reader->window.size = 0;
    // A chunk that was never flushed has nothing but its header.
    if (reader->data_end <= reader->chunk.offset + sizeof(struct jfr_header))
        return 0;

    int err = read_metadata(reader, error);
    if (err == 0 && (sink || reader->cpool.is_async_profiler)) {
        err = scan_records(reader, error);
        if (err == 0)
            err = read_constants(reader, error);
        if (err == 0)
            err = read_settings(reader, error);
    }
    if (err == 0 && sink && (err = emit_events(reader, *sink, error)) == 0)
        report_unread(reader);
    cpool_reader__reset(&reader->cpool);
    return err;
}

int jfr_reader__events(struct jfr_reader *reader, struct event_sink sink, struct error *error)
{
    return read_chunk(reader, &sink, error);
}

int jfr_reader__pass_over(struct jfr_reader *reader, struct error *error)
{
    return read_chunk(reader, NULL, error);
}
