// Analyses one pc in HotSpot's generated code (an nmethod, the interpreter or a stub) and fills in its pc_info: the
// frames to show, and how to step to the caller.
//
// Generated code has no CFI, and HotSpot itself can unwind it only at safepoints. At a call, a compiled frame has a
// known size. Anywhere else, weft finds the caller by symbolic execution (insn/symexec.h).
#pragma once

#include "hotspot/scopes.h"
#include "hotspot/stubs.h"

// The caches through which one JVM's generated code is read.
struct code_reader {
    struct vm *vm;
    struct blobs *blobs;
    struct methods *methods;
    struct stubs *stubs;
    uint64_t entry_return; // the call stub's return address, which marks an entry frame
};

// Analyses `pc` as of the sample's `stamp`. `interrupted` is false for a return address.
enum lookup_result code_reader__analyze(const struct code_reader *reader, uint64_t pc, bool interrupted,
                                        const struct epoch_stamp *stamp, struct pc_info_builder *builder);

// The offset of JavaThread::_cont_entry, the innermost continuation. If VMStructs lacks it, it is read from the code of
// the continuation stubs. -1 if there is none.
int64_t code_reader__continuation_offset(const struct code_reader *reader);
