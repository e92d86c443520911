// The channels (shared memfds) of all the weft agents in one JVM. An agent cannot be unloaded, so a JVM gains one for
// each build of weft that attaches to it.
//
// Only one agent at a time can hold the JVM's allocation sampler. So a recording locks every channel of the set,
// though it uses only one, and recordings of different builds take turns just as those of one build do.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "agent/protocol.h"

#define MAX_AGENTS 16 // weft loads no further agent into a JVM that has this many

struct channel {
    int fd;
    struct wire_header *header; // the JVM can change any of it at any moment
};

struct channel_set {
    struct channel items[MAX_AGENTS];
    size_t count;
};

// Opens an entry of /proc/PID/fd for reading and writing, if it is a sealed memfd of that name and size; otherwise -1.
int channel_open_memfd(int dir, const char *entry, const char *name, size_t size);

// Whether the agent is the build that this weft embeds.
bool channel__is_own(const struct channel *channel);
void channel__wake_agent(const struct channel *channel);
// Gives the ring's pages, which count against the JVM, back to the kernel. No session may be running.
void channel__free_ring(const struct channel *channel);

// Replaces the set with the channels among the first `max` descriptors of the process whose /proc directory is `proc`.
void channel_set__find(struct channel_set *set, int proc, size_t max);
// Also releases the locks. Leaves the set empty.
void channel_set__close(struct channel_set *set);

bool channel_set__has_own(const struct channel_set *set);
// False if another recording has seen more agents in the JVM than the set has.
bool channel_set__is_complete(const struct channel_set *set);
// This weft's own agent, or else the one that has most of `features`. The set must not be empty.
const struct channel *channel_set__choose(const struct channel_set *set, uint32_t features);

// Locks all the channels or none. A caller that `yields` gives way to any recording that does not.
// Returns -EAGAIN if the recording that launched the JVM is about to claim them, and -EBUSY if another recording holds
// them or waits for them; `*holder` is then the pid of the last holder. After -EBUSY, a caller that does not yield is
// seen as waiting for as long as the set stays open.
int channel_set__lock(const struct channel_set *set, bool yields, uint32_t *holder);
void channel_set__unlock(const struct channel_set *set);
// Whether a recording that does not yield holds any of the channels.
bool channel_set__is_taken(const struct channel_set *set);
// Whether another recording waits for any of the channels.
bool channel_set__is_wanted(const struct channel_set *set);

// With the set locked: ends any session that an earlier recording left running on another agent than `chosen`.
// Returns true once all those agents are idle, and so have released the allocation sampler.
bool channel_set__stop_others(const struct channel_set *set, const struct channel *chosen);
