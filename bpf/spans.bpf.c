#include "spans.h"

#include "span_walk.h"

const volatile bool spans_enabled = false;
__u32 has_spans = 0;
__u64 reported_ends_ns[REPORTED_END_SLOTS] = { 0 };

// Returns the number of GCs plus 1, or 0 during a pause. A thread in native code does not keep a pause from starting,
// and a hypervisor can hold up even BPF for a whole one, so this must be the same before and after the walk.
__noinline __u32 gc_stamp(const struct span_layout *layout)
{
    if (!layout)
        return 0;
    struct oop_reader reader = { .format = &layout->oops };
    return is_gc_active(&reader) ? 0 : load_number(&reader, layout->gc_count, sizeof(__u32)) + 1;
}

__noinline int copy_span(const struct span_layout *layout, struct sampled_span *span, __u64 tls)
{
    if (!layout || !span)
        return 0;
    span->state = SPAN_NONE;
    span->has_thread_context = span->is_virtual = false;
    copy_thread_context(layout, tls, span);
    if (!layout->thread_slot || !(span->span = user_word(tls + layout->thread_slot)))
        return span->has_thread_context;
    span->gc_stamp = gc_stamp(layout);
    if (span->gc_stamp)
        span->state = walk_to_span(layout, running_thread(layout, span->span, span), span);
    if (!span->gc_stamp || (span->state != SPAN_NONE && gc_stamp(layout) != span->gc_stamp)) {
        span->state = SPAN_DOUBTED;
        span->unknown_klass = 0;
    }
    return span->state != SPAN_NONE || span->has_thread_context;
}
