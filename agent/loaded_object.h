// Reads the dynamic section of a program or library that is loaded in this process: what it defines, and where its
// imports are. All of it is valid only inside a callback of dl_iterate_phdr, which keeps objects from being unloaded.
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

struct loaded_object {
    const struct dl_phdr_info *info;
    const Elf64_Sym *symbols;
    const char *strings;
    const uint32_t *gnu_hash, *hash;
    const Elf64_Rela *tables[2]; // the PLT's relocations, and the others that name a symbol
    size_t counts[2];
};

enum import_kind {
    IMPORT_PLT,  // may not be bound yet
    IMPORT_GOT,  // a call without the PLT, or the function's address
    IMPORT_DATA, // a variable that starts out as the function's address, and that the program may change
};

struct import {
    const char *name;
    void **slot;
    enum import_kind kind;
    bool is_undefined; // in this object
};

// Returns false for an object without dynamic symbols.
bool loaded_object__open(struct loaded_object *object, const struct dl_phdr_info *info);
bool loaded_object__contains(const struct dl_phdr_info *info, const void *address);
bool loaded_object__defines(const struct loaded_object *object, const char *name);
// `*cursor` starts at 0. Returns false after the last import.
bool loaded_object__next_import(const struct loaded_object *object, size_t *cursor, struct import *import);
// Replaces the value of an import if it is still `expected`. Returns false only if the import cannot be written.
bool loaded_object__patch(const struct loaded_object *object, void **slot, void *expected, void *value);
