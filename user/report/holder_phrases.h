// The lines under a group of waits that say who held the lock or ended the wait, and what a holder was doing.
#pragma once

#include "report/report.h"

void phrase_holders(struct buffer *out, const struct report *report, const struct wait_group *group);
void phrase_wakers(struct buffer *out, const struct report *report, const struct wait_group *group);
