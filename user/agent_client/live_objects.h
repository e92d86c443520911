// weft's table of the objects that an agent tracks, by slot, and their totals for each allocation site. The records are
// stored in weft, so that they survive a JVM crash, and their stacks stay named after classes are unloaded.
#pragma once

#include "agent/protocol.h"
#include "agent_client/decoder_context.h"

struct live_objects;

// Borrows `decoding`.
struct live_objects *live_objects__new(const struct decoder_context *decoding);
void live_objects__free(struct live_objects *live_objects);

// Call it for every allocation sample, tracked or not, since any may raise the level. `event` is its EVENT_ALLOCATION.
void live_objects__add(struct live_objects *live_objects, const struct event *event,
                       const struct wire_allocation *wire);
void live_objects__on_freed(struct live_objects *live_objects, uint32_t slot, uint64_t time_ns);
void live_objects__thin(struct live_objects *live_objects, struct wire_chance lowered);
// The time in `swept` must be on the recording's clock.
void live_objects__swept(struct live_objects *live_objects, const struct wire_swept *swept);
// Copies the path. Its objects' ids need be unique only within this JVM, and the first is ignored.
void live_objects__set_path(struct live_objects *live_objects, uint32_t slot, const struct root_path *path);

// Emits what each site retains, if there has been a sweep and a report is due. Returns the most objects that the agent
// should track so that their stacks fit in weft's memory, or 0 for no limit.
uint32_t live_objects__tick(struct live_objects *live_objects, uint64_t now_ns);
void live_objects__emit(struct live_objects *live_objects, uint64_t now_ns, uint64_t heap_used, bool last);

struct live_summary {
    size_t tracked, examined;
    bool heap_collected; // the whole of it, during the recording
};

struct live_summary live_objects__summary(const struct live_objects *live_objects);
