// Writes the recording that standard input describes, through weft's writer, so that tests know what is in it.
//
//     write_recording OUTPUT < SCRIPT
//
// Each line is a word and then NAME=VALUE pairs, all parted by tabs: a kind of event, or `flush` or `chunk`, which
// cut. Times are nanoseconds from the start. harness/scripted.py writes such lines.
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "jfr/destination.h"
#include "profile/frames.h"

#define START (5000 * SECOND)
#define EPOCH_OFFSET (1700000000 * SECOND - START)

static struct profile *profile;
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
    return profile__text(profile, text(name));
}

static const struct type *java_type(const char *name)
{
    if (!name)
        return NULL;
    return profile__type(profile, profile__text(profile, name),
                         strncmp(name, "java/", 5) == 0 ? TYPE_BOOTSTRAP : TYPE_APPLICATION);
}

// LIBRARY!SYMBOL, or CLASS.METHOD[:LINE[:KIND]].
static const struct frame *frame(char *word)
{
    char *head = strsep(&word, "!");
    if (word) {
        enum frame_kind kind = strstr(word, "::") ? FRAME_CPP : FRAME_NATIVE;
        return profile__native_frame(profile, head, word, strcmp(head, LIBRARY_KERNEL) == 0 ? FRAME_KERNEL : kind);
    }
    const struct type *type = java_type(strsep(&head, "."));
    const struct symbol *name = profile__text(profile, strsep(&head, ":"));
    uint32_t line = head ? strtoul(strsep(&head, ":"), NULL, 10) : 0;
    return profile__frame(profile, profile__method(profile, type, name, profile__text(profile, "()V")),
                          head ? strtoul(head, NULL, 10) : FRAME_COMPILED, line, line / 2);
}

// Frames parted by semicolons, the outermost first.
static const struct stack *stack(char *words)
{
    static const struct frame *frames[8192];
    size_t first = COUNT_OF(frames);
    while (words && first)
        frames[--first] = frame(strsep(&words, ";"));
    return first < COUNT_OF(frames) ? profile__stack(profile, frames + first, COUNT_OF(frames) - first) : NULL;
}

// TID:NAME.
static const struct thread *thread(const struct process *process, const char *word)
{
    if (!word)
        return NULL;
    char *name;
    struct thread_facts facts = { .process = process, .tid = strtoul(word, &name, 10) };
    facts.java_id = facts.tid + 1;
    facts.java_name = profile__text(profile, name + 1);
    facts.os_name = profile__symbol(profile, name + 1, strnlen(name + 1, 15));
    return profile__thread(profile, &facts);
}

// CLASS[:FIELD] parted by semicolons, the survivor first. Without a field, the next one is an array.
static const struct root_path *root_path(char *words)
{
    static struct reference steps[64];
    static struct root_path path;
    path = (struct root_path){ steps, 0, symbol("root"), profile__text(profile, "Static Field"), NULL };
    for (; words && path.length < COUNT_OF(steps); path.length++) {
        char *word = strsep(&words, ";");
        struct reference *step = &steps[path.length];
        *step = (struct reference){ .object_id = 0x1000 + path.length, .array_index = 3, .array_length = 16 };
        step->type = java_type(strsep(&word, ":"));
        step->field = profile__text(profile, word);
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
        event->weight = event->duration_ns;
        event->lock =
            (__typeof__(event->lock)){ thread(event->process, text("holder")), number("id", 1), number("timeout", 0) };
        break;
    case EVENT_OFF_CPU:
        event->wait = (__typeof__(event->wait)){ number("queue", 0), symbol("call"), symbol("file"),
                                                 thread(event->process, text("waker")), number("unfinished", 0) };
        break;
    case EVENT_COLLECTION:
        event->collection.number = number("id", 1);
        break;
    case EVENT_MEMORY:
        event->memory.rss = number("rss", 0);
        event->memory.heap_used = number("heap", 0);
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

static void write_event(struct jfr_writer *writer, const char *word)
{
    static const char *const kinds[EVENT_KIND_COUNT] = {
        "cpu",    "wall", "alloc", "live",   "site", "monitor", "park",
        "offcpu", "perf", "gc",    "memory", "loss", "setting", "gap"
    };
    struct process_facts facts = { .pid = number("pid", 100), .start_ns = START, .pod = symbol("pod") };
    facts.name = text("process") ? symbol("process") : profile__text(profile, "Main");
    facts.pod_namespace = symbol("namespace");
    facts.container = symbol("container");
    struct event event = {
        .time_ns = START + number("time", 0),
        .duration_ns = number("duration", 0),
        .process = profile__process(profile, &facts),
        .stack = stack(text("stack")),
        .count = number("count", 1),
        .weight = number("weight", number("duration", 0)),
        .type = java_type(text("type")),
        .name = symbol("name"),
        .state = number("state", THREAD_SLEEPING),
    };
    event.thread = thread(event.process, text("thread"));
    while (strcmp(kinds[event.kind], word) != 0) {
        if (++event.kind == EVENT_KIND_COUNT)
            abort();
    }
    fill_details(&event);
    jfr_writer__event(writer, &event);
}

static int cut(struct jfr_writer *writer, struct jfr_destination *destination, uint64_t time, enum jfr_cut how,
               struct error *error)
{
    struct jfr_piece *piece = jfr_writer__cut(writer, START + time, how);
    int status = destination->write(destination, piece, error);
    jfr_piece__free(piece);
    return status;
}

static int write_script(struct jfr_destination *destination, struct error *error)
{
    struct jfr_writer *writer = jfr_writer__new(START, EPOCH_OFFSET);
    jfr_writer__lend_short_ids(writer);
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
            status = cut(writer, destination, latest, word[0] == 'f' ? JFR_FLUSH : JFR_END_CHUNK, error);
        else
            write_event(writer, word);
    }
    if (status == 0)
        status = cut(writer, destination, latest, JFR_END_RECORDING, error);
    jfr_writer__free(writer);
    free(line);
    return status;
}

int main(int argc, char **argv)
{
    struct error error = { "usage: write_recording OUTPUT < SCRIPT" };
    struct jfr_destination *destination;
    profile = profile__new(0);
    if (argc != 2 || jfr_file__open(argv[1], JFR_COMMIT_EACH_PIECE, &destination, &error) < 0 ||
        write_script(destination, &error) < 0 || destination->close(destination, &error) < 0) {
        log_error("%s", error.text);
        return 1;
    }
    return 0;
}
