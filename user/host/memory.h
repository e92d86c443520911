// The interface for reading another process's memory. Every read goes through it, so that tests can supply a fake.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct memory_range {
    uint64_t address;
    void *into;
    size_t size;
    bool ok; // set by the read
};

struct memory {
    // Reads the ranges in order, in as few system calls as it can. Safe on any thread.
    void (*read)(void *context, struct memory_range *ranges, size_t count);
    void *context;
};

static inline bool memory__read(const struct memory *memory, uint64_t address, void *into, size_t size)
{
    struct memory_range range = { .address = address, .into = into, .size = size };
    memory->read(memory->context, &range, 1);
    return range.ok;
}
