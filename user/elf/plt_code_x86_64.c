// Decodes PLT entries on x86-64: see plt_code.h.
#include "elf/plt_code.h"

#include <string.h>

#define MAX_ENTRY_BYTES 16

// Not every linker sets sh_entsize. A short entry is the jump and two bytes of padding.
static size_t entry_size(const struct file_range *table)
{
    uint8_t first[8];
    bool is_short = file_range__read(table, 0, first, sizeof(first)) && memcmp(first, "\xff\x25", 2) == 0 &&
                    memcmp(first + 6, "\x66\x90", 2) == 0;
    return is_short ? sizeof(first) : MAX_ENTRY_BYTES;
}

// An entry is [endbr64] [mov $index, %r11d] [bnd] jmp *slot(%rip).
uint64_t plt_slot_at(const struct file_range *table, uint64_t address, struct span *entry)
{
    size_t size = entry_size(table);
    *entry = (struct span){ address - (address - table->address) % size, size };
    uint8_t code[MAX_ENTRY_BYTES + 1] = { 0 };
    file_range__read_some(table, entry->start - table->address, code, size);
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    at += memcmp(code + at, "\x41\xbb", 2) == 0 ? 6 : 0;
    at += code[at] == 0xf2;
    if (memcmp(code + at, "\xff\x25", 2) != 0)
        return 0;

    int32_t distance;
    memcpy(&distance, code + at + 2, sizeof(distance));
    return entry->start + at + 2 + sizeof(distance) + distance;
}
