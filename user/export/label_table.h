// The labels of a JFR upload, such as the names of its spans. Pyroscope does not read them from the events, but from a
// table that is sent beside the recording, and that each event's contextId refers to.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "model/context.h"

// A zeroed one is empty.
struct label_table {
    struct buffer bytes; // a LabelsSnapshot; the caller may take them
    struct map listed;   // label sets and symbols
};

// `labels` may be NULL.
void label_table__add(struct label_table *table, const struct label_set *labels);
void label_table__free(struct label_table *table);
