// The text of --tree, --callers and --by, each of which shows one kind of event in place of the usual report.
#pragma once

#include <stdio.h>

#include "report/report.h"

#define DEFAULT_MIN_SHARE 2 // percent

// For --callers. Without -e, changes `*chosen` to the first series that has the method. The error names similar ones.
int choose_series_with_method(struct report *report, const struct series **chosen, struct error *error);
void write_tree_text(FILE *out, struct report *report, const struct series *chosen);
