#include "recorder/tlab_source.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "hotspot/jvm.h"
#include "hotspot/memory_areas.h"
#include "model/frames.h"

#define TOPIC "TLAB probes"
#define NOTABLE_SAMPLES 64

struct tlab_source {
    struct process_state *process;
    bool is_on;      // allocations are wanted, and the probes were tried
    bool is_placing; // workers are attaching them
    uint64_t bytes, unseen_bytes, repeated_bytes, varied_bytes;
};

// JDK 9 dropped the CPU's name from this path. The release itself is known too late to hold the agent back.
static bool is_jdk_8(const struct process_state *process)
{
    const struct mapping *libjvm = address_space__library(target__view(process->target)->space, LIBRARY_JVM);
    return libjvm && (fnmatch("*/lib/amd64/server/libjvm.so*", libjvm->file->path, 0) == 0 ||
                      fnmatch("*/lib/aarch64/server/libjvm.so*", libjvm->file->path, 0) == 0);
}

bool tlab_source_serves(const struct process_state *process)
{
    return process->session->options.sampling.tlabs && process->config.agent.allocations && process->is_jvm &&
           !process->config.is_forked_without_exec && is_jdk_8(process);
}

static void *open_tlabs(struct process_state *process)
{
    if (!process->session->options.sampling.tlabs)
        return NULL;
    return mem_copy(&(struct tlab_source){ .process = process }, sizeof(struct tlab_source));
}

// Returns why this JVM cannot be probed, or NULL.
static const char *configure(struct process_state *process)
{
    struct jvm *jvm = process_state__jvm(process);
    const struct vm_offsets *offsets = jvm ? &jvm->vm.offsets : NULL;
    uint32_t reserve_words;
    if (!jvm || !jvm->jvm_offsets.thread_slot || offsets->thread_allocated < 0 || offsets->thread_tlab < 0 ||
        offsets->tlab_start < 0 || offsets->tlab_top < 0 || offsets->tlab_end < 0 ||
        !memory__read(&target__view(process->target)->memory, offsets->static_tlab_reserve, &reserve_words,
                      sizeof(reserve_words)))
        return "weft cannot read this JVM's threads; see 'weft doctor PID'";
    if (!jvm->uses_tlabs)
        return "under -XX:-UseTLAB, every object would hit a probe; start the JVM without that flag";
    process->tlabs = (struct tlab_config){ .interval = process->config.agent.allocation_interval ?: 1,
                                           .since_ns = clock_now_ns(),
                                           .reserve = reserve_words * sizeof(uint64_t),
                                           .heap_start = jvm__heap_area(jvm).start,
                                           .allocated_bytes = offsets->thread_allocated,
                                           .start = offsets->thread_tlab + offsets->tlab_start,
                                           .top = offsets->thread_tlab + offsets->tlab_top,
                                           .end = offsets->thread_tlab + offsets->tlab_end };
    return NULL;
}

static void report_doubts(const struct tlab_source *source)
{
    const struct process_state *process = source->process;
    uint64_t notable = MAX(source->bytes / 4, NOTABLE_SAMPLES * process->tlabs.interval);
    if (source->unseen_bytes > notable)
        process_sink__open_gap(process->emitter, "unseen bytes", "alloc",
                               "many allocated bytes are " MARKER_NOT_SAMPLED ": JDK 8 shows only objects that "
                               "overflow a thread's buffer, and in C1's code only with -XX:-FastTLABRefill");
    if (source->repeated_bytes > MAX(notable, source->varied_bytes * 2 / 3))
        process_sink__open_gap(
            process->emitter, "repeated hits", "alloc",
            "the samples repeat, as when a loop is in step with its thread's buffer, so one site may "
            "have the bytes of others in its loop; JDK 8 shows only the object at each buffer's end");
}

static void switch_probes(struct tlab_source *source, bool is_on)
{
    struct process_state *process = source->process;
    report_doubts(source);
    process->tlabs = (struct tlab_config){ 0 };
    const char *obstacle = is_on ? configure(process) : NULL;
    if (obstacle)
        process_sink__open_gap(process->emitter, TOPIC, "alloc", "no allocations: %s", obstacle);
    else
        process_sink__close_gap(process->emitter, TOPIC);
    source->is_on = is_on;
    source->is_placing = process->tlabs.interval;
    // The sampler removes the probes of a process that has ended, whose pid may be another's by now.
    if (!process->ended_ns)
        capture__probe_tlabs(process->session->capture, target__view(process->target), source->is_placing);
}

static void check_probes(struct tlab_source *source)
{
    struct process_state *process = source->process;
    struct error error;
    int err = capture__tlab_probes_status(process->session->capture, target__view(process->target)->pid, &error);
    if (source->is_placing && !err && process->config.agent.from_start) {
        process_sink__open_gap(process->emitter, TOPIC, "alloc",
                               "on JDK 8, allocations are sampled only from %s after the JVM had started",
                               format_time(clock_now_ns() - process->config.start_ns).text);
    }
    source->is_placing = err == -EINPROGRESS;
    if (err == -ENOENT)
        process_sink__open_gap(process->emitter, TOPIC, "alloc",
                               "no allocations: on JDK 8 they need libjvm's symbols; install openjdk-8-dbg or "
                               "java-1.8.0-openjdk-headless-debuginfo where the JVM runs");
    else if (!err)
        process_sink__close_gap(process->emitter, TOPIC);
    else if (!source->is_placing && err != -ESRCH)
        process_sink__open_gap(process->emitter, TOPIC, "alloc", "no allocations: %s", error.text);
}

static bool is_busy(const void *context)
{
    const struct tlab_source *source = context;
    return source->is_placing;
}

static enum poll_urgency poll_tlabs(void *context, __attribute__((unused)) enum retry retry,
                                    __attribute__((unused)) uint64_t now_ns)
{
    struct tlab_source *source = context;
    struct process_state *process = source->process;
    bool is_wanted = !process->ended_ns && tlab_source_serves(process);
    process->session->stats.tlabs_probed |= is_wanted;
    if (is_wanted != source->is_on && !(is_wanted && process->is_preparing)) {
        switch_probes(source, is_wanted);
        return POLL_NORMAL; // the sampler has yet to pass the configuration on
    }
    if (source->is_placing)
        check_probes(source);
    return source->is_placing ? POLL_NORMAL : POLL_IDLE;
}

static void take(void *context, const struct record *record, __attribute__((unused)) const struct thread *waker)
{
    struct tlab_source *source = context;
    if (record->type != RECORD_ALLOCATION)
        return;
    const struct snapshot *snapshot = record__snapshot(record);
    source->bytes += snapshot->weight;
    if (snapshot->flags & SNAPSHOT_UNSEEN_BYTES)
        source->unseen_bytes += snapshot->weight;
    else if (snapshot->flags & SNAPSHOT_REPEATS)
        source->repeated_bytes += snapshot->weight;
    else if (snapshot->flags & SNAPSHOT_VARIES)
        source->varied_bytes += snapshot->weight;
}

static void flush(void *context, __attribute__((unused)) uint64_t now_ns, __attribute__((unused)) bool end_of_chunk)
{
    struct tlab_source *source = context;
    if (source->process->tlabs.interval) {
        check_probes(source);
        report_doubts(source);
    }
}

// A Klass does not move, so a GC that overlaps this read does no harm.
static const struct type *type_at(struct dictionary *dict, struct jvm *jvm, uint64_t klass)
{
    const struct java_class *class = NULL;
    if (jvm && jvm->heap && klass) {
        java_heap__begin(jvm->heap);
        class = java_heap__class_at(jvm->heap, klass);
        java_heap__end(jvm->heap);
    }
    return dictionary__type(dict, dictionary__text(dict, class ? class->name : "unknown"),
                            class && class->is_boot ? TYPE_BOOTSTRAP : TYPE_APPLICATION);
}

// As with the agent's samples, the stack has only Java frames, and the markers of any that are missing.
static const struct stack *java_part(struct process_sink *emitter, const struct stack *whole)
{
    const struct frame **frames = mem_zeroed(whole->depth + 1, sizeof(const struct frame *));
    size_t depth = 0;
    for (size_t i = 0; i < whole->depth; i++) {
        if (frame__is_java(whole->frames[i]) || frame__is_marker(whole->frames[i]))
            frames[depth++] = whole->frames[i];
    }
    const struct stack *stack = depth ? process_sink__stack(emitter, frames, depth) : whole;
    free(frames);
    return stack;
}

void tlab_source_describe(struct process_sink *emitter, struct jvm *jvm, const struct snapshot *snapshot,
                          struct event *event)
{
    struct dictionary *dict = process_sink__dictionary(emitter);
    bool is_unseen = snapshot->flags & SNAPSHOT_UNSEEN_BYTES;
    const struct frame *marker[2] = { dictionary__marker(dict, MARKER_NOT_SAMPLED) };
    event->kind = EVENT_ALLOCATION;
    event->weight = snapshot->weight;
    event->type = type_at(dict, jvm, is_unseen ? 0 : snapshot->registers[REGISTER_FIRST_ARGUMENT]);
    event->stack = is_unseen ? process_sink__stack(emitter, marker, 1) : java_part(emitter, event->stack);
}

const struct source_ops tlab_source = {
    .open = open_tlabs,
    .free = free,
    .take = take,
    .poll = poll_tlabs,
    .is_busy = is_busy,
    .flush = flush,
};
