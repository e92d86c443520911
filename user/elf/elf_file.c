#include "elf/elf_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/file.h"
#include "elf/arch.h"

#define MAX_SEGMENTS 256
#define MAX_SECTION_NAMES_BYTES (4 * MIB)

__attribute__((constructor)) static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static struct file_range clipped(const struct elf_file *file, uint64_t offset, uint64_t size, uint64_t address)
{
    if (offset >= file->size)
        return (struct file_range){ 0 };
    return (struct file_range){
        .fd = file->fd, .offset = offset, .size = MIN(size, file->size - offset), .address = address
    };
}

static GElf_Phdr segment_at(const struct elf_file *file, int index)
{
    GElf_Phdr segment;
    return gelf_getphdr(file->elf, index, &segment) ? segment : (GElf_Phdr){ 0 };
}

static struct file_range segment_range(const struct elf_file *file, GElf_Phdr segment)
{
    return clipped(file, segment.p_offset, segment.p_filesz, segment.p_vaddr);
}

// Extended header counts are refused: only object files need them, and libelf would allocate for whatever they claim.
static bool is_acceptable(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_machine == MACHINE_ELF &&
           header->e_phnum <= MAX_SEGMENTS && (header->e_shnum || !header->e_shoff);
}

int elf_file__open(struct elf_file *file, int fd)
{
    *file = (struct elf_file){ .fd = fd, .base = UINT64_MAX };
    struct stat status;
    if (fstat(fd, &status) != 0)
        return -errno;
    file->size = status.st_size;
    if (file_read_exactly(fd, &file->header, sizeof(file->header), 0) != 0 || !is_acceptable(&file->header) ||
        !(file->elf = elf_begin(fd, ELF_C_READ, NULL)))
        return -ENOEXEC;

    for (int i = 0; i < file->header.e_phnum; i++) {
        GElf_Phdr segment = segment_at(file, i);
        if (segment.p_type != PT_LOAD)
            continue;
        file->base = MIN(file->base, segment.p_vaddr);
        if (segment.p_flags & PF_X && file->code_count < MAX_CODE_SEGMENTS)
            file->code[file->code_count++] = segment_range(file, segment);
    }

    file->section_count = file->header.e_shnum;
    GElf_Shdr names = elf_file__section_at(file, file->header.e_shstrndx);
    if (names.sh_type != SHT_STRTAB || names.sh_size > MAX_SECTION_NAMES_BYTES || names.sh_flags & SHF_COMPRESSED)
        file->section_count = 0;
    return 0;
}

void elf_file__close(struct elf_file *file)
{
    elf_end(file->elf);
    file->elf = NULL;
}

GElf_Shdr elf_file__section_at(const struct elf_file *file, size_t index)
{
    GElf_Shdr section;
    bool found = index < file->section_count && gelf_getshdr(elf_getscn(file->elf, index), &section);
    return found ? section : (GElf_Shdr){ 0 };
}

GElf_Shdr elf_file__section_named(const struct elf_file *file, const char *name)
{
    Elf_Data *names = file->section_count ? elf_rawdata(elf_getscn(file->elf, file->header.e_shstrndx), NULL) : NULL;
    size_t size = strlen(name) + 1;
    for (size_t i = 1; names && names->d_buf && i < file->section_count; i++) {
        GElf_Shdr section = elf_file__section_at(file, i);
        if (section.sh_name + size <= names->d_size && memcmp((char *)names->d_buf + section.sh_name, name, size) == 0)
            return section;
    }
    return (GElf_Shdr){ 0 };
}

GElf_Shdr elf_file__section_of_type(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 1; i < file->section_count; i++) {
        GElf_Shdr section = elf_file__section_at(file, i);
        if (section.sh_type == type)
            return section;
    }
    return (GElf_Shdr){ 0 };
}

struct file_range elf_file__range(const struct elf_file *file, GElf_Shdr section)
{
    if (section.sh_type == SHT_NOBITS || section.sh_type == SHT_NULL)
        return (struct file_range){ 0 };
    return clipped(file, section.sh_offset, section.sh_size, section.sh_addr);
}

struct file_range elf_file__contents(const struct elf_file *file, GElf_Shdr section)
{
    struct file_range stored = elf_file__range(file, section), inflated = { 0 };
    if (!(section.sh_flags & SHF_COMPRESSED))
        return stored;

    Elf64_Chdr *packed = stored.size > sizeof(*packed) ? file_range__load(&stored, MAX_SECTION_BYTES) : NULL;
    if (packed && packed->ch_type == ELFCOMPRESS_ZLIB && packed->ch_size <= MAX_SECTION_BYTES) {
        uLongf size = packed->ch_size;
        inflated.copy = mem_zeroed(size + 1, 1);
        if (uncompress(inflated.copy, &size, (const Bytef *)(packed + 1), stored.size - sizeof(*packed)) == Z_OK)
            inflated.size = size;
    }
    free(packed);
    return inflated;
}

struct file_range elf_file__segment_of_type(const struct elf_file *file, uint32_t type)
{
    for (int i = 0; i < file->header.e_phnum; i++) {
        GElf_Phdr segment = segment_at(file, i);
        if (segment.p_type == type)
            return segment_range(file, segment);
    }
    return (struct file_range){ 0 };
}

struct file_range elf_file__loaded_from(const struct elf_file *file, uint64_t address)
{
    for (int i = 0; i < file->header.e_phnum; i++) {
        GElf_Phdr segment = segment_at(file, i);
        uint64_t skipped = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && skipped < segment.p_filesz)
            return clipped(file, segment.p_offset + skipped, segment.p_filesz - skipped, address);
    }
    return (struct file_range){ 0 };
}

struct build_id elf_file__build_id(const struct elf_file *file)
{
    struct build_id id = { 0 };
    struct {
        Elf64_Nhdr header;
        char owner[sizeof(ELF_NOTE_GNU)];
        uint8_t bytes[sizeof(id.hex) / 2];
    } note = { 0 };
    struct file_range section = elf_file__range(file, elf_file__section_named(file, ".note.gnu.build-id"));
    file_range__read_some(&section, 0, &note, sizeof(note));
    if (note.header.n_type == NT_GNU_BUILD_ID && note.header.n_descsz <= sizeof(note.bytes)) {
        for (size_t i = 0; i < note.header.n_descsz; i++)
            snprintf(id.hex + 2 * i, 3, "%02x", note.bytes[i]);
    }
    return id;
}
