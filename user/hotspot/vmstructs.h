// The tables in which HotSpot describes itself to its debugger: its fields' offsets, its types' sizes and its flags.
#pragma once

#include "base/map.h"
#include "hotspot/diagnosis.h"
#include "insn/remote_mem.h"

#define VMSTRUCTS_VALUE_LIMIT (1ULL << 57) // above any address, and low enough for sums of offsets not to overflow

struct vmstructs {
    struct map entries;                 // by the hash of a name
    uint64_t first_static, last_static; // between them lie nearly all of libjvm's variables
};

// LOOKUP_ABSENT if libjvm exports no tables. LOOKUP_LOADING also while the dynamic loader is still filling them in.
enum lookup vmstructs__read(struct vmstructs *structs, struct library_cache *libraries,
                            const struct target_view *target, const struct mapping *libjvm, struct remote_mem *remote);
void vmstructs__free(struct vmstructs *structs);

// "Type::_field" gives an offset or, for a static field, an address; "Type" gives a size. -1 if there is none.
int64_t vmstructs__find(const struct vmstructs *structs, const char *name);

// As for jvm_read_flag.
bool vmstructs__flag(const struct vmstructs *structs, struct remote_mem *remote, const char *name, bool *is_on);
bool vmstructs__flag_is_on(const struct vmstructs *structs, struct remote_mem *remote, const char *name);
