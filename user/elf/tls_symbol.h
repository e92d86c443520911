// Finds out how a file reaches an exported thread-local variable, whichever TLS model it was compiled for.
#pragma once

#include "elf/elf_file.h"

enum tls_access {
    TLS_ABSENT,
    TLS_LOCAL_EXEC,   // `offset` is from the TLS pointer
    TLS_INITIAL_EXEC, // the slot has an offset from the TLS pointer
    TLS_MODULE,       // the slot has the module's number
    TLS_DYNAMIC,      // the same, and the next slot has an offset in the module's block
    TLS_DESCRIPTOR,   // the slot has a function, and the next its argument
};

struct tls_symbol {
    enum tls_access access;
    // A slot of the global offset table, which the dynamic linker fills in. Add the address at which the file's first
    // byte would lie if it were mapped together with its code.
    uint64_t slot;
    int64_t offset; // to add to what the slots give
};

struct tls_symbol tls_symbol__find(const struct elf_file *file, const char *name);
