// Encodes events as JFR chunks in memory, and hands out the bytes flush by flush. Every chunk defines all the constants
// that it refers to, so each can be read alone.
#pragma once

#include "base/buffer.h"
#include "model/event.h"

#define JFR_HEADER_SIZE 68

// What one flush adds to the open chunk. After its bytes and its header are in place, the chunk is valid.
struct jfr_flush {
    struct buffer bytes;             // to append; a chunk's first flush starts with the header
    uint8_t header[JFR_HEADER_SIZE]; // the chunk's header from now on, in state 0
    bool starts_chunk, ends_chunk, ends_recording;
    uint64_t chunk_start_ns, chunk_end_ns; // since 1970
    uint32_t next_id;                      // above every id so far; set by the owner of the dictionary
};

enum jfr_flush_kind { JFR_FLUSH, JFR_END_CHUNK, JFR_END_RECORDING };

struct jfr_writer;

// `epoch_offset_ns` turns the times of events into nanoseconds since 1970.
struct jfr_writer *jfr_writer__new(uint64_t start_ns, int64_t epoch_offset_ns);
void jfr_writer__free(struct jfr_writer *writer);
// Adds `ns` to every tick, and changes no time. The JDK reads all chunks by the first one's clock, so a repository
// keeps its ticks running across reboots. Call it before the first event.
void jfr_writer__shift_ticks(struct jfr_writer *writer, int64_t ns);
// Moves the start of the first chunk. Call it before the first flush. Earlier events keep their times.
void jfr_writer__start_at(struct jfr_writer *writer, uint64_t start_ns);
// Follows a jump of the wall clock: times from `from_ns` on are dated `ahead_ns` later. Call it right after a flush at
// `from_ns` that ended a chunk.
void jfr_writer__step_clock(struct jfr_writer *writer, uint64_t from_ns, int64_t ahead_ns);
// Makes the context a part of each event that has a stack, which other tools need in order to see it; see
// jfr_context_fields. That costs up to 7 bytes for each event without a context. Returns false, and does nothing, after
// a flush or such an event.
bool jfr_writer__put_context_in_events(struct jfr_writer *writer);
// The same, with a further field contextId for Pyroscope: the id of the event's label set, or 0. Call it first.
void jfr_writer__put_context_ids_in_events(struct jfr_writer *writer);

// The objects that the event points to must stay valid until the next flush. After a flush that ends a chunk, the next
// chunk starts at the same time.
void jfr_writer__event(struct jfr_writer *writer, const struct event *event);
struct jfr_flush *jfr_writer__flush(struct jfr_writer *writer, uint64_t now_ns, enum jfr_flush_kind flush_kind);
// The size of the open chunk, including the bytes that are not yet flushed.
size_t jfr_writer__chunk_size(const struct jfr_writer *writer);

void jfr_flush__free(struct jfr_flush *flush);
