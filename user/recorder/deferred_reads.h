// Completes a blocked thread's snapshot from user space, on kernels whose task scan cannot read the target's memory.
#pragma once

#include "base/buffer.h"
#include "capture/capture.h"
#include "host/memory.h"

// `wait` has WAIT_READS_DEFERRED. Appends to `whole` the record that a newer kernel would have written. Returns false
// if the thread has run since the scan, or its stack cannot be read. The end of the wait then brings the stack.
bool complete_deferred_reads(const struct wait *wait, const struct target_entry *entry, const struct memory *memory,
                             const struct capture *capture, struct buffer *whole);
