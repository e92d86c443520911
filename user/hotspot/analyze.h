// Works out what to call an address in the JVM's generated code, and how to get from there to the caller.
#pragma once

#include "hotspot/scopes.h"
#include "hotspot/stubs.h"

struct code_reader {
    struct vm *vm;
    struct blobs *blobs;
    struct methods *methods;
    struct stubs *stubs;
    uint64_t entry_return; // where Java returns to when native code has called it
};

// `interrupted` is false for a return address.
enum lookup_result code_reader__describe(const struct code_reader *reader, uint64_t pc, bool interrupted,
                                         const struct epoch_stamp *stamp, struct pc_info_builder *builder);

// The offset in a JavaThread of the innermost continuation, as the JVM's own stubs use it; -1 if it has none.
int64_t code_reader__continuation_offset(const struct code_reader *reader);
