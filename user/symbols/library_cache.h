// Names and unwind rules for native code. A file is loaded on a worker when it is first needed, and what is learned
// of it serves every process that maps it.
#pragma once

#include "base/workers.h"
#include "host/target.h"
#include "model/dictionary.h"
#include "native/rule.h"

struct library_cache;

// What is known of one address.
struct native_pc {
    const struct frame *frame; // never NULL: `libfoo.so+0x1a2b` without a symbol. Not held for the caller
    const struct rule *rule;   // NULL without call-frame information; lasts as long as the mapping's file
    uint64_t function;         // the address at which the function starts, or 0 if that is unknown
    bool ends_system_call;     // the address is the last byte of that instruction
    bool rule_is_unread;       // there may be one that had no room, so nothing should be guessed in its place
    bool lasting;              // false if the answer may change, as a perf map's does: then do not cache it
};

enum lookup { LOOKUP_FOUND, LOOKUP_ABSENT, LOOKUP_LOADING };

// Free it after the workers have been drained and the mapped files freed.
struct library_cache *library_cache__new(struct dictionary *dict, struct workers *loaders);
void library_cache__free(struct library_cache *libraries);

// `address` lies in `mapping`, and is the pc, or a return address less one. With LOOKUP_LOADING the site holds a
// stopgap that is not `lasting`. LOOKUP_ABSENT is for anonymous memory that no perf map names.
enum lookup library_cache__lookup_pc(struct library_cache *libraries, const struct target_view *target,
                                     const struct mapping *mapping, uint64_t address, struct native_pc *pc_info);

// Starts loading a mapping's file, ahead of the first sample in it.
void library_cache__preload(struct library_cache *libraries, const struct target_view *target,
                            const struct mapping *mapping);

// Where a function or variable that the mapping's file exports lies in the target. Answers at once, unless the file
// exports far more than any libjvm or the loaders' queue is full.
enum lookup library_cache__export(struct library_cache *libraries, const struct target_view *target,
                                  const struct mapping *mapping, const char *name, uint64_t *address);

// LOOKUP_FOUND if the mapping's file, or its debug file, names more functions than it exports.
enum lookup library_cache__has_all_symbols(struct library_cache *libraries, const struct target_view *target,
                                           const struct mapping *mapping);

// The memory that the tables of all files take.
size_t library_cache__bytes(const struct library_cache *libraries);
// Keeps that within `bytes` from now on. If they take much more already, the largest are dropped, to be loaded again as
// far as there is room.
void library_cache__limit(struct library_cache *libraries, size_t bytes);
// The path of a file that lacks names or unwind rules for want of room, or NULL.
const char *library_cache__lacking_tables(const struct library_cache *libraries);

// Drops what is kept for one target alone.
void library_cache__forget(struct library_cache *libraries, const struct target_view *target);
