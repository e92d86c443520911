// Writes the recording that standard input describes, through weft's writer, so that tests know what is in it.
//
//     write_recording OUTPUT [--context-in-events] < SCRIPT
//
// Each line is a word and then NAME=VALUE pairs, all separated by tabs. The word is a kind of event, or `flush`, or
// `chunk`, which also ends the chunk. Times are nanoseconds from the start. harness/scripted.py writes such lines.
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "jfr/chunk_sink.h"
#include "model/frames.h"

#define START (5000 * SECOND)
#define EPOCH_OFFSET (1700000000 * SECOND - START)

static struct dictionary *dict;
static ARRAY(char *) pairs;

static char *text(const char *name)
{
    array__each (pair, &pairs) {
        if (strncmp(*pair, name, strlen(name)) == 0 && (*pair)[strlen(name)] == '=')
            return *pair + strlen(name) + 1;
    }
    return NULL;
}

static uint64_t number(const char *name, uint64_t otherwise)
{
    return text(name) ? strtoull(text(name), NULL, 10) : otherwise;
}

static const struct symbol *symbol(const char *name)
{
    return dictionary__text(dict, text(name));
}

static const struct type *java_type(const char *name)
{
    if (!name)
        return NULL;
    return dictionary__type(dict, dictionary__text(dict, name),
                            strncmp(name, "java/", 5) == 0 ? TYPE_BOOTSTRAP : TYPE_APPLICATION);
}

// LIBRARY!SYMBOL[@ADDRESS], or CLASS.METHOD[DESCRIPTOR][:LINE[:KIND]]. A descriptor has | for each semicolon.
static const struct frame *frame(char *word)
{
    char *head = strsep(&word, "!");
    if (word) {
        enum frame_kind kind = strstr(word, "::") ? FRAME_CPP : FRAME_NATIVE;
        const struct type *library = dictionary__library(dict, dictionary__text(dict, head), NULL);
        const char *name = strsep(&word, "@");
        return dictionary__library_frame(dict, library, name, word ? strtoull(word, NULL, 0) : 0,
                                         strcmp(head, LIBRARY_KERNEL) == 0 ? FRAME_KERNEL : kind);
    }
    const struct type *type = java_type(strsep(&head, "."));
    char *method = strsep(&head, ":"), *descriptor = strchrnul(method, '(');
    const struct symbol *name = dictionary__symbol(dict, method, descriptor - method);
    for (char *bar; (bar = strchr(descriptor, '|'));)
        *bar = ';';
    uint32_t line = head ? strtoul(strsep(&head, ":"), NULL, 10) : 0;
    return dictionary__frame(
        dict, dictionary__method(dict, type, name, dictionary__text(dict, *descriptor ? descriptor : "()V")),
        head ? strtoul(head, NULL, 10) : FRAME_COMPILED, line, line / 2);
}

// Frames separated by semicolons, the outermost first.
static const struct stack *stack(char *words)
{
    static const struct frame *frames[8192];
    size_t first = COUNT_OF(frames);
    while (words && first)
        frames[--first] = frame(strsep(&words, ";"));
    return first < COUNT_OF(frames) ? dictionary__stack(dict, frames + first, COUNT_OF(frames) - first) : NULL;
}

// TID:NAME.
static const struct thread *thread(const struct process *process, const char *word)
{
    if (!word)
        return NULL;
    char *name;
    struct thread_info info = { .process = process, .tid = strtoul(word, &name, 10) };
    info.java_id = info.tid + 1;
    info.java_name = dictionary__text(dict, name + 1);
    info.os_name = dictionary__symbol(dict, name + 1, strnlen(name + 1, 15));
    return dictionary__thread(dict, &info);
}

// CLASS[:FIELD] separated by semicolons, the live object first. Without a field, the next object is an array.
static const struct root_path *root_path(char *words)
{
    static struct reference steps[64];
    static struct root_path path;
    path = (struct root_path){ steps, 0, symbol("root"), dictionary__text(dict, "Static Field"), NULL };
    for (; words && path.length < COUNT_OF(steps); path.length++) {
        char *word = strsep(&words, ";");
        struct reference *step = &steps[path.length];
        *step = (struct reference){ .object_id = 0x1000 + path.length, .array_index = 3, .array_length = 16 };
        step->type = java_type(strsep(&word, ":"));
        step->field = dictionary__text(dict, word);
    }
    return path.length ? &path : NULL;
}

static void fill_details(struct event *event)
{
    switch (event->kind) {
    case EVENT_LIVE:
        event->live = (__typeof__(event->live)){
            number("id", 1),          START + number("allocated", 0), number("size", 24), number("heap", 0),
            number("collections", 0), (int32_t)number("length", -1),  number("last", 0),  root_path(text("path")),
        };
        break;
    case EVENT_LIVE_SITE:
        event->site = (__typeof__(event->site)){ number("samples", 1), number("objects", 1), number("dead", 0),
                                                 number("lifetime", 0), number("whole", 1) };
        break;
    case EVENT_MONITOR:
    case EVENT_PARK:
    case EVENT_MUTEX:
    case EVENT_LOCK_HOLD:
        event->weight = number("weight", event->duration_ns);
        event->lock = (__typeof__(event->lock)){ thread(event->process, text("holder")),
                                                 number("id", 1),
                                                 number("timeout", 0),
                                                 number("holds", 0),
                                                 number("unfinished", 0),
                                                 number("deadlocked", 0),
                                                 .is_exact = number("exact", 1) };
        break;
    case EVENT_OFF_CPU:
        event->wait = (__typeof__(event->wait)){ number("queue", 0), symbol("call"), symbol("file"),
                                                 thread(event->process, text("waker")), number("unfinished", 0) };
        break;
    case EVENT_SAFEPOINT:
        event->safepoint =
            (struct safepoint_details){ number("id", 1), number("reach", 0), .operation = symbol("operation") };
        break;
    case EVENT_COLLECTION:
        event->collection.number = number("id", 1);
        break;
    case EVENT_MEMORY:
        event->memory.rss = number("rss", 0);
        event->memory.heap_used = number("heap", 0);
        event->memory.cgroup_limit = number("limit", 0);
        event->memory.parts[PART_HEAP] = number("heap_part", 0);
        event->memory.parts[PART_DIRECT_BUFFERS] = number("direct_part", 0);
        break;
    case EVENT_SETTING:
        event->setting.value = symbol("value");
        break;
    case EVENT_GAP:
        event->gap.affects = symbol("affects");
        break;
    default:
        break;
    }
}

// labels=KEY=VALUE;KEY=VALUE
static struct event_context context(void)
{
    struct event_context result = { number("trace_hi", 0), number("trace_lo", 0), number("span", 0), NULL,
                                    number("root_span", 0) };
    for (char *words = text("labels"); words;) {
        char *value = strsep(&words, ";"), *key = strsep(&value, "=");
        result.labels = dictionary__with_label(dict, result.labels, key, value ? value : "");
    }
    return result;
}

// A kind's word is its name in the table of kinds, unless it has one here.
static enum event_kind kind_of(const char *word)
{
    static const char *const words[EVENT_KIND_COUNT] = {
        [EVENT_LIVE_SITE] = "site", [EVENT_MONITOR] = "monitor", [EVENT_PARK] = "park",       [EVENT_COLLECTION] = "gc",
        [EVENT_MEMORY] = "memory",  [EVENT_LOSS] = "loss",       [EVENT_SETTING] = "setting", [EVENT_GAP] = "gap",
        [EVENT_MUTEX] = "mutex",    [EVENT_LOCK_HOLD] = "hold",
    };
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        const char *known = words[kind] ? words[kind] : event_kinds[kind].name;
        if (known && strcmp(word, known) == 0)
            return kind;
    }
    abort();
}

static void write_event(struct jfr_writer *writer, const char *word)
{
    struct process_info info = { .pid = number("pid", 100), .start_ns = START, .pod = symbol("pod") };
    info.name = text("process") ? symbol("process") : dictionary__text(dict, "Main");
    info.pod_namespace = symbol("namespace");
    info.container = symbol("container");
    struct event event = {
        .kind = kind_of(word),
        .time_ns = START + number("time", 0),
        .duration_ns = number("duration", 0),
        .process = dictionary__process(dict, &info),
        .stack = stack(text("stack")),
        .count = number("count", 1),
        .weight = number("weight", number("duration", 0)),
        .type = java_type(text("type")),
        .name = symbol("name"),
        .state = number("state", THREAD_SLEEPING),
        .context = context(),
    };
    event.thread = thread(event.process, text("thread"));
    fill_details(&event);
    jfr_writer__event(writer, &event);
}

static int write_flush(struct jfr_writer *writer, struct chunk_sink *chunk_sink, uint64_t time, enum jfr_flush_kind how,
                       struct error *error)
{
    struct jfr_flush *flush = jfr_writer__flush(writer, START + time, how);
    int status = chunk_sink->write(chunk_sink, flush, error);
    jfr_flush__free(flush);
    return status;
}

static int write_script(struct chunk_sink *chunk_sink, bool context_in_events, struct error *error)
{
    struct jfr_writer *writer = jfr_writer__new(START, EPOCH_OFFSET);
    if (context_in_events)
        jfr_writer__put_context_in_events(writer);
    char *line = NULL;
    size_t capacity = 0;
    uint64_t latest = 0;
    int status = 0;
    while (status == 0 && getline(&line, &capacity, stdin) > 0) {
        char *rest = line;
        line[strcspn(line, "\n")] = '\0';
        const char *word = strsep(&rest, "\t");
        for (pairs.count = 0; rest;)
            array__push(&pairs, strsep(&rest, "\t"));
        if (number("time", 0) > latest)
            latest = number("time", 0);
        if (strcmp(word, "flush") == 0 || strcmp(word, "chunk") == 0)
            status = write_flush(writer, chunk_sink, latest, word[0] == 'f' ? JFR_FLUSH : JFR_END_CHUNK, error);
        else
            write_event(writer, word);
    }
    if (status == 0)
        status = write_flush(writer, chunk_sink, latest, JFR_END_RECORDING, error);
    jfr_writer__free(writer);
    free(line);
    return status;
}

int main(int argc, char **argv)
{
    struct error error = { "usage: write_recording OUTPUT [--context-in-events] < SCRIPT" };
    struct chunk_sink *chunk_sink;
    dict = dictionary__new(0);
    bool context_in_events = argc == 3 && strcmp(argv[2], "--context-in-events") == 0;
    if (argc != 2 + context_in_events || jfr_file__open(argv[1], JFR_COMMIT_EACH_FLUSH, &chunk_sink, &error) < 0 ||
        write_script(chunk_sink, context_in_events, &error) < 0 || chunk_sink->close(chunk_sink, &error) < 0) {
        log_error("%s", error.text);
        return 1;
    }
    return 0;
}
