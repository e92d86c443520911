#include "machine/pages.h"

#include <string.h>

#include "base/mem.h"

#define PAGE_BYTES 2048 // half of the smallest real one: a miss costs less, and a cache holds more places
#define SLOTS 256
#define KEPT_SLOTS 4096

struct pages {
    const struct memory *memory;
    uint64_t round, oldest_round;
    size_t slot_count; // a power of two
    struct slot {
        uint64_t number, round;
        const struct memory *memory;
        bool readable;
    } *slots;
    uint8_t (*bytes)[PAGE_BYTES];
    struct pages *kept; // made when first asked for
};

static struct pages *with_slots(size_t count)
{
    struct pages *pages = mem_new(struct pages);
    pages->slot_count = count;
    pages->slots = mem_zeroed(count, sizeof(*pages->slots));
    pages->bytes = mem_zeroed(count, sizeof(*pages->bytes));
    return pages;
}

struct pages *pages__new(void)
{
    return with_slots(SLOTS);
}

void pages__free(struct pages *pages)
{
    for (struct pages *next; pages; pages = next) {
        next = pages->kept;
        free(pages->slots);
        free(pages->bytes);
        free(pages);
    }
}

void pages__begin(struct pages *pages, const struct memory *memory)
{
    pages->memory = memory;
    pages->oldest_round = ++pages->round;
}

uint64_t pages__round(const struct pages *pages)
{
    return pages->round;
}

struct pages *pages__since(struct pages *pages, uint64_t round)
{
    if (!pages->kept)
        pages->kept = with_slots(KEPT_SLOTS);
    pages->kept->memory = pages->memory;
    pages->kept->round = pages->round;
    pages->kept->oldest_round = round;
    return pages->kept;
}

const uint8_t *pages__view(struct pages *pages, uint64_t address, size_t *size)
{
    uint64_t number = address / PAGE_BYTES, offset = address % PAGE_BYTES;
    // Neighbours have slots of their own. Where they start depends on the rest, and on whose memory it is.
    uint64_t start = (number / SLOTS ^ (uintptr_t)pages->memory) * 0x9e3779b97f4a7c15ULL >> 40;
    size_t index = (start + number) & (pages->slot_count - 1);
    struct slot *slot = &pages->slots[index];
    if (slot->number != number || slot->memory != pages->memory ||
        slot->round < (slot->readable ? pages->oldest_round : pages->round)) {
        bool readable = memory__read(pages->memory, number * PAGE_BYTES, pages->bytes[index], PAGE_BYTES);
        *slot = (struct slot){ number, pages->round, pages->memory, readable };
    }
    *size = slot->readable ? PAGE_BYTES - offset : 0;
    return pages->bytes[index] + offset;
}

size_t pages__read_some(struct pages *pages, uint64_t address, void *into, size_t size)
{
    size_t done = 0;
    for (size_t part = 1; done < size && part; done += part) {
        const uint8_t *bytes = pages__view(pages, address + done, &part);
        part = part < size - done ? part : size - done;
        memcpy((uint8_t *)into + done, bytes, part);
    }
    return done;
}

char *pages__string(struct pages *pages, uint64_t address, char *into, size_t capacity)
{
    into[pages__read_some(pages, address, into, capacity - 1)] = '\0';
    return into;
}
