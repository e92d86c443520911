#include "export/uploads.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "export/label_table.h"
#include "export/memory_profile.h"
#include "export/upload_size.h"
#include "jfr/writer.h"
#include "model/frames.h"
#include "repository/chunks.h"

#define HOST_SERVICE "host"

struct part {
    const struct process *process; // names the upload; one with a pod is preferred
    // One of these two is NULL.
    struct jfr_writer *writer;
    struct memory_profile *memory;
    struct label_table labels; // of the writer's events
    struct upload_size size;
    uint64_t start_ns;
    unsigned hz;
    uint64_t unsent_ns; // of wall time, short of a whole sample
};

struct splitter {
    struct dictionary *dict;
    uint64_t start_ns, end_ns;
    bool context_in_events, met_context;
    ARRAY(struct part) parts;
    // Each gives 1 + the index of a part.
    struct map open_parts; // by group
    struct map samples;    // by group and sample
    struct map stacks;     // as recorded -> as sent
    ARRAY(const struct frame *) frames;
};

static bool is_sent_as_pprof(enum event_kind kind)
{
    return event_kinds[kind].unit == VALUE_BYTES;
}

// Events of one group can share an upload. Wall-clock samples are a group of their own: they have their own rate, and
// Pyroscope's parser multiplies every event after one by that sample's count.
static uint64_t group_of(const struct event *event)
{
    const struct symbol *container_id = event->process->info.container_id;
    bool goes_apart = event->kind == EVENT_WALL || is_sent_as_pprof(event->kind);
    return (uint64_t)(container_id ? container_id->entry.id : 0) << 8 | (goes_apart ? 1 + event->kind : 0);
}

static void start_part(struct splitter *splitter, const struct event *event)
{
    // Pyroscope takes profiles that have the same labels and the same millisecond for copies of one another.
    struct part part = { .start_ns = splitter->start_ns + splitter->parts.count * MILLISECOND };
    if (is_sent_as_pprof(event->kind))
        part.memory =
            memory_profile__new(splitter->dict, event->kind, part.start_ns, MAX(part.start_ns, splitter->end_ns));
    else
        part.writer = jfr_writer__new(splitter->start_ns, 0);
    if (part.writer && splitter->context_in_events)
        jfr_writer__put_context_ids_in_events(part.writer);
    upload_size__add(&part.size, event);
    array__push(&splitter->parts, part);
}

// An event goes where an equal sample has gone, and otherwise to its group's open part, or a new one if that is full.
static struct part *part_for(struct splitter *splitter, const struct event *event)
{
    uint64_t group = group_of(event), sample = pyroscope_sample_key(event) ^ group;
    uint64_t place = map__number(&splitter->samples, sample);
    if (!place) {
        place = map__number(&splitter->open_parts, group);
        if (!place || !upload_size__add(&splitter->parts.items[place - 1].size, event)) {
            start_part(splitter, event);
            map__put_number(&splitter->open_parts, group, place = splitter->parts.count);
        }
        map__put_number(&splitter->samples, sample, place);
    }
    struct part *part = &splitter->parts.items[place - 1];
    if (!part->process || event->process->info.pod || !part->process->info.pod)
        part->process = event->process;
    return part;
}

// The outermost frame names the pod and the pid, which would keep the replicas of a service from adding up.
static const struct stack *stack_to_send(struct splitter *splitter, const struct event *event)
{
    const struct stack *stack = event->stack, *known = map__get(&splitter->stacks, (uintptr_t)stack);
    const struct symbol *name = event->process->info.name;
    if (known)
        return known;
    if (!name || stack->depth == 0 || !frame__is_in(stack->frames[stack->depth - 1], LIBRARY_PROCESS))
        return stack;
    array__reserve(&splitter->frames, stack->depth);
    const struct frame **frames = splitter->frames.items;
    memcpy(frames, stack->frames, stack->depth * sizeof(*frames));
    frames[stack->depth - 1] = dictionary__native_frame(splitter->dict, LIBRARY_PROCESS, name->text, FRAME_NATIVE);
    known = dictionary__stack(splitter->dict, frames, stack->depth);
    map__put(&splitter->stacks, (uintptr_t)stack, known);
    return known;
}

static void take_event(void *context, const struct event *original)
{
    struct splitter *splitter = context;
    if (!event_kind_has(original->kind, KIND_PYROSCOPE) || !original->process || !original->stack)
        return;
    splitter->met_context |= event_context__is_set(&original->context);
    if (splitter->met_context && !splitter->context_in_events)
        return; // uploads__split starts again
    struct event event = *original;
    event.stack = stack_to_send(splitter, original);
    struct part *part = part_for(splitter, &event);
    if (part->memory) {
        memory_profile__add(part->memory, &event);
        return;
    }

    if (event_kinds[event.kind].unit == VALUE_SAMPLES && !part->hz && event.weight) {
        uint64_t hz = (event.count * SECOND + event.weight / 2) / event.weight;
        part->hz = hz >= 1 && hz <= SECOND ? (unsigned)hz : 1;
    }
    // Pyroscope takes a whole number of samples a second, which the interval need not give. So the time is counted
    // again in samples of the rounded rate.
    if (event.kind == EVENT_WALL && part->hz) {
        part->unsent_ns += event.weight;
        event.count = part->unsent_ns / (SECOND / part->hz);
        event.weight = event.count * (SECOND / part->hz);
        part->unsent_ns -= event.weight;
    }
    if (event.count) {
        jfr_writer__event(part->writer, &event);
        label_table__add(&part->labels, event.context.labels);
    }
}

void upload_put_label(struct buffer *labels, const char *key, const char *value)
{
    buffer__printf(labels, "%s=", key);
    for (const char *at = value; *at; at++)
        buffer__append(labels, strchr("{},=\"\\", *at) || iscntrl((unsigned char)*at) ? "_" : at, 1);
    buffer__printf(labels, ",");
}

static void name_upload(struct upload *upload, const struct process_info *info)
{
    const struct symbol *container = info->container ? info->container : info->container_id;
    if (!info->container_id) {
        upload->service = mem_string(HOST_SERVICE);
        return;
    }
    upload_put_label(&upload->labels, "container", container->text);
    if (info->pod && info->pod_namespace) {
        upload_put_label(&upload->labels, "namespace", info->pod_namespace->text);
        upload_put_label(&upload->labels, "pod", info->pod->text);
        upload->service = mem_format("%s.%s", info->pod_namespace->text, container->text);
    } else {
        upload->service = mem_string(container->text);
    }
    for (char *at = upload->service; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("-.", *at))
            *at = '_';
    }
}

static void finish_parts(struct splitter *splitter, struct uploads *uploads)
{
    array__each (part, &splitter->parts) {
        struct upload upload = { .format = part->memory ? "pprof" : "jfr",
                                 .start_ns = part->start_ns,
                                 .end_ns = MAX(part->start_ns, splitter->end_ns),
                                 .hz = part->hz };
        if (part->memory) {
            upload.body = memory_profile__finish(part->memory);
        } else {
            struct jfr_flush *flush = jfr_writer__flush(part->writer, splitter->end_ns, JFR_END_RECORDING);
            upload.body = flush->bytes;
            flush->bytes = (struct buffer){ 0 };
            jfr_flush__free(flush);
            jfr_writer__free(part->writer);
            upload.label_table = part->labels.bytes;
            part->labels.bytes = (struct buffer){ 0 };
            label_table__free(&part->labels);
        }
        upload_size__free(&part->size);
        name_upload(&upload, &part->process->info);
        array__push(&uploads->all, upload);
    }
    array__free(&splitter->parts);
    map__free(&splitter->open_parts);
    map__free(&splitter->samples);
}

int uploads__split(struct uploads *uploads, int dir, uint64_t start_ns, struct error *error)
{
    *uploads = (struct uploads){ 0 };
    struct jfr_header header;
    SCOPED_FD fd = chunk_open(dir, start_ns, O_RDONLY, &header);
    if (fd < 0)
        return error__set(error, -fd, "%s: %m", chunk_name(start_ns).text);

    struct splitter splitter = { .dict = dictionary__new(0), .start_ns = start_ns, .end_ns = chunk_end_ns(&header) };
    int err = chunk_read(fd, start_ns, splitter.dict, (struct event_sink){ take_event, &splitter }, error);
    finish_parts(&splitter, uploads);
    // Pyroscope sees a span only in the sample's own fields, which a writer must declare before its first event.
    if (err == 0 && splitter.met_context) {
        uploads__free(uploads);
        splitter.context_in_events = true;
        err = chunk_read(fd, start_ns, splitter.dict, (struct event_sink){ take_event, &splitter }, error);
        finish_parts(&splitter, uploads);
    }
    array__free(&splitter.frames);
    map__free(&splitter.stacks);
    dictionary__free(splitter.dict);
    return err;
}

void uploads__free(struct uploads *uploads)
{
    array__each (upload, &uploads->all) {
        free(upload->service);
        buffer__free(&upload->labels);
        buffer__free(&upload->body);
        buffer__free(&upload->label_table);
    }
    array__free(&uploads->all);
}
