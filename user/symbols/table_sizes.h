// The most memory that a file's tables take while they are made, as far as its headers show. It is set aside before
// they are, since the kernel would otherwise kill weft in the middle.
#pragma once

#include "elf/elf_file.h"

size_t peak_bytes_of_exports(const struct elf_file *file);
// .eh_frame, Go's table, the PLT and the code.
size_t peak_bytes_of_unwinding(const struct elf_file *file);
size_t peak_bytes_of_debug_frame(const struct elf_file *file);
// `type` is SHT_SYMTAB or SHT_DYNSYM.
size_t peak_bytes_of_symbols(const struct elf_file *file, uint32_t type);
size_t peak_bytes_of_embedded_debug_file(const struct elf_file *file);
