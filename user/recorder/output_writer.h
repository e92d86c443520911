// The asynchronous JFR output of a recording. It counts and encodes each event on weft's main thread, and writes the
// flushes to a chunk sink on a worker thread. If the sink falls too far behind, events are dropped and counted as a
// loss.
#pragma once

#include "model/gaps.h"
#include "recorder/recorder.h"

struct output_writer;

// Borrows `dict`, and `stats`, which it keeps up to date.
struct output_writer *output_writer__new(struct dictionary *dict, const struct recorder_options *options,
                                         struct recorder_stats *stats);
void output_writer__free(struct output_writer *output);
// Takes ownership of `chunk_sink`.
void output_writer__set_chunk_sink(struct output_writer *output, struct chunk_sink *chunk_sink);
// Begins the recording's length now, since readers divide by it to get rates. Call it before the first flush.
void output_writer__start(struct output_writer *output);
// Samples and waits from after `end_ns` are left out from now on.
void output_writer__end(struct output_writer *output, uint64_t end_ns);

// See jfr_writer__put_context_in_events.
void output_writer__put_context_in_events(struct output_writer *output);
struct event_sink output_writer__sink(struct output_writer *output);
// A loss and a setting of the recording as a whole. A setting is repeated in every chunk.
void output_writer__count_loss(struct output_writer *output, enum loss_reason reason, uint64_t count);
PRINTF_LIKE(3) void output_writer__set(struct output_writer *output, const char *name, const char *format, ...);
// As process_sink__open_gap and process_sink__close_gap, for the recording as a whole.
PRINTF_LIKE(4)
void output_writer__open_gap(struct output_writer *output, const char *topic, const char *affects, const char *format,
                             ...);
void output_writer__close_gap(struct output_writer *output, const char *topic);

// Returns false while the chunk sink is too far behind to take another flush. Events then wait in memory, up to a
// limit.
bool output_writer__ready(struct output_writer *output);
// Sets that limit to `bytes`, but never above its default.
void output_writer__limit(struct output_writer *output, size_t bytes);
// Whether the chunk should end: it is old enough or large enough, the chunk sink has discarded it, or the clock has
// jumped.
bool output_writer__chunk_is_due(const struct output_writer *output, uint64_t now_ns);
// Follows a jump of the wall clock: makes the chunk due, and dates the next one `ahead_ns` later.
void output_writer__step_clock(struct output_writer *output, int64_t ahead_ns);
void output_writer__flush(struct output_writer *output, uint64_t now_ns, enum jfr_flush_kind flush_kind);
// Returns the chunk sink's first error, or 0.
int output_writer__failure(struct output_writer *output, struct error *error);
// Waits until every flush is written, and closes the chunk sink.
int output_writer__close(struct output_writer *output, struct error *error);
