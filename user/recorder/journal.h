// The way out: counts every event, encodes it, and hands the pieces to the destination on a thread of its own.
#pragma once

#include "profile/gaps.h"
#include "recorder/recorder.h"

struct journal;

// Borrows `profile`, and `tally`, which it keeps up to date.
struct journal *journal__new(struct profile *profile, const struct recorder_options *options, struct tally *tally);
void journal__free(struct journal *journal);
// Takes it over.
void journal__set_destination(struct journal *journal, struct jfr_destination *destination);

struct event_sink journal__sink(struct journal *journal);
// These two are of the recording as a whole. A setting is repeated in every chunk.
void journal__lose(struct journal *journal, const char *reason, uint64_t count);
PRINTF_LIKE(3) void journal__set(struct journal *journal, const char *name, const char *format, ...);
// As feed__open_gap and feed__close_gap, for the recording as a whole.
PRINTF_LIKE(4)
void journal__open_gap(struct journal *journal, const char *topic, const char *affects, const char *format, ...);
void journal__close_gap(struct journal *journal, const char *topic);

// False while the destination is too far behind to be given more. Events then wait in memory, up to a bound.
bool journal__ready(struct journal *journal);
// Lowers that bound to `bytes`, or puts it back.
void journal__limit(struct journal *journal, size_t bytes);
// Whether the chunk has lasted its time, is large enough, or was given up by the destination.
bool journal__chunk_is_due(const struct journal *journal, uint64_t now_ns);
// Makes the chunk due, and dates the next one so much later.
void journal__step_clock(struct journal *journal, int64_t ahead_ns);
void journal__cut(struct journal *journal, uint64_t now_ns, enum jfr_cut cut);
// The destination's first failure, if there was one.
int journal__failure(struct journal *journal, struct error *error);
// Waits for all to be written, and closes the destination.
int journal__close(struct journal *journal, struct error *error);
