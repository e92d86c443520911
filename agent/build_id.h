// Reads the agent's GNU build id. The agent reads it from its own mapping and weft from the copy that it embeds, so
// the two can tell whether they belong together.
#pragma once

#include <elf.h>
#include <string.h>

#include "agent/protocol.h"

// `image` is the start of the agent's ELF file, which is trusted. The note is in the first loaded segment, so its file
// offset also holds in memory.
static inline void read_build_id(const void *image, uint8_t id[WIRE_BUILD_ID_BYTES])
{
    const Elf64_Ehdr *header = image;
    const Elf64_Phdr *segments = (const void *)((const char *)image + header->e_phoff);
    memset(id, 0, WIRE_BUILD_ID_BYTES);
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
        for (size_t at = 0; segment->p_type == PT_NOTE && at < segment->p_filesz;) {
            const Elf64_Nhdr *note = (const void *)((const char *)image + segment->p_offset + at);
            size_t name_bytes = (note->n_namesz + 3) & ~3U;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_descsz == WIRE_BUILD_ID_BYTES)
                memcpy(id, (const char *)(note + 1) + name_bytes, WIRE_BUILD_ID_BYTES);
            at += sizeof(*note) + name_bytes + ((note->n_descsz + 3) & ~3U);
        }
    }
}
