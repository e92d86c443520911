// The agent's end of the channel: the shared memory, and the ring buffer in it that carries records to weft.
//
// One lock guards the ring and the tables whose state the ring's records mirror. It is never held across a call into
// the JVM, where a GC or a debugger can stop a thread. weft never takes it.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "agent/jvm.h"
#include "agent/shared_memory.h"

extern struct wire_header *channel;

// Makes the channel. With `request`, a session is wanted from the start.
bool ring_writer__open(const struct wire_request *request);
// Whether some weft holds the channel's file lock.
bool ring_writer__held(void);

void ring_writer__lock(void);
void ring_writer__unlock(void);

// Forgets the records and losses of the session before.
void ring_writer__reset(void);
void ring_writer__count_loss(enum wire_loss loss);

// The bytes that weft has yet to read. Without the lock, this is a hint.
uint64_t ring_writer__used(void);

// A record that is being written.
struct record_builder {
    char *start, *at;
};

// Under the lock. False if the ring has no room for `size` bytes. Samples leave some room for other records. A record
// that is never committed has no effect.
bool record_builder__begin(struct record_builder *builder, enum wire_type type, size_t size);
void record_builder__commit(const struct record_builder *builder);

// Writes the record's fixed struct, except for the wire_record at its start. May be called again to update it.
void record_builder__head(struct record_builder *builder, const void *bytes, size_t size);
void record_builder__bytes(struct record_builder *builder, const void *bytes, size_t size);
// NULL stands for an empty text.
void record_builder__text(struct record_builder *builder, const char *text);
void record_builder__class(struct record_builder *builder, struct class_name name);
size_t text_bytes(const char *text);

static inline size_t class_bytes(struct class_name name)
{
    return 1 + text_bytes(name.signature);
}

// Takes the lock, and sends a record's struct and then `text`, unless that is NULL.
bool ring_writer__send(enum wire_type type, const void *bytes, size_t size, const char *text);

// Wakes the agent's thread. Safe in any callback.
void ring_writer__wake_agent(void);
