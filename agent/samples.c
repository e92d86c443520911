#include "agent/samples.h"

#include <stdlib.h>

#include "agent/gate.h"
#include "agent/kept_ids.h"
#include "agent/methods.h"
#include "agent/scatter.h"

// Learning one method can evict another of the same stack, so a second round is of use; a third only if the JVM
// refuses.
#define LEARNING_ROUNDS 2

enum attempt { SENT, NO_ROOM, METHODS_UNKNOWN };

static uint32_t mix(uint32_t hash, uint64_t word)
{
    return (hash ^ word) * 0x9e3779b97f4a7c15ULL >> 32;
}

// Under the lock, so that no slot changes hands between its look-up and the record.
static enum attempt attempt(struct sample *sample, const jvmtiFrameInfo *frames, uint32_t epoch, bool last)
{
    struct draft draft;
    size_t depth = sample->head.depth;
    if (!draft__begin(&draft, sample->type,
                      sizeof(sample->head) + depth * sizeof(struct wire_frame) + class_bytes(sample->class)))
        return NO_ROOM;

    uint32_t site = sample->on_sending ? scatter_text(sample->class.signature) : 0;
    struct wire_frame *out = (struct wire_frame *)(draft.start + sizeof(sample->head));
    for (size_t i = 0; i < depth; i++) {
        uint16_t slot = methods__find(frames[i].method, epoch);
        if (slot == WIRE_FRAME_UNNAMED && !last)
            return METHODS_UNKNOWN;
        out[i] = (struct wire_frame){ slot, frames[i].location < 0 ? WIRE_BCI_NATIVE : frames[i].location };
        site = mix(site, (uintptr_t)frames[i].method << 16 ^ frames[i].location);
    }
    draft.at = (char *)(out + depth);
    draft__class(&draft, sample->class);
    if (sample->on_sending)
        sample->on_sending(sample, site);
    draft__head(&draft, &sample->head, sizeof(sample->head));
    draft__commit(&draft);
    return SENT;
}

static bool send(JNIEnv *jni, struct sample *sample, const jvmtiFrameInfo *frames)
{
    uint32_t epoch = methods__epoch();
    for (int round = 0;; round++) {
        channel__lock();
        enum attempt result = attempt(sample, frames, epoch, round == LEARNING_ROUNDS);
        channel__unlock();
        if (result != METHODS_UNKNOWN)
            return result == SENT;
        for (size_t i = 0; i < sample->head.depth; i++)
            methods__learn(jni, frames[i].method, epoch);
    }
}

// Negative on failure. A thread that is ending can still wait for its own monitor, and then has no frames.
static jint read_frames(jvmtiFrameInfo *frames, jint most)
{
    jint depth = -1;
    jvmtiError error = JVMTI_ERROR_IN(jvmti, GetStackTrace, NULL, 0, most, frames, &depth);
    if (error == JVMTI_ERROR_THREAD_NOT_ALIVE)
        return 0;
    if (error != JVMTI_ERROR_NONE || depth > most)
        return -1;
    kept_ids__note(frames, depth);
    return depth;
}

void sample__send(JNIEnv *jni, struct sample *sample)
{
    // Not on the stack, of which the application's thread may have little left. One more frame shows a cut.
    jint most = (jint)request.most_frames;
    jvmtiFrameInfo *frames = malloc((most + 1) * sizeof(*frames));
    bool withheld = kept_ids__exceed(request.id_bytes);
    jint depth = !frames ? -1 : withheld ? 0 : read_frames(frames, most + 1);
    if (depth < 0) {
        channel__lose(WIRE_LOST_TO_THE_JVM);
    } else {
        sample->head.tid = current_tid();
        sample->head.cut = withheld ? WIRE_CUT_FOR_IDS : depth > most ? WIRE_CUT_AT_DEPTH : WIRE_WHOLE;
        sample->head.depth = depth > most ? most : depth;
        if (!send(jni, sample, frames))
            channel__lose(sample->type == WIRE_ALLOCATION ? WIRE_LOST_ALLOCATIONS : WIRE_LOST_WAITS);
        else if (withheld)
            channel__lose(WIRE_LOST_STACKS);
    }
    free(frames);
    guard__free(sample->class.signature);
}
