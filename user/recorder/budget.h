// Holds the parts of a recorder to what its cgroup's memory limit leaves them.
#pragma once

#include "recorder/memory_guard.h"
#include "recorder/process_manager.h"

// Call it after each update of the headroom.
void budget_apply(struct session *session, const struct memory_guard *guard);
// Keeps a gap open for as long as some file's tables have no room.
void budget_report_tables(struct session *session, const struct memory_guard *guard);
// Offers weft to the OOM killer while a target counts against the same limit.
void budget_check_sharing(struct memory_guard *guard, const struct process_manager *manager);
