// Makes the two sides of a comparison call the same code by the same names, where they were recorded differently.
// What differs from run to run within a name is frame_names.h's job.
#pragma once

#include "report/report.h"

// Call it once both sides are read. It rewrites the cells, and may leave a note in the report.
void align_sides(struct report *report);
