// The lines under a group of waits that say who held the lock or ended the wait, and what a holder was doing.
#pragma once

#include "report/report.h"

void phrase_holders(struct buffer *out, const struct report *report, const struct wait_group *group);
// For a finding: appends "; " and what the holder mostly did, or else who it was. Nothing if neither is known.
void phrase_holder_briefly(struct buffer *out, const struct report *report, const struct wait_group *group);
void phrase_wakers(struct buffer *out, const struct report *report, const struct wait_group *group);

// Threads of one name count as one, since a program may start a new one for each task.
const struct symbol *name_in_shares(struct dictionary *dict, const struct thread *thread);
// "a/B.save:4 > java/lang/Thread.sleep", for a key of wait_group.activity.
void phrase_doing(struct buffer *out, const struct stack *doing);
