// Decodes the records of one agent session into events. The records are untrusted input, and nothing here touches the
// shared memory.
#pragma once

#include "agent_client/java_threads.h"
#include "agent_client/live_objects.h"
#include "agent_client/stack_copies.h"

// The agent's answer to a stack request. Borrowed for the call.
struct java_stack {
    uint32_t serial;
    enum wire_answer answer;
    const struct frame *const *frames;
    size_t depth;
};

struct decoder_hooks {
    void (*on_java_stack)(void *context, const struct java_stack *stack);
    void (*on_searched)(void *context, const struct wire_searched *search);
    void *context;
};

struct decoder;

// Borrows `decoding`.
struct decoder *decoder__new(const struct decoder_context *decoding, struct decoder_hooks hooks);
void decoder__free(struct decoder *decoder);

// Optional before decoder__take: `bytes` are the whole records that will be taken next. Without this, a sample that has
// a copy of its stack instead of frames gets a marker. Returns what stack_copies__walk does.
size_t decoder__look_ahead(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t now_ns);
// `bytes` is a private copy of one whole record. A record of an unknown type is skipped, and so is anything after the
// known fields. Returns false if the record is malformed; the decoder stays usable.
bool decoder__take(struct decoder *decoder, const void *bytes, size_t size, uint64_t now_ns);

// These are borrowed.
struct stack_copies *decoder__stack_copies(const struct decoder *decoder);
struct live_objects *decoder__live_objects(const struct decoder *decoder);
struct java_threads *decoder__threads(const struct decoder *decoder);
