#include "machine/pages.h"

#include <string.h>

#include "base/mem.h"

#define PAGE_BYTES 4096
#define SLOTS 128

struct pages {
    const struct memory *memory;
    uint64_t round;
    struct slot {
        uint64_t number, round;
        bool readable;
    } slots[SLOTS];
    uint8_t bytes[SLOTS][PAGE_BYTES];
};

struct pages *pages__new(void)
{
    return mem_new(struct pages);
}

void pages__free(struct pages *pages)
{
    free(pages);
}

void pages__begin(struct pages *pages, const struct memory *memory)
{
    pages->memory = memory;
    pages->round++;
}

static const uint8_t *page(struct pages *pages, uint64_t number)
{
    size_t index = (number ^ number / SLOTS) % SLOTS;
    struct slot *slot = &pages->slots[index];
    if (slot->round != pages->round || slot->number != number) {
        bool readable = memory__read(pages->memory, number * PAGE_BYTES, pages->bytes[index], PAGE_BYTES);
        *slot = (struct slot){ number, pages->round, readable };
    }
    return slot->readable ? pages->bytes[index] : NULL;
}

size_t pages__read_some(struct pages *pages, uint64_t address, void *into, size_t size)
{
    size_t done = 0;
    const uint8_t *bytes;
    while (done < size && (bytes = page(pages, (address + done) / PAGE_BYTES))) {
        size_t offset = (address + done) % PAGE_BYTES;
        size_t part = size - done < PAGE_BYTES - offset ? size - done : PAGE_BYTES - offset;
        memcpy((uint8_t *)into + done, bytes + offset, part);
        done += part;
    }
    return done;
}

char *pages__string(struct pages *pages, uint64_t address, char *into, size_t capacity)
{
    into[pages__read_some(pages, address, into, capacity - 1)] = '\0';
    return into;
}
