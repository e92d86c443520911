// Merges the parts of a long off-CPU or lock wait. A wait that goes on is recorded piece by piece, so that every chunk
// has its share, but percentiles and --min-duration need the whole wait.
#pragma once

#include "base/map.h"
#include "model/event.h"

struct long_waits {
    struct event_sink whole; // gets each wait once
    struct map unfinished;   // by thread
};

void long_waits__take(struct long_waits *waits, const struct event *part);
// Passes on the waits that had not ended when the recording did.
void long_waits__flush(struct long_waits *waits);
void long_waits__free(struct long_waits *waits);
