#include "agent/samples.h"

#include <stdlib.h>

#include "agent/callback_guard.h"
#include "agent/hash.h"
#include "agent/jmethodid_budget.h"
#include "agent/methods.h"
#include "agent/named_stacks.h"
#include "agent/sampler.h"
#include "agent/stack_copy.h"

// Caching one method can evict another of the same stack, so a second round helps. A method that is still missing after
// that is one that the JVM refuses to name.
#define CACHING_ROUNDS 2

enum attempt { SENT, NO_ROOM, METHODS_UNKNOWN };

static uint32_t mix(uint32_t hash, uint64_t word)
{
    return (hash ^ word) * 0x9e3779b97f4a7c15ULL >> 32;
}

// The size of what follows the frames.
static size_t tail_bytes(const struct sample *sample)
{
    const struct current_span *span = &sample->span;
    return class_bytes(sample->class) + sizeof(sample->mounted.java_id) + text_bytes(sample->mounted.name) + 1 +
           (span->ids.span_id ? sizeof(span->ids) + text_bytes(span->name) + text_bytes(span->root_name) : 0);
}

// Under the lock, once the frames are in the record.
static void finish(struct record_builder *builder, struct sample *sample, uint32_t site)
{
    record_builder__class(builder, sample->class);
    record_builder__bytes(builder, &sample->mounted.java_id, sizeof(sample->mounted.java_id));
    record_builder__text(builder, sample->mounted.name);
    uint8_t has_span = sample->span.ids.span_id != 0;
    record_builder__bytes(builder, &has_span, sizeof(has_span));
    if (has_span) {
        record_builder__bytes(builder, &sample->span.ids, sizeof(sample->span.ids));
        record_builder__text(builder, sample->span.name);
        record_builder__text(builder, sample->span.root_name);
    }
    if (sample->on_sending)
        sample->on_sending(sample, site);
    record_builder__head(builder, &sample->head, sizeof(sample->head));
    record_builder__commit(builder);
}

// Under the lock, so that no method slot is reused between its look-up and the record's commit.
static enum attempt attempt(struct sample *sample, const jvmtiFrameInfo *frames, uint32_t epoch, bool last)
{
    struct record_builder builder;
    size_t depth = sample->head.depth;
    if (!record_builder__begin(&builder, sample->type,
                               sizeof(sample->head) + depth * sizeof(struct wire_frame) + tail_bytes(sample)))
        return NO_ROOM;

    uint32_t site = sample->on_sending ? hash_text(sample->class.signature) : 0;
    struct wire_frame *out = (struct wire_frame *)(builder.start + sizeof(sample->head));
    for (size_t i = 0; i < depth; i++) {
        uint16_t slot = methods__find(frames[i].method, epoch);
        if (slot == WIRE_FRAME_UNNAMED && !last)
            return METHODS_UNKNOWN;
        out[i] = (struct wire_frame){ slot, frames[i].location < 0 ? WIRE_BCI_NATIVE : frames[i].location };
        site = mix(site, (uintptr_t)frames[i].method << 16 ^ frames[i].location);
    }
    builder.at = (char *)(out + depth);
    finish(&builder, sample, site);
    return SENT;
}

static bool send(JNIEnv *jni, struct sample *sample, const jvmtiFrameInfo *frames)
{
    uint32_t epoch = methods__epoch();
    for (int round = 0;; round++) {
        ring_writer__lock();
        enum attempt result = attempt(sample, frames, epoch, round == CACHING_ROUNDS);
        ring_writer__unlock();
        if (result != METHODS_UNKNOWN)
            return result == SENT;
        for (size_t i = 0; i < sample->head.depth; i++)
            methods__cache(jni, frames[i].method, epoch);
    }
}

static void lose_for_room(const struct sample *sample)
{
    ring_writer__count_loss(sample->type == WIRE_ALLOCATION ? WIRE_LOST_ALLOCATIONS : WIRE_LOST_WAITS);
}

// Negative on failure. A thread that is ending can still wait for its own monitor, and then has no frames.
static jint read_frames(jvmtiFrameInfo *frames, jint max)
{
    jint depth = -1;
    jvmtiError error = JVMTI_ERROR_IN(jvmti, GetStackTrace, NULL, 0, max, frames, &depth);
    if (error == JVMTI_ERROR_THREAD_NOT_ALIVE)
        return 0;
    if (error != JVMTI_ERROR_NONE || depth > max)
        return -1;
    jmethodid_budget__note(frames, depth);
    return depth;
}

static void send_by_ids(JNIEnv *jni, struct sample *sample)
{
    // On the heap, since the application's thread may have little stack left. One extra frame reveals truncation.
    jint max = (jint)request.max_frames;
    jvmtiFrameInfo *frames = malloc((max + 1) * sizeof(*frames));
    jint depth = frames ? read_frames(frames, max + 1) : -1;
    if (depth < 0) {
        ring_writer__count_loss(WIRE_LOST_TO_THE_JVM);
    } else {
        sample->head.cut = depth > max ? WIRE_CUT_AT_DEPTH : WIRE_WHOLE;
        sample->head.depth = depth > max ? max : depth;
        if (!send(jni, sample, frames))
            lose_for_room(sample);
    }
    free(frames);
}

static void send_by_name(JNIEnv *jni, struct sample *sample)
{
    // A thread without frames may be past the point where it can run Java code.
    jint frames = 0;
    struct named_stack stack = { 0 };
    if (JVMTI(GetFrameCount, NULL, &frames) && frames > 0) {
        sampler__pause(jni);
        stack = named_stack__take(jni);
        sampler__resume(jni);
    }
    bool refused = frames > 0 && stack.depth == 0;
    sample->head.by_name = true;
    sample->head.depth = stack.depth;
    sample->head.cut = refused ? WIRE_CUT_FOR_IDS : stack.depth && stack.truncated ? WIRE_CUT_AT_DEPTH : WIRE_WHOLE;
    uint32_t site =
        sample->on_sending ? mix(hash_text(sample->class.signature), hash_bytes(stack.bytes, stack.size)) : 0;

    struct record_builder builder;
    ring_writer__lock();
    bool room = record_builder__begin(&builder, sample->type,
                                      sizeof(sample->head) + sizeof(stack.size) + stack.size + tail_bytes(sample));
    if (room) {
        builder.at += sizeof(sample->head);
        record_builder__bytes(&builder, &stack.size, sizeof(stack.size));
        if (stack.bytes)
            record_builder__bytes(&builder, stack.bytes, stack.size);
        finish(&builder, sample, site);
    }
    ring_writer__unlock();
    if (!room)
        lose_for_room(sample);
    else if (refused)
        ring_writer__count_loss(WIRE_LOST_STACKS);
    free(stack.bytes);
}

// Returns whether the sample is sent. If it is not, a copy may have been, which weft checks against the frames.
static bool send_by_copy(JNIEnv *jni, struct sample *sample)
{
    struct wire_stack_copy copy;
    // Part of a virtual thread's stack is in the heap.
    enum wire_copying copying = sample->may_copy && !sample->mounted.java_id
                                    ? stack_copy__prepare(jni, sample->head.time_ns, &copy)
                                    : WIRE_COPY_NONE;
    if (copying == WIRE_COPY_NONE)
        return false;

    struct record_builder builder;
    ring_writer__lock();
    bool is_sent = stack_copy__send(&copy) && copying == WIRE_COPY_ONLY &&
                   record_builder__begin(&builder, sample->type, sizeof(sample->head) + tail_bytes(sample));
    if (is_sent) {
        sample->head.cut = WIRE_CUT_FOR_COPY;
        builder.at += sizeof(sample->head);
        finish(&builder, sample, 0);
    }
    ring_writer__unlock();
    return is_sent;
}

void sample__send(JNIEnv *jni, jthread thread, struct sample *sample)
{
    threads__identify_virtual(jni, thread, &sample->mounted);
    sample->head.tid = current_tid();
    sample->span = current_span__read(jni, thread);
    if (jmethodid_budget__exceed(request.id_bytes))
        send_by_name(jni, sample);
    else if (!send_by_copy(jni, sample))
        send_by_ids(jni, sample);
    current_span__free(&sample->span);
    jvmti_call__free(sample->class.signature);
}
