// The objects that an agent tracks, by slot, with all that is known of them. They are kept here, and not in the JVM,
// so that they outlast it, and their stacks the classes on them.
#pragma once

#include "agent/wire.h"
#include "link/peer.h"

struct survivors;

// Borrows `peer`.
struct survivors *survivors__new(const struct peer *peer);
void survivors__free(struct survivors *survivors);

// For every sample, tracked or not, since it may bring a new level. `event` is its EVENT_ALLOCATION.
void survivors__add(struct survivors *survivors, const struct event *event, const struct wire_allocation *wire);
void survivors__bury(struct survivors *survivors, uint32_t slot, uint64_t time_ns);
void survivors__thin(struct survivors *survivors, struct wire_chance lowered);
// Its time is on the recording's clock.
void survivors__swept(struct survivors *survivors, const struct wire_swept *swept);
// Copies the path. Its objects' ids need be unique only within this JVM, and the first is ignored.
void survivors__set_path(struct survivors *survivors, uint32_t slot, const struct root_path *path);

// Emits what each site retains, if there is news and it is time. Returns how many objects the agent should track at
// the most so that their stacks fit in memory, or 0.
uint32_t survivors__tick(struct survivors *survivors, uint64_t now_ns);
void survivors__emit(struct survivors *survivors, uint64_t now_ns, uint64_t heap_used, bool last);

struct survivor_census {
    size_t tracked, examined;
    bool heap_collected; // the whole of it, during the recording
};

struct survivor_census survivors__census(const struct survivors *survivors);
