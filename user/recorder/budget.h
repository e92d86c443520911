// Holds the parts of a recorder to what its cgroup's memory limit leaves them.
#pragma once

#include "recorder/census.h"
#include "recorder/headroom.h"

// Call it after each update of the headroom.
void budget_apply(struct wiring *wiring, const struct headroom *headroom);
// Keeps a gap open for as long as some file's tables have no room.
void budget_report_tables(struct wiring *wiring, const struct headroom *headroom);
// Offers weft to the OOM killer while a target counts against the same limit.
void budget_check_sharing(struct headroom *headroom, const struct census *census);
