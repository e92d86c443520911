// The headers of an ELF file for this CPU. libelf reads whole whatever it is asked about, so it is asked only about
// what is known to be small; the rest is handed out as extents.
#pragma once

#include <gelf.h>

#include "base/mem.h"
#include "elf/file_range.h"

#define MAX_SECTION_BYTES (64 * MIB)  // of any that has to be in memory
#define MAX_CODE_COPY_BYTES (2 * MIB) // enough for a C library
#define MAX_CODE_SEGMENTS 8

struct elf_file {
    int fd; // borrowed, also by the extents
    uint64_t size;
    Elf *elf;
    GElf_Ehdr header;
    size_t section_count; // 0 if the sections make no sense: a program runs without them
    uint64_t base;        // the lowest address that it loads. Tables count from here, in 32 bits
    struct file_range code[MAX_CODE_SEGMENTS];
    size_t code_count;
};

struct build_id {
    char hex[129]; // empty if there is none
};

// -ENOEXEC if it is not such a file. Close it either way.
int elf_file__open(struct elf_file *file, int fd);
void elf_file__close(struct elf_file *file);

// A section's header is zeroed if there is no such section, and the extent of such a header is empty.
GElf_Shdr elf_file__section_at(const struct elf_file *file, size_t index);
GElf_Shdr elf_file__section_named(const struct elf_file *file, const char *name);
GElf_Shdr elf_file__section_of_type(const struct elf_file *file, uint32_t type);
// Inflates a compressed section, in which case the extent must be freed.
struct file_range elf_file__contents(const struct elf_file *file, GElf_Shdr section);
// The same for a section that is never compressed. Needs no freeing.
struct file_range elf_file__range(const struct elf_file *file, GElf_Shdr section);

struct file_range elf_file__segment_of_type(const struct elf_file *file, uint32_t type);
// From `address` to the end of the segment that loads it.
struct file_range elf_file__loaded_from(const struct elf_file *file, uint64_t address);

struct build_id elf_file__build_id(const struct elf_file *file);
