// Finds out what JVM a target runs, and whether weft knows its insides.
#pragma once

#include "hotspot/vm_offsets.h"
#include "model/frames.h"

// Reads `structs` unless it has been read before. `offsets` is filled for JVM_READABLE.
void jvm_identify(struct library_cache *libraries, const struct target_view *target, struct remote_mem *remote,
                  struct vmstructs *structs, struct vm_offsets *offsets, struct jvm_diagnosis *diagnosis);
