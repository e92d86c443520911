// The call-frame information of one function: its FDE, and the CIE that goes with it.
#pragma once

#include "base/buffer.h"
#include "elf/file_range.h"
#include "elf/span.h"
#include "native/rule_builder.h"

struct cfi_section {
    struct file_range range;
    bool is_debug_frame; // rather than .eh_frame
};

// Zero it before the first read; it can be read into again.
struct cfi_entry {
    struct span function;
    size_t step_count;  // at how many addresses its rules change
    uint64_t last_step; // or the function's start

    struct buffer image; // an ELF file whose .eh_frame has these two records alone
    bool harmless;
};

// Where the record after the one at `position` starts, or 0 at the end.
uint64_t cfi_section__next(const struct cfi_section *section, uint64_t position);

// False unless a well-formed FDE is at `position`.
bool cfi_entry__read(struct cfi_entry *entry, const struct cfi_section *section, uint64_t position);
bool cfi_entry__rule(const struct cfi_entry *entry, uint64_t address, struct rule_builder *builder);
void cfi_entry__free(struct cfi_entry *entry);
