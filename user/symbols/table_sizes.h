// Estimates from a file's ELF headers the peak memory needed to build each of its tables. That much is reserved in the
// memory budget beforehand, so that the OOM killer does not end weft in the middle of a load.
#pragma once

#include "elf/elf_file.h"

size_t peak_bytes_of_exports(const struct elf_file *file);
// Covers .eh_frame, .gopclntab, the PLT and the code.
size_t peak_bytes_of_unwinding(const struct elf_file *file);
size_t peak_bytes_of_debug_frame(const struct elf_file *file);
// `type` is SHT_SYMTAB or SHT_DYNSYM.
size_t peak_bytes_of_symbols(const struct elf_file *file, uint32_t type);
size_t peak_bytes_of_embedded_debug_file(const struct elf_file *file);
