// Keeps an upload within what a default Pyroscope takes. Its limits apply to the pprof that it converts the upload to:
// 16,000 distinct samples, and 2 MiB, which is the burst of its rate limiter. This adds up an upper bound of both.
#pragma once

#include "base/map.h"
#include "model/event.h"

// A zeroed one is empty.
struct upload_size {
    size_t samples, bytes;
    struct map counted; // the frames, methods and label sets of each kind of event
};

// Counts an event that is a new sample in the upload. Returns false if the upload has no room for it, and then takes no
// further one. The first always fits.
bool upload_size__add(struct upload_size *size, const struct event *event);
void upload_size__free(struct upload_size *size);
