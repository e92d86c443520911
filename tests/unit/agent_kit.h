// A decoder with a recording behind it, and records to feed it.
#pragma once

#include "agent_client/decoder.h"
#include "base/buffer.h"

#define KIT_NOW_NS 1000000000000ULL
#define KIT_TID_SHIFT 1000 // from the JVM's thread ids to weft's; the JVM's thread 13 is gone

struct agent_kit {
    struct dictionary *dict;
    struct decoder_context decoding;
    struct decoder *decoder;
    ARRAY(struct event) events; // without their paths
};

void agent_kit__open(struct agent_kit *kit, uint64_t interval, uint32_t live_objects);
// Returns how many entries the dictionary still has after two sweeps.
size_t agent_kit__close(struct agent_kit *kit);

// These append to a record, whose size is set when it is sent.
void record__text(struct buffer *record, const char *text);
void record__class(struct buffer *record, bool bootstrap, const char *signature);
// Frees the record.
bool agent_kit__send(struct agent_kit *kit, struct buffer *record);
