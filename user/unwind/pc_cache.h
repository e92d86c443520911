// A per-process cache from pc to pc_info. Analysing a pc is expensive and most pcs recur, so one look-up here both
// unwinds and symbolizes a frame. Entries for the JVM's code are validated against the code cache (hotspot/blobs.h);
// entries for native code are dropped when a mapping is replaced.
#pragma once

#include "hotspot/jvm.h"
#include "symbols/library_cache.h"

// What is needed to compute a pc_info. All pointers are borrowed.
struct pc_sources {
    const struct target_view *target;
    struct library_cache *libraries;
    struct dictionary *dict;
    struct remote_mem *remote;
    struct symexec *symexec;
    struct pc_info_builder *builder;
    struct jvm *jvm;         // NULL unless the target is a JVM that weft can read
    bool is_unsupported_jvm; // the target is a JVM whose Java frames weft cannot read, or was told to skip
    bool jvm_pending;        // the target is a JVM that has not been identified yet
};

struct pc_cache {
    struct pc_sources sources;
    struct map by_pc;
    ARRAY(struct pc_info *) transient; // uncached or replaced entries, freed at the end of the batch
    ARRAY(uint64_t) unvalidated;       // keys of the entries for JVM code that this batch cached optimistically
    uint64_t replaced_ns;              // the address space's replaced_ns when the native entries were last dropped
    uint64_t new_code_ns;              // when a cache miss last made weft read the JVM's memory
    unsigned errors_logged;            // since the last trim
};

void pc_cache__free(struct pc_cache *cache);
// Call these around each batch of samples. pc_cache__end returns false if optimistically used data turned out to be
// stale; the caller must then walk the batch again and call pc_cache__end again.
void pc_cache__begin(struct pc_cache *cache);
bool pc_cache__end(struct pc_cache *cache);
// Evicts the entries that no sample has used since the last trim.
void pc_cache__trim(struct pc_cache *cache);
// Drops every entry except those for the JVM's generated code.
void pc_cache__forget_native(struct pc_cache *cache);

// Whether the mapping is one of the libraries whose frames are at the root of every Java thread's stack.
bool mapping__starts_threads(const struct mapping *mapping);

// The slow path of pc_cache__find: analyses the pc and, if the result can be reused, caches it.
enum unwind_error pc_cache__fill(struct pc_cache *cache, uint64_t key, const struct epoch_stamp *stamp,
                                 bool last_chance, struct pc_info **found);

#define PC_KEY_INTERRUPTED (1ULL << 63)

// Looks up a pc as of the sample's `stamp`. The result is valid until the end of the batch. `interrupted` is false for
// a return address. With `last_chance`, the result is never UNWIND_ERR_LOADING.
static inline enum unwind_error pc_cache__find(struct pc_cache *cache, uint64_t pc, bool interrupted,
                                               const struct epoch_stamp *stamp, bool last_chance,
                                               struct pc_info **found)
{
    if (pc & PC_KEY_INTERRUPTED)
        return UNWIND_ERR_NO_CODE;
    uint64_t key = pc | (interrupted ? PC_KEY_INTERRUPTED : 0);
    const struct jvm *jvm = cache->sources.jvm;
    struct pc_info *pc_info = map__get(&cache->by_pc, key);
    bool good =
        pc_info && (pc_info->blob ? jvm && blobs__valid_at(jvm->code.blobs, pc_info->blob, stamp)
                                  : stamp->time_ns >= cache->replaced_ns && stamp->time_ns < pc_info->expires_ns);
    if (!good)
        return pc_cache__fill(cache, key, stamp, last_chance, found);
    pc_info->used = true;
    *found = pc_info;
    return UNWIND_OK;
}
