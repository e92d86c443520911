// Identifies the JVM that a process runs: its version, and whether its VMStructs describe enough to unwind Java frames.
#pragma once

#include "hotspot/vm_offsets.h"
#include "model/frames.h"

// Fills `structs` unless an earlier call did. `offsets` is valid if the result is JVM_READABLE.
void jvm_identify(struct library_cache *libraries, const struct target_view *target, struct remote_mem *remote,
                  struct vmstructs *structs, struct vm_offsets *offsets, struct jvm_diagnosis *diagnosis);
