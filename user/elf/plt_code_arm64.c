// Decodes PLT entries on arm64: see plt_code.h.
#include "elf/plt_code.h"

#include "elf/code_arm64.h"

#define MAX_ENTRY_INSTRUCTIONS 6
#define ADRP_PAGE_BYTES 4096

static bool is_adrp_x16(uint32_t word)
{
    return (word & 0x9f00001f) == 0x90000010;
}

// An entry is [bti c] adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; [autia1716] br x17.
uint64_t plt_slot_at(const struct file_range *table, uint64_t address, struct span *entry)
{
    uint64_t adrp = instruction_start(address);
    if (instruction_at(table, adrp) == BTI_C)
        adrp += INSTRUCTION_BYTES;
    for (int back = 1; back < MAX_ENTRY_INSTRUCTIONS && !is_adrp_x16(instruction_at(table, adrp)); back++)
        adrp -= INSTRUCTION_BYTES;

    uint32_t page = instruction_at(table, adrp), load = instruction_at(table, adrp + INSTRUCTION_BYTES);
    uint64_t jump = adrp + 3 * INSTRUCTION_BYTES;
    if (is_hint(instruction_at(table, jump)))
        jump += INSTRUCTION_BYTES;
    entry->start = instruction_at(table, adrp - INSTRUCTION_BYTES) == BTI_C ? adrp - INSTRUCTION_BYTES : adrp;
    entry->size = jump + INSTRUCTION_BYTES - entry->start;
    if (!is_adrp_x16(page) || (load & 0xffc003ff) != 0xf9400211 || instruction_at(table, jump) != BR_X17 ||
        !span__has(*entry, address))
        return 0;
    int64_t pages = a64_signed(page, 23, 5) * 4 + a64_field(page, 30, 29);
    return adrp - adrp % ADRP_PAGE_BYTES + pages * ADRP_PAGE_BYTES + a64_field(load, 21, 10) * sizeof(uint64_t);
}
