// Names a safepoint's VM operation, and its GC cause, from the bytes that BPF copied at the safepoint.
//
// HotSpot logs "Executing VM operation: NAME" before an operation, and the same with " done" after it. Handshakes and
// nested operations are logged too, and on JDK 8 and 11 much else.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/safepoints.h"

#define OPERATION_NAME_BYTES 64
// JDK 8 and 11 stop the JVM for housekeeping without an operation. Later JDKs have one for that, of this name.
#define NO_OPERATION "Cleanup"

struct vm_operation {
    char name[OPERATION_NAME_BYTES]; // empty if the log does not show it
    char cause[GC_CAUSE_BYTES];      // empty unless it is a collection with a known cause
    bool is_collection;
};

// Reads one JVM's records, in their order.
struct operation_log {
    uint32_t text_offset; // see safepoint_layout.log_text
    bool omits_cleanup;   // the JVM has safepoints without an operation
    double seen_until;    // the time, on the JVM's clock, of the newest entry at the end of the previous safepoint
};

// `duration_ns` is how long the safepoint took, or 0 if it has not ended.
struct vm_operation operation_log__read(struct operation_log *log, const struct safepoint_record *record,
                                        uint64_t duration_ns);
