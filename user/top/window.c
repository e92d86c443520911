#include "top/window.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "jfr/reader.h"

// On a large and busy host, the window gets shorter rather than larger.
#define MAX_EVENTS 200000
// A report needs a dictionary that is never swept. So once that has doubled, and grown by this many objects, the
// window is decoded again into a new one.
#define MIN_GROWTH 20000

struct decoded_chunk {
    struct jfr_chunk chunk;
    ARRAY(struct event) events; // without the agent, none points to anything but the dictionary
};

struct window {
    struct history *history;
    uint64_t length_ns;
    int file; // in memory; the reader takes each chunk from it
    struct buffer bytes;

    struct dictionary *dict;
    size_t renewed_size;
    ARRAY(struct decoded_chunk) chunks;
    uint64_t last_number;
    size_t events;
    struct map memory; // pid -> struct memory_reading
};

int window__new(struct history *history, uint64_t length_ns, struct window **result, struct error *error)
{
    int file = memfd_create("weft-chunk", MFD_CLOEXEC);
    if (file < 0)
        return error__set(error, errno, "cannot create a file in memory: %m; raise the limit with ulimit -n");
    *result = mem_new(struct window);
    **result = (struct window){ history, length_ns, file, .dict = dictionary__new(1) };
    return 0;
}

static void drop_first(struct window *window)
{
    struct decoded_chunk *chunks = window->chunks.items;
    window->events -= chunks->events.count;
    array__free(&chunks->events);
    memmove(chunks, chunks + 1, --window->chunks.count * sizeof(*chunks));
}

static void forget_events(struct window *window)
{
    while (window->chunks.count)
        drop_first(window);
    dictionary__free(window->dict);
}

void window__free(struct window *window)
{
    if (!window)
        return;
    forget_events(window);
    array__free(&window->chunks);
    map__each (slot, &window->memory)
        free(slot->value);
    map__free(&window->memory);
    buffer__free(&window->bytes);
    file_close(&window->file);
    free(window);
}

static void note_memory(struct window *window, const struct event *event)
{
    uint32_t pid = event->process->info.pid;
    struct memory_reading *reading = map__get(&window->memory, pid);
    if (!reading)
        map__put(&window->memory, pid, reading = mem_new(struct memory_reading));
    reading->process = event->process;
    reading->time_ns = event->time_ns;
    reading->rss = event->memory.rss;
    reading->cgroup_used = event->memory.cgroup_used;
    reading->cgroup_limit = event->memory.cgroup_limit;
    for (enum memory_part part = 0; part < PART_COUNT; part++) {
        if (event->memory.parts[part])
            memcpy(reading->parts, event->memory.parts, sizeof(reading->parts));
    }
}

static void take_event(void *context, const struct event *event)
{
    struct window *window = context;
    array__push(&window->chunks.items[window->chunks.count - 1].events, *event);
    window->events++;
    if (event->kind == EVENT_MEMORY && event->process)
        note_memory(window, event);
}

static int decode(struct window *window, struct error *error)
{
    ssize_t size = (ssize_t)window->bytes.size;
    if (pwrite(window->file, window->bytes.bytes, size, 0) != size || ftruncate(window->file, size) != 0)
        return error__set(error, errno, "cannot keep a second of the recording in memory: %m");
    struct jfr_reader *reader;
    int err = jfr_reader__open(window->file, "the recording", window->dict, &reader, error);
    if (err < 0)
        return err;
    jfr_reader__drop_addresses(reader);
    struct jfr_chunk chunk;
    if ((err = jfr_reader__next(reader, &chunk, error)) > 0) {
        array__push(&window->chunks, (struct decoded_chunk){ .chunk = chunk });
        err = jfr_reader__events(reader, (struct event_sink){ take_event, window }, error);
    }
    jfr_reader__free(reader);
    return err;
}

static bool is_recent(const struct map_slot *slot, void *from_ns)
{
    const struct memory_reading *reading = slot->value;
    if (reading->process && reading->time_ns >= *(uint64_t *)from_ns)
        return true;
    free(slot->value);
    return false;
}

int window__advance(struct window *window, struct error *error)
{
    bool renews = dictionary__size(window->dict) > 2 * window->renewed_size + MIN_GROWTH;
    if (renews) {
        forget_events(window);
        window->dict = dictionary__new(1);
        window->last_number = 0;
        map__each (slot, &window->memory)
            ((struct memory_reading *)slot->value)->process = NULL;
    }
    // A chunk is about a second long, and counts if most of it is within the length.
    uint64_t end_ns = history__state(window->history).end_ns;
    uint64_t from_ns = end_ns - MIN(window->length_ns - SECOND / 2, end_ns);
    for (uint64_t number; (number = history__next(window->history, window->last_number, from_ns, &window->bytes));) {
        window->last_number = number;
        int err = decode(window, error);
        if (err < 0)
            return err;
        while (window->chunks.count > 1 &&
               (window->chunks.items->chunk.end_ns <= from_ns || window->events > MAX_EVENTS))
            drop_first(window);
    }
    if (renews)
        window->renewed_size = dictionary__size(window->dict);
    // Memory is read each second, but a division into parts can hold a reading up.
    map__filter(&window->memory, is_recent, &(uint64_t){ end_ns - MIN(5 * SECOND, end_ns) });
    return 0;
}

struct period window__period(const struct window *window)
{
    const struct decoded_chunk *chunks = window->chunks.items;
    size_t count = window->chunks.count;
    return count ? (struct period){ chunks[0].chunk.start_ns, chunks[count - 1].chunk.end_ns } : (struct period){ 0 };
}

struct report *window__report(struct window *window, struct report_options *options)
{
    struct report *report = report__new_in(options, window->dict);
    array__push(&report->sides[0].names, mem_string("the recording"));
    uint64_t from_ns = window__period(window).from_ns;
    array__each (decoded, &window->chunks) {
        report__begin_chunk(report, &decoded->chunk);
        array__each (event, &decoded->events) {
            struct event part = *event;
            if (event__clip(&part, from_ns, UINT64_MAX))
                report__take(report, &part);
        }
    }
    report__end_side(report);
    return report;
}

const struct memory_reading *window__memory(const struct window *window, uint32_t pid)
{
    return map__get(&window->memory, pid);
}

ranking window__measured_processes(const struct window *window)
{
    struct map sizes = { 0 };
    map__each (slot, &window->memory) {
        const struct memory_reading *reading = slot->value;
        totals_add(&sizes, reading->process, reading->rss);
    }
    ranking processes = rank(&sizes);
    map__free(&sizes);
    return processes;
}

size_t window__size(const struct window *window)
{
    return dictionary__size(window->dict);
}
