// Many small reads of a target for the price of a few: whole pages are fetched, and kept until the next pages__begin.
#pragma once

#include <string.h>

#include "host/memory.h"

#define WORD 8 // bytes of a target's pointers and stack slots

struct pages;

struct pages *pages__new(void);
void pages__free(struct pages *pages);

// Forgets every page. What is read from now on is no older than this call. Borrows `memory`.
void pages__begin(struct pages *pages, const struct memory *memory);

// Tells this pages__begin from all others.
uint64_t pages__round(const struct pages *pages);
// For bytes that have not changed since that round: a larger cache of the same memory, whose pages may be as old.
// It is borrowed until the next call.
struct pages *pages__since(struct pages *pages, uint64_t round);

// The rest of a page, good until the next read. Its size is 0 if it cannot be read.
const uint8_t *pages__view(struct pages *pages, uint64_t address, size_t *size);
// Returns how many bytes it could read before the first page that it could not.
size_t pages__read_some(struct pages *pages, uint64_t address, void *into, size_t size);
// Copies a C string, cut to fit. It is empty if it cannot be read.
char *pages__string(struct pages *pages, uint64_t address, char *into, size_t capacity);

static inline bool pages__read(struct pages *pages, uint64_t address, void *into, size_t size)
{
    size_t room = 0;
    const uint8_t *bytes = size ? pages__view(pages, address, &room) : into;
    if (room < size)
        return pages__read_some(pages, address, into, size) == size;
    memmove(into, bytes, size);
    return true;
}

// An unsigned number of up to 8 bytes; 0 if it cannot be read.
static inline uint64_t pages__number(struct pages *pages, uint64_t address, size_t size)
{
    uint64_t number = 0;
    return pages__read(pages, address, &number, size) ? number : 0;
}

static inline uint64_t pages__word(struct pages *pages, uint64_t address)
{
    return pages__number(pages, address, sizeof(uint64_t));
}

static inline int32_t pages__int(struct pages *pages, uint64_t address)
{
    return (int32_t)pages__number(pages, address, sizeof(int32_t));
}

static inline uint16_t pages__short(struct pages *pages, uint64_t address)
{
    return (uint16_t)pages__number(pages, address, sizeof(uint16_t));
}
