// Reads the headers of an ELF file for this CPU. libelf loads a whole section to read any of it, so it is used only for
// data that is known to be small. Other contents are returned as file ranges, to be read on demand.
#pragma once

#include <gelf.h>

#include "base/mem.h"
#include "elf/file_range.h"

#define MAX_SECTION_BYTES (64 * MIB)  // the limit for a section that must be in memory
#define MAX_CODE_COPY_BYTES (2 * MIB) // enough for a C library
#define MAX_CODE_SEGMENTS 8

struct elf_file {
    int fd; // borrowed, and shared with the file ranges
    uint64_t size;
    Elf *elf;
    GElf_Ehdr header;
    size_t section_count; // 0 if the section headers are malformed; a program can run without them
    uint64_t base;        // the lowest load address; tables store 32-bit offsets from it
    struct file_range code[MAX_CODE_SEGMENTS];
    size_t code_count;
};

struct build_id {
    char hex[129]; // empty if there is none
};

// Returns -ENOEXEC if this is not an ELF file for this CPU. Call elf_file__close even after a failure.
int elf_file__open(struct elf_file *file, int fd);
void elf_file__close(struct elf_file *file);

// These return a zeroed header if there is no such section. The range of a zeroed header is empty.
GElf_Shdr elf_file__section_at(const struct elf_file *file, size_t index);
GElf_Shdr elf_file__section_named(const struct elf_file *file, const char *name);
GElf_Shdr elf_file__section_of_type(const struct elf_file *file, uint32_t type);
// A section's contents, decompressed if necessary. Free the result with file_range__free.
struct file_range elf_file__contents(const struct elf_file *file, GElf_Shdr section);
// A section's bytes as stored in the file. The result needs no freeing.
struct file_range elf_file__range(const struct elf_file *file, GElf_Shdr section);

struct file_range elf_file__segment_of_type(const struct elf_file *file, uint32_t type);
// The range from `address` to the end of the PT_LOAD segment that contains it.
struct file_range elf_file__loaded_from(const struct elf_file *file, uint64_t address);

struct build_id elf_file__build_id(const struct elf_file *file);
