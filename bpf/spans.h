// Sends the current task's OpenTelemetry span. It has a record of its own, so that samples without one take no more
// room in the ring. See span_walk.h.
#pragma once

#include "sample_params.h"

extern const volatile bool spans_enabled;
extern __u32 has_spans; // some process has an entry in `span_layouts`

// When the latest reported wait of each thread ended. weft reads the span of a blocked thread itself, and then learns
// from this that the thread has not run meanwhile.
extern __u64 reported_ends_ns[REPORTED_END_SLOTS];

// Fills in `span`, and returns whether there is anything to tell.
int copy_span(const struct span_layout *layout, struct sampled_span *span, __u64 tls);

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_SPAN_LAYOUTS);
    __type(key, __u32);
    __type(value, struct span_layout);
} span_layouts SEC(".maps") __weak;

// Call it before sending the sample or wait that `params` describe.
static __always_inline void send_span(void *ring, const struct sample_params *params)
{
    if (!spans_enabled || !has_spans)
        return;
    const struct span_layout *layout = bpf_map_lookup_elem(&span_layouts, &params->record.pid);
    if (!layout || !ring || !params->tls ||
        (layout->exec_count != params->record.exec_count && layout->exec_count != EXEC_COUNT_ANY))
        return;
    struct span_record *record = bpf_ringbuf_reserve(ring, sizeof(*record), 0);
    if (!record)
        return;
    record->record = params->record;
    record->record.type = RECORD_SPAN;
    record->record.time_ns--;
    if (copy_span(layout, &record->span, params->tls))
        bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
}
