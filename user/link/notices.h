// What a link tells the user, on the terminal and as settings and gaps of the process in the recording.
#pragma once

#include "link/survivors.h"

void notice_no_agent(struct feed *feed, const char *finding, const char *remedy);
// The session has begun, perhaps without some of what was asked.
void notice_started(struct feed *feed, uint32_t asked, uint32_t granted, uint32_t sampler_error);
// Their parks are missing.
void notice_virtual_threads(struct feed *feed);
// A JVM that should have been seen from its start was attached.
void notice_late_start(struct feed *feed, uint64_t late_ns);
// The bytes that are in no sample's weight, as a session ends.
void notice_unsampled(struct feed *feed, uint64_t bytes, uint64_t interval);
void notice_restarted(struct feed *feed);
void notice_overdue(struct feed *feed);
void notice_searched(struct feed *feed, const struct wire_searched *search);
// What the last look at live objects cannot show.
void notice_survivors(struct feed *feed, struct survivor_census census);
void notice_loss(struct feed *feed, enum wire_loss loss, uint64_t count);
