// What one executable file says of its code. Addresses are as linked.
#pragma once

#include "elf/elf_symbols.h"
#include "native/cfi_infer.h"
#include "symbols/mem_budget.h"

struct library;

struct code_info {
    uint64_t function;         // where it starts; 0 if unknown
    char name[MAX_NAME_BYTES]; // demangled; empty if unknown
    bool was_mangled;
    bool has_rule;
    struct rule_builder builder;
};

// Slow, and safe on any thread. Borrows `fd`. `path` and `root` (or -1) lead to its debug file.
// Takes library__bytes from the allowance, and leaves out the tables for which that has no room.
// NULL if it is not an ELF file for this CPU.
struct library *library__load(int fd, const char *path, int root, struct mem_budget *budget);
// Quick, and good for library__bias and library__export alone. Also NULL if it exports too much to be quick.
struct library *library__load_exports(int fd);
// A new library has one hold, and library__unref drops one. Both are safe on any thread.
struct library *library__ref(struct library *library);
void library__unref(struct library *library);
size_t library__bytes(const struct library *library);
// The same for all copies of one build. Empty after library__load_exports.
const char *library__build_id(const struct library *library);
// Names are read from it as they are needed, so the library must then be loaded again.
bool library__debug_file_has_changed(const struct library *library);
// For want of room: any of them; or its unwind rules or its exports.
bool library__lacks_tables(const struct library *library);
bool library__lacks_unwinding(const struct library *library);
// Whether it has symbols for more than its exports.
bool library__has_all_symbols(const struct library *library);

// What to add to a linked address to get the one in a process that maps `size` bytes from `offset` at `start`.
bool library__bias(const struct library *library, uint64_t start, uint64_t size, uint64_t offset, uint64_t *bias);
// `address` is a pc, or a return address less one.
void library__describe(const struct library *library, struct cfi_infer *infer_scratch, uint64_t address,
                       struct code_info *info);
// Also true where the code cannot be read.
bool library__ends_system_call(const struct library *library, uint64_t address);
// Where the code at `address` leads if it is nothing but a jump, or 0.
uint64_t library__jump_at(const struct library *library, uint64_t address);
bool library__export(const struct library *library, const char *name, uint64_t *address);
