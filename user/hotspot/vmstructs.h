// Reads VMStructs, the tables that libjvm exports for the Serviceability Agent: the offsets of HotSpot's fields, the
// addresses of its static fields, the sizes of its types, its constants, and from those its flags.
#pragma once

#include "base/map.h"
#include "hotspot/diagnosis.h"
#include "insn/remote_mem.h"

#define VMSTRUCTS_VALUE_LIMIT (1ULL << 57) // above any address, and low enough for sums of offsets not to overflow

struct vmstructs {
    struct map entries;                 // hash of a name -> value plus 1
    uint64_t first_static, last_static; // the range of static fields, which spans nearly all of libjvm's variables
};

// Returns LOOKUP_ABSENT if libjvm exports no tables, and LOOKUP_LOADING while libjvm or its tables are not ready yet.
enum lookup vmstructs__read(struct vmstructs *structs, struct library_cache *libraries,
                            const struct target_view *target, const struct mapping *libjvm, struct remote_mem *remote);
void vmstructs__free(struct vmstructs *structs);

// "Type::_field" gives an offset or, for a static field, an address; "Type" gives a size; a constant's name gives
// its value. -1 if there is none.
int64_t vmstructs__find(const struct vmstructs *structs, const char *name);

// See jvm_read_flag in diagnosis.h.
bool vmstructs__flag(const struct vmstructs *structs, struct remote_mem *remote, const char *name, bool *is_on);
bool vmstructs__flag_is_on(const struct vmstructs *structs, struct remote_mem *remote, const char *name);
