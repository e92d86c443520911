// The agent's end of the memory that it shares with the collector.
//
// One lock guards the ring and the tables whose state the ring's records mirror. It is never held across a call into
// the JVM, where a thread can be stopped for a collection or by a debugger, and the collector has no part in it.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "agent/jvm.h"
#include "agent/wire.h"

extern struct wire_header *channel;

// Makes the channel. With `request`, a session is wanted from the start.
bool channel__open(const struct wire_request *request);
// Whether some collector holds the channel.
bool channel__held(void);

void channel__lock(void);
void channel__unlock(void);

// Forgets the records and losses of the session before.
void channel__reset(void);
void channel__lose(enum wire_loss loss);

// A record that is being written.
struct draft {
    char *start, *at;
};

// Under the lock. False if the ring has no room for `size` bytes. Samples leave some room for other records.
// A draft that is never committed has no effect.
bool draft__begin(struct draft *draft, enum wire_type type, size_t size);
void draft__commit(const struct draft *draft);

// Adds a record's struct, which comes first, but for the wire_record that draft__begin has written.
void draft__head(struct draft *draft, const void *bytes, size_t size);
void draft__bytes(struct draft *draft, const void *bytes, size_t size);
// NULL stands for an empty text.
void draft__text(struct draft *draft, const char *text);
void draft__class(struct draft *draft, struct class_name name);
size_t text_bytes(const char *text);

static inline size_t class_bytes(struct class_name name)
{
    return 1 + text_bytes(name.signature);
}

// Takes the lock, and sends a record's struct and then `text`, unless that is NULL.
bool channel__send(enum wire_type type, const void *bytes, size_t size, const char *text);

// Wakes the agent's thread. Safe in any callback.
void channel__ring(void);
// Sleeps while `word` has the value `seen`, for at most `timeout_ns` unless that is 0. May return early.
void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t timeout_ns);
void futex_wake(_Atomic uint32_t *word);
