// The few facts that JVMTI does not give, from the tables that HotSpot exports. Other JVMs do without them.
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
void hotspot__learn(const void *code);

// These search a table, so keep what they return. Where a type or a constant has had several names, give them all,
// with spaces between them.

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

// What the monitor that the calling thread is about to wait for has as its owner, or 0. `thread` is its JavaThread.
uint64_t hotspot__owner_of_pending_monitor(uint64_t thread);
