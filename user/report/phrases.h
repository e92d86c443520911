// The sentences and phrases that the text report and the HTML page share. Each function appends one to a buffer.
#pragma once

#include "base/buffer.h"
#include "report/report.h"

// Appends a name with its control characters spelled out, so that it cannot add a line break to a phrase.
void phrase_name(struct buffer *out, const char *name);
// Java frames with their line.
void phrase_frame(struct buffer *out, const struct frame *frame);
// "Shop.order:8", without the package.
void phrase_short_frame(struct buffer *out, const struct frame *frame);
void phrase_process(struct buffer *out, const struct process *process);
// "a.jfr: 20 s from 2026-01-02 03:04:05 UTC"
void phrase_side(struct buffer *out, const struct report_side *side);
// ", Main (4121)" or ", 3 processes"
void phrase_processes(struct buffer *out, const struct report *report);
// Safepoints, GC pauses and memory use, a line each.
void phrase_notes(struct buffer *out, const struct report *report);
// What the recordings lack of the kind that -e calls `kind`, or of any kind if that is NULL: a line for each item.
void phrase_omissions(struct buffer *out, const struct report *report, const char *kind);

// Why no site can be judged, and whether the last snapshot includes garbage: a line each, or nothing.
void phrase_leak_notes(struct buffer *out, const struct report *report, const struct leaks *leaks);
// What the site allocates: a class, or a kind of native memory.
void phrase_site_title(struct buffer *out, struct dictionary *dict, const struct leak_site *site);
// "60 MiB retained", or "up to" so much.
void phrase_retained(struct buffer *out, const struct leak_site *site);
// "+1.2 MiB/s"; nothing for a steady site.
void phrase_growth(struct buffer *out, const struct leak_site *site);
// The path to a root, or why there is none. For native memory, any advice on that kind of memory.
void phrase_holder(struct buffer *out, const struct leak_site *site);
// The frame, or "no further caller" for NULL.
void phrase_caller(struct buffer *out, const struct frame *frame);
// "has a/B.c:4 where suspect 1 has a/B.d:9"; nothing if no earlier suspect looks the same.
void phrase_difference(struct buffer *out, const struct leaks *leaks, size_t index);
// "80 samples, ±11%"
void phrase_confidence(struct buffer *out, const struct leak_site *site);
void phrase_age(struct buffer *out, const struct leak_site *site);

// Where the slowest wait was, who held the lock and what they did, or who ended the wait: a line each.
void phrase_wait_details(struct buffer *out, const struct report *report, const struct wait_group *group);
