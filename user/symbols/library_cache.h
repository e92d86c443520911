// The module cache: symbolizes native addresses and finds their unwind rules. Each file is loaded once, on a worker,
// when a sample first needs it, and then serves every process that maps it. Anonymous code is named from perf maps.
#pragma once

#include "base/workers.h"
#include "host/target.h"
#include "model/dictionary.h"
#include "native/rule.h"

struct library_cache;

// The symbol and the unwind rule of one native address.
struct native_pc {
    const struct frame *frame; // never NULL: `libfoo.so+0x1a2b` if there is no symbol; carries no reference
    const struct rule *rule;   // NULL if there is none; valid as long as the mapping's file
    uint64_t function;         // the function's start address, or 0 if unknown
    bool ends_system_call;     // the address is the last byte of a system call instruction
    bool rule_not_loaded;      // the unwind tables did not fit the memory budget, so do not guess a rule
    bool cacheable;            // false if the answer may change, as a perf map's can
};

enum lookup { LOOKUP_FOUND, LOOKUP_ABSENT, LOOKUP_LOADING };

// Free the result only after the workers have been drained and the mapped files freed.
struct library_cache *library_cache__new(struct dictionary *dict, struct workers *loaders);
void library_cache__free(struct library_cache *libraries);

// `address` lies in `mapping`, and is a pc or a return address minus one. With LOOKUP_LOADING, the result is a
// placeholder that must not be cached. LOOKUP_ABSENT means anonymous memory that no perf map names.
enum lookup library_cache__lookup_pc(struct library_cache *libraries, const struct target_view *target,
                                     const struct mapping *mapping, uint64_t address, struct native_pc *native);

// Starts loading a mapping's file, ahead of the first sample in it.
void library_cache__preload(struct library_cache *libraries, const struct target_view *target,
                            const struct mapping *mapping);

// Finds the run-time address of a function or variable that the mapping's file exports. Does not wait for a full load,
// unless the file exports far more than any libjvm or the loaders' queue is full.
enum lookup library_cache__export(struct library_cache *libraries, const struct target_view *target,
                                  const struct mapping *mapping, const char *name, uint64_t *address);

// LOOKUP_FOUND if the mapping's file, or its debug file, names more functions than it exports.
enum lookup library_cache__has_all_symbols(struct library_cache *libraries, const struct target_view *target,
                                           const struct mapping *mapping);

// The memory that the tables of all files take.
size_t library_cache__bytes(const struct library_cache *libraries);
// Limits the tables' memory to `bytes` from now on. If they already take much more, the largest are dropped, and later
// reloaded as far as they fit.
void library_cache__limit(struct library_cache *libraries, size_t bytes);
// The path of a file whose symbols or unwind tables did not fit the memory budget, or NULL.
const char *library_cache__lacking_tables(const struct library_cache *libraries);

// Drops the per-process state of one target.
void library_cache__forget(struct library_cache *libraries, const struct target_view *target);
