// Finds a function's call-frame information in .eh_frame or .debug_frame, at 8 bytes of memory for each function.
#pragma once

#include "elf/elf_file.h"
#include "native/cfi_entry.h"

#define MAX_LOADED_INDEX_BYTES (512 * KIB) // a larger .eh_frame_hdr is searched in the file

struct cfi_table;

// Both give NULL if the file has none, and borrow its descriptor. A separate debug file has the addresses of its
// program, but not always its `base`.
struct cfi_table *cfi_table__from_eh_frame(const struct elf_file *file);
struct cfi_table *cfi_table__from_debug_frame(const struct elf_file *file, uint64_t base);
// These accept NULL.
void cfi_table__free(struct cfi_table *table);
size_t cfi_table__bytes(const struct cfi_table *table);
// Reads the entry that covers `address`.
bool cfi_table__find(const struct cfi_table *table, uint64_t address, struct cfi_entry *entry);
