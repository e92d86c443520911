// An index from address to FDE in .eh_frame or .debug_frame. It takes 8 bytes per function, and comes from
// .eh_frame_hdr or else from a scan of the section.
#pragma once

#include "elf/elf_file.h"
#include "native/cfi_entry.h"

#define MAX_LOADED_INDEX_BYTES (512 * KIB) // a larger .eh_frame_hdr is searched in the file

struct cfi_table;

// Both borrow the file's descriptor, and return NULL if the file has no such CFI. A separate debug file has the same
// addresses as its program but not always the same `base`, so pass the program's.
struct cfi_table *cfi_table__from_eh_frame(const struct elf_file *file);
struct cfi_table *cfi_table__from_debug_frame(const struct elf_file *file, uint64_t base);
// The functions below accept NULL.
void cfi_table__free(struct cfi_table *table);
size_t cfi_table__bytes(const struct cfi_table *table);
// Reads the FDE that covers `address`.
bool cfi_table__find(const struct cfi_table *table, uint64_t address, struct cfi_entry *entry);
