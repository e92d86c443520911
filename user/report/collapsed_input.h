#pragma once

#include "jfr/input.h"
#include "report/report.h"

// Adds all of the input to the report.
int collapsed_read(struct report *report, struct input *input, struct error *error);
