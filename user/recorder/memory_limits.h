// Passes the memory guard's budget on to the parts of a recorder that can grow: the symbol and unwind tables, the
// backlog of samples, and the output that is not yet written.
#pragma once

#include "recorder/memory_guard.h"
#include "recorder/process_manager.h"

// Call it after each memory_guard__update that returns true.
void memory_limits_apply(struct session *session, const struct memory_guard *guard);
// Keeps a gap open for as long as some file's tables have no room.
void memory_limits_report_tables(struct session *session, const struct memory_guard *guard);
// Offers weft to the OOM killer while a target counts against the same limit.
void memory_limits_check_sharing(struct memory_guard *guard, const struct process_manager *manager);
