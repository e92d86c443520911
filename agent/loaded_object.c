#include "agent/loaded_object.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __aarch64__
enum { RELOCATION_PLT = R_AARCH64_JUMP_SLOT, RELOCATION_GOT = R_AARCH64_GLOB_DAT, RELOCATION_DATA = R_AARCH64_ABS64 };
#else
enum { RELOCATION_PLT = R_X86_64_JUMP_SLOT, RELOCATION_GOT = R_X86_64_GLOB_DAT, RELOCATION_DATA = R_X86_64_64 };
#endif

static const Elf64_Phdr *segment_of(const struct dl_phdr_info *info, uint32_t type, const void *address)
{
    for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        uintptr_t offset = (uintptr_t)address - info->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == type && (!address || offset < segment->p_memsz))
            return segment;
    }
    return NULL;
}

bool loaded_object__contains(const struct dl_phdr_info *info, const void *address)
{
    return address && segment_of(info, PT_LOAD, address);
}

// glibc adds the load address to the pointers of a dynamic section, unless that is read-only. musl never does.
static const void *pointer_in(const struct dl_phdr_info *info, uintptr_t value)
{
    if (value && !loaded_object__contains(info, (const void *)value))
        value += info->dlpi_addr;
    return loaded_object__contains(info, (const void *)value) ? (const void *)value : NULL;
}

bool loaded_object__open(struct loaded_object *object, const struct dl_phdr_info *info)
{
    const Elf64_Phdr *segment = segment_of(info, PT_DYNAMIC, NULL);
    if (!segment)
        return false;
    uintptr_t values[DT_NUM] = { 0 }, gnu_hash = 0, relative = 0;
    for (const Elf64_Dyn *entry = (const Elf64_Dyn *)(info->dlpi_addr + segment->p_vaddr); entry->d_tag; entry++) {
        if (entry->d_tag > 0 && entry->d_tag < DT_NUM)
            values[entry->d_tag] = entry->d_un.d_val;
        else if (entry->d_tag == DT_GNU_HASH)
            gnu_hash = entry->d_un.d_val;
        else if (entry->d_tag == DT_RELACOUNT)
            relative = entry->d_un.d_val;
    }
    const Elf64_Rela *plt = values[DT_PLTREL] == DT_RELA ? pointer_in(info, values[DT_JMPREL]) : NULL;
    const Elf64_Rela *others = pointer_in(info, values[DT_RELA]);
    size_t other_count = others ? values[DT_RELASZ] / sizeof(*others) : 0;
    relative = relative < other_count ? relative : other_count; // these come first, and name no symbol
    *object = (struct loaded_object){
        .info = info,
        .symbols = pointer_in(info, values[DT_SYMTAB]),
        .strings = pointer_in(info, values[DT_STRTAB]),
        .gnu_hash = pointer_in(info, gnu_hash),
        .hash = pointer_in(info, values[DT_HASH]),
        .tables = { plt, others ? others + relative : NULL },
        .counts = { plt ? values[DT_PLTRELSZ] / sizeof(*plt) : 0, other_count - relative },
    };
    return object->symbols && object->strings;
}

static bool is_definition(const struct loaded_object *object, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &object->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(object->strings + symbol->st_name, name) == 0;
}

bool loaded_object__defines(const struct loaded_object *object, const char *name)
{
    if (!object->gnu_hash) {
        for (uint32_t index = 1; object->hash && index < object->hash[1]; index++) {
            if (is_definition(object, index, name))
                return true;
        }
        return false;
    }
    uint32_t hash = 5381, bucket_count = object->gnu_hash[0], first = object->gnu_hash[1];
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    const uint32_t *buckets = object->gnu_hash + 4 + 2 * (size_t)object->gnu_hash[2], *chains = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index && index >= first; index++) {
        if (is_definition(object, index, name))
            return true;
        if (chains[index - first] & 1)
            break;
    }
    return false;
}

bool loaded_object__next_import(const struct loaded_object *object, size_t *cursor, struct import *import)
{
    while (*cursor < object->counts[0] + object->counts[1]) {
        size_t at = (*cursor)++;
        const Elf64_Rela *entry =
            at < object->counts[0] ? &object->tables[0][at] : &object->tables[1][at - object->counts[0]];
        uint32_t type = ELF64_R_TYPE(entry->r_info), index = ELF64_R_SYM(entry->r_info);
        if ((type != RELOCATION_PLT && type != RELOCATION_GOT && type != RELOCATION_DATA) || !index ||
            entry->r_addend || entry->r_offset % sizeof(void *))
            continue;
        *import = (struct import){
            .name = object->strings + object->symbols[index].st_name,
            .slot = (void **)(object->info->dlpi_addr + entry->r_offset),
            .kind = type == RELOCATION_PLT   ? IMPORT_PLT
                    : type == RELOCATION_GOT ? IMPORT_GOT
                                             : IMPORT_DATA,
            .is_undefined = object->symbols[index].st_shndx == SHN_UNDEF,
        };
        return true;
    }
    return false;
}

// Has the kernel add 0 to the slot, atomically, which fails if the page is read-only.
static bool is_writable(void **slot)
{
    uint32_t nobody = 0;
    return syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, NULL, slot,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

// A page of RELRO is left as it was found. Another profiler may have made it writable once, and rely on that.
bool loaded_object__patch(const struct loaded_object *object, void **slot, void *expected, void *value)
{
    size_t page_bytes = getauxval(AT_PAGESZ);
    void *page = (void *)((uintptr_t)slot & ~(page_bytes - 1));
    bool is_protected = !is_writable(slot);
    // The loader protects only the pages that RELRO covers to their end. No other page is known to hold just data.
    if (is_protected && (!segment_of(object->info, PT_GNU_RELRO, (char *)page + page_bytes - 1) ||
                         mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0))
        return false;
    __atomic_compare_exchange_n(slot, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    if (is_protected)
        mprotect(page, page_bytes, PROT_READ);
    return true;
}
