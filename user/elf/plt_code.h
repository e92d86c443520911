// Decodes a PLT entry, for each CPU. With every linker, an entry jumps through a slot of the global offset table (GOT).
#pragma once

#include "elf/file_range.h"
#include "elf/span.h"

// Finds the entry that contains `address`, and returns the address of its GOT slot, or 0.
uint64_t plt_slot_at(const struct file_range *table, uint64_t address, struct span *entry);
