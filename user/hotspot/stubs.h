// Names the routines inside a blob that holds many: the stubs of StubRoutines, such as intrinsics (from HotSpot's
// StubCodeDesc list), and the interpreter's codelets.
#pragma once

#include "hotspot/vm.h"

struct stub {
    uint64_t start, end;
    char name[96];
};

struct stubs;

struct stubs *stubs__new(struct vm *vm, const struct vmstructs *structs);
void stubs__free(struct stubs *stubs);

// Both return NULL if no routine covers the address. The result is valid until the next call.
const struct stub *stubs__stub(struct stubs *stubs, uint64_t address);
const struct stub *stubs__codelet(struct stubs *stubs, uint64_t address);
