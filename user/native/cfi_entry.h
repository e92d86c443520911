// Parses the DWARF call-frame information (CFI) of one function, an FDE with its CIE, and derives the unwind rule for
// an address in it.
#pragma once

#include "base/buffer.h"
#include "elf/file_range.h"
#include "elf/span.h"
#include "native/rule_builder.h"

struct cfi_section {
    struct file_range range;
    bool is_debug_frame; // otherwise .eh_frame
};

// Zero the struct before the first read. It can be reused for further reads.
struct cfi_entry {
    struct span function;
    size_t row_count;  // at how many addresses the FDE's rules change; counted on arm64 only
    uint64_t last_row; // the last of those addresses, or the function's start

    struct buffer image; // an ELF file whose .eh_frame has only these two records
    bool is_safe_for_libdw;
};

// The position of the record after the one at `position`, or 0 at the end of the section.
uint64_t cfi_section__next(const struct cfi_section *section, uint64_t position);

// Returns false unless a well-formed FDE is at `position`.
bool cfi_entry__read(struct cfi_entry *entry, const struct cfi_section *section, uint64_t position);
bool cfi_entry__rule(const struct cfi_entry *entry, uint64_t address, struct rule_builder *builder);
void cfi_entry__free(struct cfi_entry *entry);
