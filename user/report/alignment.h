// Normalizes the two sides of a comparison, so that the same code has the same stack on both although they were
// recorded differently: one may be collapsed text, name its processes, or load a library under another name. The parts
// of a name that change from run to run are removed by report/frame_names.h.
#pragma once

#include "report/report.h"

// Call it once both sides are read. It rewrites the buckets, and may set the report's alignment_note.
void align_sides(struct report *report);
