// The writers of the report formats. Each writes a whole report. `chosen` is the series that -e names, or else the
// first.
#pragma once

#include <stdio.h>

#include "report/report.h"

void write_text(FILE *out, struct report *report, const struct series *chosen);
void write_diff_text(FILE *out, struct report *report, const struct series *chosen);
void write_html(FILE *out, struct report *report, const struct series *chosen);
void write_collapsed(FILE *out, struct report *report, const struct series *chosen);
void write_pprof(FILE *out, struct report *report, const struct series *chosen);
void write_otlp(FILE *out, struct report *report, const struct series *chosen);
