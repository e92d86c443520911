#include "insn/remote_mem.h"

#include <string.h>

#include "base/mem.h"

#define PAGE_BYTES 2048 // half the smallest real page: misses are cheaper, and more places fit in the cache
#define SLOTS 256
#define LONG_LIVED_SLOTS 4096

struct remote_mem {
    const struct memory *memory;
    uint64_t generation, oldest_generation;
    size_t slot_count; // a power of two
    struct slot {
        uint64_t number, generation;
        const struct memory *memory;
        uint8_t *bytes; // NULL until the slot is first used
        bool readable;
    } *slots;
    // Handed out in order, so that a cache with few pages in use touches little memory.
    uint8_t (*bytes)[PAGE_BYTES];
    size_t slots_used;
    struct remote_mem *long_lived; // the cache behind remote_mem__since; created on first use
};

static struct remote_mem *with_slots(size_t count)
{
    struct remote_mem *remote = mem_new(struct remote_mem);
    remote->slot_count = count;
    remote->slots = mem_zeroed(count, sizeof(*remote->slots));
    remote->bytes = mem_resize(NULL, count, sizeof(*remote->bytes));
    return remote;
}

struct remote_mem *remote_mem__new(void)
{
    return with_slots(SLOTS);
}

void remote_mem__free(struct remote_mem *remote)
{
    for (struct remote_mem *next; remote; remote = next) {
        next = remote->long_lived;
        free(remote->slots);
        free(remote->bytes);
        free(remote);
    }
}

void remote_mem__begin(struct remote_mem *remote, const struct memory *memory)
{
    remote->memory = memory;
    remote->oldest_generation = ++remote->generation;
}

uint64_t remote_mem__generation(const struct remote_mem *remote)
{
    return remote->generation;
}

struct remote_mem *remote_mem__since(struct remote_mem *remote, uint64_t generation)
{
    if (!remote->long_lived)
        remote->long_lived = with_slots(LONG_LIVED_SLOTS);
    remote->long_lived->memory = remote->memory;
    remote->long_lived->generation = remote->generation;
    remote->long_lived->oldest_generation = generation;
    return remote->long_lived;
}

const uint8_t *remote_mem__view(struct remote_mem *remote, uint64_t address, size_t *size)
{
    uint64_t number = address / PAGE_BYTES, offset = address % PAGE_BYTES;
    // Adjacent pages get adjacent slots. The first slot is a hash of the address's upper bits and of the target.
    uint64_t start = (number / SLOTS ^ (uintptr_t)remote->memory) * 0x9e3779b97f4a7c15ULL >> 40;
    struct slot *slot = &remote->slots[(start + number) & (remote->slot_count - 1)];
    if (!slot->bytes || slot->number != number || slot->memory != remote->memory ||
        slot->generation < (slot->readable ? remote->oldest_generation : remote->generation)) {
        uint8_t *bytes = slot->bytes ? slot->bytes : remote->bytes[remote->slots_used++];
        bool readable = memory__read(remote->memory, number * PAGE_BYTES, bytes, PAGE_BYTES);
        *slot = (struct slot){ number, remote->generation, remote->memory, bytes, readable };
    }
    *size = slot->readable ? PAGE_BYTES - offset : 0;
    return slot->bytes + offset;
}

size_t remote_mem__read_some(struct remote_mem *remote, uint64_t address, void *into, size_t size)
{
    size_t done = 0;
    for (size_t part = 1; done < size && part; done += part) {
        const uint8_t *bytes = remote_mem__view(remote, address + done, &part);
        part = part < size - done ? part : size - done;
        memcpy((uint8_t *)into + done, bytes, part);
    }
    return done;
}

char *remote_mem__string(struct remote_mem *remote, uint64_t address, char *into, size_t capacity)
{
    into[remote_mem__read_some(remote, address, into, capacity - 1)] = '\0';
    return into;
}
