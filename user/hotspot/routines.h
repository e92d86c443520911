// Names for the routines that share a blob: intrinsics and other stubs, and the interpreter's pieces.
#pragma once

#include "hotspot/vm.h"

struct routine {
    uint64_t start, end;
    char name[96];
};

struct routines;

struct routines *routines__new(struct vm *vm, const struct vmstructs *structs);
void routines__free(struct routines *routines);

// Both return NULL if there is none. Results are borrowed until the next call.
const struct routine *routines__stub(struct routines *routines, uint64_t address);
const struct routine *routines__codelet(struct routines *routines, uint64_t address);
