// The parts of the text report that span all kinds of event: the findings, and the table of thread pools.
#pragma once

#include "report/diagnosis.h"
#include "report/line_budget.h"
#include "report/printer.h"

// Prints as many findings as fit into `max_lines`, and names the kinds of the rest.
void print_findings(struct printer *printer, const struct diagnosis *diagnosis, size_t max_lines);
// Prints the `rows` busiest pools, each as a block of the budget.
void print_pools(struct printer *printer, struct line_budget *budget, struct report *report, size_t rows);
