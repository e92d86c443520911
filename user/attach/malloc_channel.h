// weft's end of the channel to the malloc hooks in a JVM (agent/malloc_protocol.h). One recording at a time holds it.
#pragma once

#include <sys/types.h>

#include "agent/malloc_protocol.h"

struct malloc_link {
    int fd;
    struct malloc_channel *channel; // NULL while closed. The JVM can change any of it at any moment.
};

// Opens the channel of this weft's own build, unless it is open. `proc` is the JVM's /proc directory, and `inner_pid`
// its pid in its own namespace. Returns whether it is open.
bool malloc_link__find(struct malloc_link *link, int proc, pid_t inner_pid);
// Ends the session, if this link began one, and releases the locks.
void malloc_link__close(struct malloc_link *link, bool has_session);

// A caller that `yields` gives way to any recording that does not. After a failure, a caller that does not yield is
// seen as waiting for as long as the link stays open.
bool malloc_link__lock(const struct malloc_link *link, bool yields);
bool malloc_link__is_wanted(const struct malloc_link *link);
// With the lock held: asks for a session, and returns its number.
uint32_t malloc_link__begin(const struct malloc_link *link, uint64_t interval);
