// One target's cache from a pc to its site, which serves both unwinding and naming.
#pragma once

#include "hotspot/jvm.h"
#include "native/libraries.h"

// What a site is made from. All borrowed.
struct site_sources {
    const struct target_view *target;
    struct libraries *libraries;
    struct profile *profile;
    struct pages *pages;
    struct flow *flow;
    struct site_draft *draft;
    struct jvm *jvm; // NULL unless the target is a JVM that weft can read
    bool foreign;    // it is a JVM whose Java frames are not to be read
    bool awaiting;   // it is a JVM of which that is not known yet
};

struct sites {
    struct site_sources sources;
    struct map by_pc;
    ARRAY(struct site *) passing; // good until the end of the batch
    ARRAY(uint64_t) on_trust;     // the keys of those that this batch has made of the JVM's code
    uint64_t replaced_ns;         // of the address space, when the native sites were last dropped
    uint64_t new_code_ns;         // when the JVM last had to be read for a site
    unsigned troubles_logged;     // since the last trim
};

void sites__free(struct sites *sites);
// Call these around each batch. If the end is false, something cached had changed: walk the batch again and end again.
void sites__begin(struct sites *sites);
bool sites__end(struct sites *sites);
void sites__trim(struct sites *sites);
// Drops all that is known of code that is not the JVM's.
void sites__forget_native(struct sites *sites);

// Whether it is of one of the libraries that are at the foot of every Java thread's stack.
bool mapping__starts_threads(const struct mapping *mapping);

enum trouble sites__make(struct sites *sites, uint64_t key, const struct moment *moment, bool last_chance,
                         struct site **found);

#define SITE_KEY_INTERRUPTED (1ULL << 63)

// The site is good until the end of the batch. `interrupted` is false for a return address.
static inline enum trouble sites__find(struct sites *sites, uint64_t pc, bool interrupted, const struct moment *moment,
                                       bool last_chance, struct site **found)
{
    if (pc & SITE_KEY_INTERRUPTED)
        return TROUBLE_NO_CODE;
    uint64_t key = pc | (interrupted ? SITE_KEY_INTERRUPTED : 0);
    const struct jvm *jvm = sites->sources.jvm;
    struct site *site = map__get(&sites->by_pc, key);
    bool good = site && (site->blob ? jvm && blobs__stood(jvm->code.blobs, site->blob, moment)
                                    : moment->time_ns >= sites->replaced_ns && moment->time_ns < site->expires_ns);
    if (!good)
        return sites__make(sites, key, moment, last_chance, found);
    site->used = true;
    *found = site;
    return TROUBLE_NONE;
}
