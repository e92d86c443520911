// What the agent's channels have in common: a sealed memfd that weft maps and locks, and futexes in it.
#pragma once

#include "agent/protocol.h"

// Creates and maps a memfd whose size cannot change. Returns NULL on failure.
void *memfd_share(const char *name, size_t size, int *fd);
// Whether some weft holds the memfd's file lock.
bool memfd_is_held(int fd);
void read_own_build_id(uint8_t id[WIRE_BUILD_ID_BYTES]);

// Sleeps while `word` has the value `seen`, for at most `timeout_ns` unless that is 0. May return early.
void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t timeout_ns);
void futex_wake(_Atomic uint32_t *word);
