// Finds the frames that a user means by a method's name: as a report prints it, as Java source or a stack trace has it,
// or by just its end.
#pragma once

#include "report/report.h"

struct method_pattern;

// Borrows both.
struct method_pattern *method_pattern__new(struct report *report, const char *text);
void method_pattern__free(struct method_pattern *pattern);

// `pattern` is a struct method_pattern, so that this fits a frame_test.
bool method_pattern__matches(void *pattern, const struct frame *frame);

// For suggestions. Letter case does not count.
enum resemblance { RESEMBLES_NOT, RESEMBLES_IN_LAST_WORD, RESEMBLES_IN_ALL };
enum resemblance method_pattern__resemblance(const struct method_pattern *pattern, const struct frame *frame);
