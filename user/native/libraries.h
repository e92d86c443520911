// Names and unwind rules for native code. A file is loaded on a worker when it is first needed, and what is learned
// of it serves every process that maps it.
#pragma once

#include "base/workers.h"
#include "host/target.h"
#include "native/rule.h"
#include "profile/profile.h"

struct libraries;

// What is known of one address.
struct native_site {
    const struct frame *frame; // never NULL: `libfoo.so+0x1a2b` without a symbol. Not held for the caller
    const struct rule *rule;   // NULL without call-frame information; lasts as long as the mapping's file
    uint64_t function;         // the address at which the function starts, or 0 if that is unknown
    bool ends_system_call;     // the address is the last byte of that instruction
    bool rule_is_unread;       // there may be one that had no room, so nothing should be guessed in its place
    bool lasting;              // false if the answer may change, as a perf map's does: then do not cache it
};

enum lookup { LOOKUP_FOUND, LOOKUP_ABSENT, LOOKUP_LOADING };

// Free it after the workers have been drained and the mapped files freed.
struct libraries *libraries__new(struct profile *profile, struct workers *loaders);
void libraries__free(struct libraries *libraries);

// `address` lies in `mapping`, and is the pc, or a return address less one. With LOOKUP_LOADING the site holds a
// stopgap that is not `lasting`. LOOKUP_ABSENT is for anonymous memory that no perf map names.
enum lookup libraries__site(struct libraries *libraries, const struct target_view *target,
                            const struct mapping *mapping, uint64_t address, struct native_site *site);

// Starts loading a mapping's file, ahead of the first sample in it.
void libraries__preload(struct libraries *libraries, const struct target_view *target, const struct mapping *mapping);

// Where a function or variable that the mapping's file exports lies in the target. Answers at once, unless the file
// exports far more than any libjvm or the loaders' queue is full.
enum lookup libraries__export(struct libraries *libraries, const struct target_view *target,
                              const struct mapping *mapping, const char *name, uint64_t *address);

// LOOKUP_FOUND if the mapping's file, or its debug file, names more functions than it exports.
enum lookup libraries__has_all_symbols(struct libraries *libraries, const struct target_view *target,
                                       const struct mapping *mapping);

// The memory that the tables of all files take.
size_t libraries__bytes(const struct libraries *libraries);
// Keeps that within `bytes` from now on. If they take much more already, the largest are dropped, to be loaded again as
// far as there is room.
void libraries__limit(struct libraries *libraries, size_t bytes);
// The path of a file that lacks names or unwind rules for want of room, or NULL.
const char *libraries__lacking_tables(const struct libraries *libraries);

// Drops what is kept for one target alone.
void libraries__forget(struct libraries *libraries, const struct target_view *target);
