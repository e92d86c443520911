// Reads collapsed (folded) stacks as the input of a report: one `outer;inner COUNT` on each line.
#pragma once

#include "jfr/input.h"
#include "report/report.h"

// Adds all of the input to the report.
int collapsed_read(struct report *report, struct input *input, struct error *error);
