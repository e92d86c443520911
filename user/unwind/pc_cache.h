// One target's cache from a pc to its site, which serves both unwinding and naming.
#pragma once

#include "hotspot/jvm.h"
#include "symbols/library_cache.h"

// What a site is made from. All borrowed.
struct pc_sources {
    const struct target_view *target;
    struct library_cache *libraries;
    struct dictionary *dict;
    struct remote_mem *remote;
    struct symexec *symexec;
    struct pc_info_builder *builder;
    struct jvm *jvm;         // NULL unless the target is a JVM that weft can read
    bool is_unsupported_jvm; // it is a JVM whose Java frames are not to be read
    bool awaiting;           // it is a JVM of which that is not known yet
};

struct pc_cache {
    struct pc_sources sources;
    struct map by_pc;
    ARRAY(struct pc_info *) passing; // good until the end of the batch
    ARRAY(uint64_t) unvalidated;     // the keys of those that this batch has made of the JVM's code
    uint64_t replaced_ns;            // of the address space, when the native sites were last dropped
    uint64_t new_code_ns;            // when the JVM last had to be read for a site
    unsigned errors_logged;          // since the last trim
};

void pc_cache__free(struct pc_cache *cache);
// Call these around each batch. If the end is false, something cached had changed: walk the batch again and end again.
void pc_cache__begin(struct pc_cache *cache);
bool pc_cache__end(struct pc_cache *cache);
void pc_cache__trim(struct pc_cache *cache);
// Drops all that is known of code that is not the JVM's.
void pc_cache__forget_native(struct pc_cache *cache);

// Whether it is of one of the libraries that are at the foot of every Java thread's stack.
bool mapping__starts_threads(const struct mapping *mapping);

enum unwind_error pc_cache__make(struct pc_cache *cache, uint64_t key, const struct epoch_stamp *stamp,
                                 bool last_chance, struct pc_info **found);

#define PC_KEY_INTERRUPTED (1ULL << 63)

// The site is good until the end of the batch. `interrupted` is false for a return address.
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
        pc_info && (pc_info->blob ? jvm && blobs__stood(jvm->code.blobs, pc_info->blob, stamp)
                                  : stamp->time_ns >= cache->replaced_ns && stamp->time_ns < pc_info->expires_ns);
    if (!good)
        return pc_cache__make(cache, key, stamp, last_chance, found);
    pc_info->used = true;
    *found = pc_info;
    return UNWIND_OK;
}
