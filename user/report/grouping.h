// For --by: replaces each frame by its class or package, and native frames by their library.
#pragma once

enum grouping { BY_NOTHING, BY_METHOD, BY_CLASS, BY_PACKAGE, GROUPING_COUNT };

struct report;

// As --by takes it.
const char *grouping_name(enum grouping by);
// Rewrites the buckets of a complete report, as its options ask. Neighbouring frames of one group become one frame.
void group_frames(struct report *report);
