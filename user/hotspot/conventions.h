// HotSpot's calling conventions: which registers and which slots of an interpreted frame hold what. VMStructs exports
// only some of this, so it is written down here for each CPU.
#pragma once

#include "bpf/records.h"
#include "hotspot/vm_offsets.h"

// Slots of an interpreted frame, in words from the frame pointer.
enum { SLOT_CALLER_SP = -1, SLOT_LAST_SP = -2, SLOT_METHOD = -3, SLOT_BYTECODE_IN_8 = -7 };

#ifdef FOR_ARM64
#include "hotspot/conventions_arm64.h"
#else
#include "hotspot/conventions_x86_64.h"
#endif

enum { SLOT_LOCALS = SLOT_BYTECODE + 1, SLOT_MONITORS = SLOT_BYTECODE - 1 };
