// Finds out what JVM a target runs, and whether weft knows its insides.
#pragma once

#include "hotspot/layout.h"
#include "profile/frames.h"

// Reads `structs` unless it has been read before. `layout` is filled for JVM_READABLE.
void jvm_identify(struct libraries *libraries, const struct target_view *target, struct pages *pages,
                  struct vmstructs *structs, struct layout *layout, struct jvm_diagnosis *diagnosis);
