#include "fleet/uploads.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "fleet/chunks.h"
#include "jfr/writer.h"
#include "profile/frames.h"

#define HOST_SERVICE "host"

struct part {
    const struct process *process; // the best named of those in it
    struct jfr_writer *writer;
    unsigned hz;
    uint64_t unsent_ns; // of wall time, short of a whole sample
};

struct splitter {
    struct profile *profile;
    uint64_t start_ns;
    ARRAY(struct part) parts;
    struct map places; // container and kind -> 1 + the index of its part
    struct map stacks; // as recorded -> as sent
    ARRAY(const struct frame *) frames;
};

static bool pyroscope_reads(enum event_kind kind)
{
    return kind == EVENT_CPU || kind == EVENT_WALL || kind == EVENT_ALLOCATION || kind == EVENT_LIVE ||
           kind == EVENT_MONITOR || kind == EVENT_PARK;
}

// Wall-clock samples go apart: they have a rate of their own, and Pyroscope's parser multiplies whatever follows
// one by its count.
static struct part *part_for(struct splitter *splitter, const struct event *event)
{
    const struct symbol *container_id = event->process->facts.container_id;
    uint64_t key = (uintptr_t)container_id | (event->kind == EVENT_WALL), place = map__number(&splitter->places, key);
    if (!place) {
        array__push(&splitter->parts, (struct part){ .writer = jfr_writer__new(splitter->start_ns, 0) });
        map__put_number(&splitter->places, key, place = splitter->parts.count);
    }
    struct part *part = &splitter->parts.items[place - 1];
    if (!part->process || event->process->facts.pod || !part->process->facts.pod)
        part->process = event->process;
    return part;
}

// The outermost frame names the pod and the pid, which would keep the replicas of a service from adding up.
static const struct stack *stack_to_send(struct splitter *splitter, const struct event *event)
{
    const struct stack *stack = event->stack, *known = map__get(&splitter->stacks, (uintptr_t)stack);
    const struct symbol *name = event->process->facts.name;
    if (known)
        return known;
    if (!name || stack->depth == 0 || !frame__is_in(stack->frames[stack->depth - 1], LIBRARY_PROCESS))
        return stack;
    array__reserve(&splitter->frames, stack->depth);
    const struct frame **frames = splitter->frames.items;
    memcpy(frames, stack->frames, stack->depth * sizeof(*frames));
    frames[stack->depth - 1] = profile__native_frame(splitter->profile, LIBRARY_PROCESS, name->text, FRAME_NATIVE);
    known = profile__stack(splitter->profile, frames, stack->depth);
    map__put(&splitter->stacks, (uintptr_t)stack, known);
    return known;
}

static void take_event(void *context, const struct event *original)
{
    struct splitter *splitter = context;
    if (!pyroscope_reads(original->kind) || !original->process || !original->stack)
        return;
    struct part *part = part_for(splitter, original);
    struct event event = *original;
    event.stack = stack_to_send(splitter, original);

    if ((event.kind == EVENT_CPU || event.kind == EVENT_WALL) && !part->hz && event.weight) {
        uint64_t hz = (event.count * SECOND + event.weight / 2) / event.weight;
        part->hz = hz >= 1 && hz <= SECOND ? (unsigned)hz : 1;
    }
    // The rate must be a whole number, which the interval need not give.
    if (event.kind == EVENT_WALL && part->hz) {
        part->unsent_ns += event.weight;
        event.count = part->unsent_ns / (SECOND / part->hz);
        event.weight = event.count * (SECOND / part->hz);
        part->unsent_ns -= event.weight;
    }
    if (event.kind == EVENT_LIVE)
        event.live.last = true;
    if (event.count)
        jfr_writer__event(part->writer, &event);
}

void upload_put_label(struct buffer *labels, const char *key, const char *value)
{
    buffer__printf(labels, "%s=", key);
    for (const char *at = value; *at; at++)
        buffer__append(labels, strchr("{},=\"\\", *at) || iscntrl((unsigned char)*at) ? "_" : at, 1);
    buffer__printf(labels, ",");
}

static void name_upload(struct upload *upload, const struct process_facts *facts)
{
    const struct symbol *container = facts->container ? facts->container : facts->container_id;
    if (!facts->container_id) {
        upload->service = mem_string(HOST_SERVICE);
        return;
    }
    upload_put_label(&upload->labels, "container", container->text);
    if (facts->pod && facts->pod_namespace) {
        upload_put_label(&upload->labels, "namespace", facts->pod_namespace->text);
        upload_put_label(&upload->labels, "pod", facts->pod->text);
        upload->service = mem_format("%s.%s", facts->pod_namespace->text, container->text);
    } else {
        upload->service = mem_string(container->text);
    }
    for (char *at = upload->service; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("-.", *at))
            *at = '_';
    }
}

static void finish_part(struct uploads *uploads, const struct part *part)
{
    struct jfr_piece *piece = jfr_writer__cut(part->writer, uploads->end_ns, JFR_END_RECORDING);
    struct upload upload = { .hz = part->hz, .body = piece->bytes };
    piece->bytes = (struct buffer){ 0 };
    jfr_piece__free(piece);
    jfr_writer__free(part->writer);
    name_upload(&upload, &part->process->facts);
    array__push(&uploads->all, upload);
}

int uploads__split(struct uploads *uploads, int folder, uint64_t start_ns, struct error *error)
{
    *uploads = (struct uploads){ .start_ns = start_ns };
    struct jfr_header header;
    SCOPED_FD fd = chunk_open(folder, start_ns, O_RDONLY, &header);
    if (fd < 0)
        return error__set(error, -fd, "%s: %m", chunk_name(start_ns).text);
    uploads->end_ns = chunk_end_ns(&header);

    struct splitter splitter = { .profile = profile__new(0), .start_ns = start_ns };
    int status = chunk_read(fd, start_ns, splitter.profile, (struct event_sink){ take_event, &splitter }, error);
    array__each (part, &splitter.parts)
        finish_part(uploads, part);
    array__free(&splitter.parts);
    array__free(&splitter.frames);
    map__free(&splitter.places);
    map__free(&splitter.stacks);
    profile__free(splitter.profile);
    return status;
}

void uploads__free(struct uploads *uploads)
{
    array__each (upload, &uploads->all) {
        free(upload->service);
        buffer__free(&upload->labels);
        buffer__free(&upload->body);
    }
    array__free(&uploads->all);
}
