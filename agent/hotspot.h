// The few facts that JVMTI does not give, from the tables that HotSpot exports. Other JVMs do without them.
#pragma once

#include <stdint.h>

// Each is 0 where it is unknown.
struct hotspot {
    uint32_t pending_monitor, stack_base, stack_size; // offsets in JavaThread
    uint32_t monitor_owner;                           // in ObjectMonitor
    uint64_t humongous_bytes;                         // G1 puts an object this large straight into the old generation
};

extern struct hotspot hotspot;

// `code` is any address in the JVM's library.
void hotspot__learn(const void *code);
// What the monitor that the calling thread is about to wait for has as its owner, or 0. `thread` is its JavaThread.
uint64_t hotspot__owner_of_pending_monitor(uint64_t thread);
