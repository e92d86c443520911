// Turns the records of one session into events. They are hostile input; nothing here touches the channel or the JVM.
#pragma once

#include "agent_client/java_threads.h"
#include "agent_client/live_objects.h"

// What the agent has found of the thread that a question was about. Borrowed for the call.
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

// `bytes` is one whole record that nobody else can change. False if it is malformed; the decoder stays usable.
bool decoder__take(struct decoder *decoder, const void *bytes, size_t size, uint64_t now_ns);

// Both are borrowed.
struct live_objects *decoder__live_objects(const struct decoder *decoder);
struct java_threads *decoder__threads(const struct decoder *decoder);
