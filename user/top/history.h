// The last minutes of a recording, as whole chunks in memory. The recorder's output thread adds to it, and any other
// thread may read it.
#pragma once

#include "jfr/chunk_sink.h"

#define HISTORY_NS (300 * SECOND)
#define HISTORY_BYTES (32 * MIB)

struct history;

// The newest chunk is kept even if it alone exceeds a limit.
int history__new(uint64_t max_ns, size_t max_bytes, struct history **result, struct error *error);
void history__free(struct history *history);

// Borrowed. Closing it only marks the recording as ended.
struct chunk_sink *history__sink(struct history *history);
// An eventfd that is signalled after each chunk, and at the end.
int history__wake_fd(const struct history *history);

struct history_state {
    uint64_t start_ns, end_ns; // since 1970; 0 while it is empty
    bool has_ended;
};
struct history_state history__state(struct history *history);

// Chunks are numbered from 1. Copies the first chunk whose number is above `after` and that ends after `from_ns` into
// `bytes`, and returns its number, or 0 if there is none.
uint64_t history__next(struct history *history, uint64_t after, uint64_t from_ns, struct buffer *bytes);
// All of it as one flush that ends a recording, or NULL if it is empty. The caller frees it.
struct jfr_flush *history__recording(struct history *history);
