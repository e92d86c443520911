// A page cache of a target's memory, which turns many small reads into a few system calls. Cached pages are used until
// the next remote_mem__begin.
#pragma once

#include <string.h>

#include "host/memory.h"

#define WORD 8 // the size of a target's pointers and stack slots

struct remote_mem;

struct remote_mem *remote_mem__new(void);
void remote_mem__free(struct remote_mem *remote);

// Invalidates the cache and starts a new generation: no later read returns older data than this call. Borrows `memory`.
void remote_mem__begin(struct remote_mem *remote, const struct memory *memory);

// A number that identifies the latest remote_mem__begin.
uint64_t remote_mem__generation(const struct remote_mem *remote);
// Returns a second, larger cache of the same memory, whose pages may be as old as `generation`. Use it for bytes that
// are known not to have changed since then. It is valid until the next call.
struct remote_mem *remote_mem__since(struct remote_mem *remote, uint64_t generation);

// Returns the bytes from `address` to the end of its page, valid until the next read. `*size` is 0 if they are
// unreadable.
const uint8_t *remote_mem__view(struct remote_mem *remote, uint64_t address, size_t *size);
// Returns how many bytes were read before the first unreadable page.
size_t remote_mem__read_some(struct remote_mem *remote, uint64_t address, void *into, size_t size);
// Copies a C string, truncated to fit. The result is empty if the address cannot be read.
char *remote_mem__string(struct remote_mem *remote, uint64_t address, char *into, size_t capacity);

static inline bool remote_mem__read(struct remote_mem *remote, uint64_t address, void *into, size_t size)
{
    size_t room = 0;
    const uint8_t *bytes = size ? remote_mem__view(remote, address, &room) : into;
    if (room < size)
        return remote_mem__read_some(remote, address, into, size) == size;
    memmove(into, bytes, size);
    return true;
}

// Reads an unsigned number of up to 8 bytes. Returns 0 if it cannot be read.
static inline uint64_t remote_mem__number(struct remote_mem *remote, uint64_t address, size_t size)
{
    uint64_t number = 0;
    return remote_mem__read(remote, address, &number, size) ? number : 0;
}

static inline uint64_t remote_mem__word(struct remote_mem *remote, uint64_t address)
{
    return remote_mem__number(remote, address, sizeof(uint64_t));
}

static inline int32_t remote_mem__int(struct remote_mem *remote, uint64_t address)
{
    return (int32_t)remote_mem__number(remote, address, sizeof(int32_t));
}

static inline uint16_t remote_mem__short(struct remote_mem *remote, uint64_t address)
{
    return (uint16_t)remote_mem__number(remote, address, sizeof(uint16_t));
}
