// Looks up HotSpot's internal offsets, constants and flags in the VMStructs tables, for the few things that JVMTI does
// not tell. On other JVMs the look-ups find nothing.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Each is 0 where it is unknown.
struct hotspot {
    uint32_t pending_monitor, stack_base, stack_size; // offsets in JavaThread
    uint32_t monitor_owner;                           // in ObjectMonitor
};

extern struct hotspot hotspot;

// `code` is any address in the JVM's library. Until this has been called, the look-ups below find nothing.
void hotspot__init(const void *code);

// These do a linear search, so cache what they return. If a type or constant has had several names, pass them all,
// separated by spaces.

// A field's offset, or -1.
int64_t hotspot__offset(const char *type_names, const char *field);
// Where a static field is, or NULL.
const void *hotspot__address(const char *type_names, const char *field);
bool hotspot__is_pointer(const char *type_names, const char *field);
// A type's size, or -1.
int64_t hotspot__size(const char *type_names);
// An integer constant, or -1.
int64_t hotspot__constant(const char *names);
// Where the value of an -XX flag is, or NULL.
const void *hotspot__flag(const char *name);

// The owner field of the monitor that the calling thread is about to wait for, or 0. `thread` is the caller's
// JavaThread.
uint64_t hotspot__owner_of_pending_monitor(uint64_t thread);
