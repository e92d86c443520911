// The repository's list of JVMs that have died abnormally, and its file. An incident holds no samples: it names a
// process and a span of time, whose chunks the repository pins (pins.h).
#pragma once

#include "base/clock.h"
#include "recorder/death.h"

#define INCIDENTS_FILE "incidents"
#define INCIDENT_NS (300 * SECOND)
#define MAX_INCIDENTS 100

struct incident {
    uint64_t id;
    struct death death; // its times count from 1970, by the repository's clock
};

// A zeroed list is empty.
struct incident_list {
    ARRAY(struct incident) all; // oldest first
    uint64_t last_id;           // an id is not used again once its incident has gone
};

// Fills an empty list. A missing file leaves it empty, and so does a damaged one, which gives -EBADMSG.
int incident_list__load(struct incident_list *list, int dir);
// Replaces the file in one step.
int incident_list__save(const struct incident_list *list, int dir);
void incident_list__free(struct incident_list *list);

// The span of an incident: the last INCIDENT_NS of its process, or all of a shorter life.
uint64_t incident__from_ns(const struct incident *incident);
uint64_t incident__until_ns(const struct incident *incident);
// How much of that span lies between the two times.
uint64_t incident__overlap_ns(const struct incident *incident, uint64_t start_ns, uint64_t end_ns);
// Appends "Cart (pid 4121) in shop/cart/app". The names are a target's, and may have control characters.
void incident__describe_process(const struct incident *incident, struct buffer *text);
