// The way out: counts every event, encodes it, and hands the pieces to the destination on a thread of its own.
#pragma once

#include "model/gaps.h"
#include "recorder/recorder.h"

struct output_writer;

// Borrows `dict`, and `stats`, which it keeps up to date.
struct output_writer *output_writer__new(struct dictionary *dict, const struct recorder_options *options,
                                         struct recorder_stats *stats);
void output_writer__free(struct output_writer *output);
// Takes it over.
void output_writer__set_chunk_sink(struct output_writer *output, struct chunk_sink *chunk_sink);

struct event_sink output_writer__sink(struct output_writer *output);
// These two are of the recording as a whole. A setting is repeated in every chunk.
void output_writer__count_loss(struct output_writer *output, enum loss_reason reason, uint64_t count);
PRINTF_LIKE(3) void output_writer__set(struct output_writer *output, const char *name, const char *format, ...);
// As process_sink__open_gap and process_sink__close_gap, for the recording as a whole.
PRINTF_LIKE(4)
void output_writer__open_gap(struct output_writer *output, const char *topic, const char *affects, const char *format,
                             ...);
void output_writer__close_gap(struct output_writer *output, const char *topic);

// False while the destination is too far behind to be given more. Events then wait in memory, up to a bound.
bool output_writer__ready(struct output_writer *output);
// Lowers that bound to `bytes`, or puts it back.
void output_writer__limit(struct output_writer *output, size_t bytes);
// Whether the chunk has lasted its time, is large enough, or was given up by the destination.
bool output_writer__chunk_is_due(const struct output_writer *output, uint64_t now_ns);
// Makes the chunk due, and dates the next one so much later.
void output_writer__step_clock(struct output_writer *output, int64_t ahead_ns);
void output_writer__flush(struct output_writer *output, uint64_t now_ns, enum jfr_flush_kind flush_kind);
// The destination's first failure, if there was one.
int output_writer__failure(struct output_writer *output, struct error *error);
// Waits for all to be written, and closes the destination.
int output_writer__close(struct output_writer *output, struct error *error);
