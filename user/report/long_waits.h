// Puts together the parts in which a recording has a long off-CPU wait.
#pragma once

#include "base/map.h"
#include "model/event.h"

struct long_waits {
    struct event_sink whole; // gets each wait once
    struct map unfinished;   // by thread
};

void long_waits__take(struct long_waits *waits, const struct event *part);
// Passes on those that never finished.
void long_waits__flush(struct long_waits *waits);
void long_waits__free(struct long_waits *waits);
