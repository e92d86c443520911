#include "symbols/table_sizes.h"

#include <sys/param.h>

#include "native/cfi_table.h"

#define USUAL_COMPRESSION 12 // xz's usual ratio on symbols, and above zlib's on any section

static size_t capped(uint64_t size)
{
    return MIN(size, MAX_SECTION_BYTES);
}

static size_t size_of(const struct elf_file *file, const char *name)
{
    return capped(elf_file__range(file, elf_file__section_named(file, name)).size);
}

static size_t entries_size(const struct elf_file *file, uint32_t type)
{
    return capped(elf_file__range(file, elf_file__section_of_type(file, type)).size);
}

static size_t names_size(const struct elf_file *file, uint32_t type)
{
    return capped(
        elf_file__range(file, elf_file__section_at(file, elf_file__section_of_type(file, type).sh_link)).size);
}

// Counts bytes that are copied into memory only if the file is on a network or FUSE file system.
static size_t if_network_fs(const struct elf_file *file, size_t bytes)
{
    return bytes && file_on_network_fs(file->fd) ? bytes : 0;
}

size_t peak_bytes_of_exports(const struct elf_file *file)
{
    size_t entries = entries_size(file, SHT_DYNSYM);
    return entries / 2 + names_size(file, SHT_DYNSYM) + if_network_fs(file, entries);
}

size_t peak_bytes_of_unwinding(const struct elf_file *file)
{
    size_t index = capped(elf_file__segment_of_type(file, PT_GNU_EH_FRAME).size), frames = size_of(file, ".eh_frame");
    size_t go = size_of(file, ".gopclntab") + size_of(file, ".data.rel.ro.gopclntab");
    size_t copies = index + frames + go + entries_size(file, SHT_DYNSYM) + names_size(file, SHT_DYNSYM);
    for (size_t i = 0; i < file->code_count; i++)
        copies += file->code[i].size <= MAX_CODE_COPY_BYTES ? file->code[i].size : 0;
    return (index ? MIN(index, MAX_LOADED_INDEX_BYTES) : 2 * frames) + go / 8 + size_of(file, ".rela.plt") +
           if_network_fs(file, copies);
}

size_t peak_bytes_of_debug_frame(const struct elf_file *file)
{
    bool is_compressed = elf_file__section_named(file, ".debug_frame").sh_flags & SHF_COMPRESSED;
    return 2 * capped(size_of(file, ".debug_frame") * (is_compressed ? USUAL_COMPRESSION : 1));
}

// A table entry is half the size of an Elf64_Sym, and sorting needs as much again.
size_t peak_bytes_of_symbols(const struct elf_file *file, uint32_t type)
{
    return entries_size(file, type) + if_network_fs(file, names_size(file, type));
}

// The debug file is decompressed into a buffer and then copied into a memfd.
size_t peak_bytes_of_embedded_debug_file(const struct elf_file *file)
{
    return capped(size_of(file, ".gnu_debugdata") * 2 * USUAL_COMPRESSION);
}
