#include "elf/tls_symbol.h"

#include <string.h>
#include <sys/param.h>

#include "elf/arch.h"

#define MAX_TLS_ALIGNMENT (1 << 20)

// Returns the index of the variable in .dynsym, where it may also be an import, or 0.
static uint32_t find_symbol(const struct elf_file *file, const char *name, Elf64_Sym *symbol)
{
    GElf_Shdr table = elf_file__section_of_type(file, SHT_DYNSYM);
    struct file_range entries = elf_file__range(file, table);
    struct file_range strings = elf_file__range(file, elf_file__section_at(file, table.sh_link));
    char *names = entries.size ? file_range__load(&strings, MAX_SECTION_BYTES) : NULL;
    bool has_name = names && memmem(names, strings.size, name, strlen(name) + 1);
    Elf64_Sym *symbols = has_name ? file_range__load(&entries, MAX_SECTION_BYTES) : NULL;
    uint32_t found = 0;
    for (uint32_t i = 1; symbols && !found && i < entries.size / sizeof(*symbols); i++) {
        *symbol = symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) == STT_TLS && symbol->st_name < strings.size &&
            strcmp(names + symbol->st_name, name) == 0)
            found = i;
    }
    free(symbols);
    free(names);
    return found;
}

// A relocation without a symbol is for the file's own block, and so serves for any variable that the file defines.
static struct tls_symbol from_relocation(const Elf64_Rela *relocation, uint32_t index, const Elf64_Sym *symbol)
{
    bool is_named = ELF64_R_SYM(relocation->r_info) == index;
    if (!is_named && (ELF64_R_SYM(relocation->r_info) || symbol->st_shndx == SHN_UNDEF))
        return (struct tls_symbol){ 0 };
    uint64_t value = is_named ? 0 : symbol->st_value;
    struct tls_symbol found = { .slot = relocation->r_offset, .offset = (int64_t)(value - relocation->r_addend) };
    switch (ELF64_R_TYPE(relocation->r_info)) {
    case MACHINE_TLS_OFFSET:
        found.access = TLS_INITIAL_EXEC;
        break;
    case MACHINE_TLS_DESCRIPTOR:
        found.access = TLS_DESCRIPTOR;
        break;
    case MACHINE_TLS_MODULE:
        found.access = is_named ? TLS_DYNAMIC : TLS_MODULE;
        found.offset = (int64_t)value;
        break;
    default:
        break;
    }
    return found;
}

// Prefers a relocation that names the variable, which follows it if another file's definition has won.
static struct tls_symbol find_relocation(const struct elf_file *file, uint32_t index, const Elf64_Sym *symbol)
{
    static const char *const sections[] = { ".rela.dyn", ".rela.plt" };
    struct tls_symbol best = { 0 };
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct file_range range = elf_file__range(file, elf_file__section_named(file, sections[i]));
        Elf64_Rela *relocations = file_range__load(&range, MAX_SECTION_BYTES);
        for (size_t at = 0; relocations && at < range.size / sizeof(*relocations); at++) {
            struct tls_symbol found = from_relocation(&relocations[at], index, symbol);
            if (found.access && (!best.access || ELF64_R_SYM(relocations[at].r_info)))
                best = found;
        }
        free(relocations);
    }
    return best;
}

// The program's own block comes first. On x86-64 it ends at the TLS pointer, and on arm64 it follows a small header.
static struct tls_symbol in_program(const struct elf_file *file, const Elf64_Sym *symbol)
{
    size_t count = 0;
    elf_getphdrnum(file->elf, &count);
    GElf_Phdr segment;
    for (int i = 0; i < (int)MIN(count, INT32_MAX) && gelf_getphdr(file->elf, i, &segment); i++) {
        uint64_t alignment = MAX(segment.p_align, 1);
        if (segment.p_type != PT_TLS || alignment > MAX_TLS_ALIGNMENT)
            continue;
        uint64_t start = TLS_HEADER_BYTES ? TLS_HEADER_BYTES + (segment.p_vaddr - TLS_HEADER_BYTES) % alignment
                                          : -(segment.p_memsz + -(segment.p_vaddr + segment.p_memsz) % alignment);
        return (struct tls_symbol){ TLS_LOCAL_EXEC, .offset = (int64_t)(start + symbol->st_value) };
    }
    return (struct tls_symbol){ 0 };
}

struct tls_symbol tls_symbol__find(const struct elf_file *file, const char *name)
{
    Elf64_Sym symbol;
    uint32_t index = file->code_count ? find_symbol(file, name, &symbol) : 0;
    if (!index)
        return (struct tls_symbol){ 0 };
    bool is_program = file->header.e_type == ET_EXEC || elf_file__segment_of_type(file, PT_INTERP).size;
    if (is_program && symbol.st_shndx != SHN_UNDEF)
        return in_program(file, &symbol);
    struct tls_symbol found = find_relocation(file, index, &symbol);
    found.slot -= file->code[0].address - file->code[0].offset;
    return found;
}
