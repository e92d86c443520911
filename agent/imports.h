// Points the imports of every loaded library at the malloc hooks, and back again.
//
// An import is changed only if it leads to the very function that the wrapper calls, or is sure to once it is bound. So
// no call ever reaches another function than it would have, whatever the allocator, the symbol versions and the flags
// of dlopen. Imports that another tool has redirected are left to that tool.
#pragma once

#include "agent/malloc_protocol.h"

// Finds the real functions. Problems are reported in `shared`.
void imports__init(struct malloc_header *shared, const void *address_in_jvm);
// Hooks each family that has no problem, or removes all hooks.
void imports__set_hooked(bool hooked);
// Catches up with libraries that were loaded since, and with imports that something else has changed. Returns false if
// a library was being loaded or unloaded just then; call it again later.
bool imports__refresh(void);
