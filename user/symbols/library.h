// One ELF module, whether an executable or a shared library: its symbols and unwind tables, and those of its debug
// file. library__lookup_pc symbolizes an address and finds its unwind rule. Addresses here are ELF virtual addresses,
// before the load bias is added.
#pragma once

#include "elf/elf_symbols.h"
#include "native/cfi_infer.h"
#include "symbols/mem_budget.h"

struct library;

struct code_info {
    uint64_t function;         // the function's start address; 0 if unknown
    char name[MAX_NAME_BYTES]; // demangled; empty if unknown
    bool was_mangled;
    bool has_rule;
    struct rule_builder builder;
};

// Loads the tables. This is slow, and safe on any thread. Borrows `fd`. `path` and `root` (or -1) are used to find the
// debug file. Charges library__bytes to `budget`, and omits the tables that do not fit. Returns NULL if the file is not
// an ELF file for this CPU.
struct library *library__load(int fd, const char *path, int root, struct mem_budget *budget);
// A quick load that supports only library__bias and library__export. Also returns NULL if the export table is too
// large.
struct library *library__load_exports(int fd);
// A new library has one reference. Both functions are safe on any thread.
struct library *library__ref(struct library *library);
void library__unref(struct library *library);
size_t library__bytes(const struct library *library);
// Identical for all copies of one build. Empty after library__load_exports.
const char *library__build_id(const struct library *library);
// Names are read from the debug file on demand, so the library must be reloaded if that file changes.
bool library__debug_file_has_changed(const struct library *library);
// Whether the memory budget left out any table; and whether it left out the unwind tables or the exports.
bool library__lacks_tables(const struct library *library);
bool library__lacks_unwinding(const struct library *library);
// Whether the library has symbols for more than its exports.
bool library__has_all_symbols(const struct library *library);

// Computes the load bias of a mapping of `size` bytes from file `offset` at `start`: run-time minus ELF address.
bool library__bias(const struct library *library, uint64_t start, uint64_t size, uint64_t offset, uint64_t *bias);
// Symbolizes `address` and finds its unwind rule. `address` is a pc, or a return address minus one.
void library__lookup_pc(const struct library *library, struct cfi_infer *infer_scratch, uint64_t address,
                        struct code_info *info);
// Whether `address` is the last byte of a system call instruction. Also true if the code cannot be read.
bool library__ends_system_call(const struct library *library, uint64_t address);
// If the code at `address` is just a jump, returns its target. Otherwise 0.
uint64_t library__jump_at(const struct library *library, uint64_t address);
bool library__export(const struct library *library, const char *name, uint64_t *address);
