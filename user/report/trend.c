// What a site retains after a young GC is only an upper bound, since it includes garbage in the old generation. A bound
// that does not rise rules growth out. Growth is proven only by a snapshot after a GC of the whole heap that finds more
// than the earlier bounds.
#include "report/trend.h"

#include <math.h>
#include <sys/param.h>

#define MIN_GAINED_SAMPLES 4
#define SAME_PEAK 1.25 // up to this multiple of an earlier peak that a whole-heap GC freed is no growth

// The least that a site retained from one time to another. Garbage that waits in the old generation for its
// collection raises the peaks; only a leak raises the floor.
static struct retained floor_of(const struct leak_site *site, uint64_t from_ns, uint64_t to_ns)
{
    struct retained min = { 0 };
    array__each (point, &site->history) {
        if (point->time_ns <= from_ns || (point->time_ns <= to_ns && point->bytes < min.bytes))
            min = *point;
    }
    // A long history is thinned, and may have lost this point.
    uint64_t whole_ns = site->heap->whole_ns;
    if (whole_ns && site->after_whole.time_ns >= whole_ns && from_ns <= whole_ns && whole_ns <= to_ns &&
        site->after_whole.bytes < min.bytes)
        min = site->after_whole;
    return min;
}

static uint64_t peak_until(const struct leak_site *site, uint64_t to_ns)
{
    uint64_t max = 0;
    array__each (point, &site->history)
        max = point->time_ns <= to_ns ? MAX(max, point->bytes) : max;
    return max;
}

// The time of the site's first point from `from_ns` on, or `to_ns` if there is none before that.
static uint64_t first_point(const struct leak_site *site, uint64_t from_ns, uint64_t to_ns)
{
    array__each (point, &site->history) {
        if (point->time_ns >= from_ns)
            return MIN(point->time_ns, to_ns);
    }
    return to_ns;
}

// Compares three floors: from the start on, from the middle on, and over the last tenth. Each is memory that no later
// GC freed.
static enum trend trend_until(const struct leak_site *site, uint64_t end_ns)
{
    const struct heap *heap = site->heap;
    uint64_t span = end_ns - heap->first_ns, middle_ns = heap->first_ns + span / 2;
    if (heap->snapshots < LEAKS_MIN_SNAPSHOTS || span < LEAKS_MIN_SPAN)
        return TREND_TOO_SHORT;
    double early = (double)floor_of(site, heap->first_ns, end_ns).bytes;
    double middle = (double)floor_of(site, middle_ns, end_ns).bytes;
    struct retained late = floor_of(site, first_point(site, end_ns - span / 10, end_ns), end_ns);
    // GCs may be far apart. With none near the middle, the ages of the live objects tell how much was there by then.
    if (end_ns == heap->last_ns && heap->survivors.count &&
        first_point(site, heap->first_ns + span / 4, end_ns) > middle_ns)
        middle = (double)site->early_bytes;

    double growth = (double)late.bytes - early, second_half = (double)late.bytes - middle;
    if (growth <= 0)
        return TREND_STEADY;
    // The gain is counted in samples of the latest weight, since the sampling rate is lowered while the site grows.
    double sample = (double)late.bytes / (double)MAX(late.samples, 1), gained = growth / sample;
    // Where objects are replaced, so are the samples, and their number wanders although the bytes stay the same.
    double noise = 3 * sqrt(MIN((double)site->dead_samples, (middle + (double)late.bytes) / sample)) * sample;
    bool still_rises = second_half > MAX(noise, growth / 5);
    // A cache that has filled up gains far fewer samples in the second half, by more than chance would explain.
    double slowed = (growth - 2 * second_half) / sample;
    if (!still_rises && slowed > 3 * sqrt(gained))
        return TREND_STEADY;
    if (middle <= early || !still_rises || gained < MAX(MIN_GAINED_SAMPLES, 2 * sqrt((early + middle) / sample)))
        return TREND_UNSURE;
    return TREND_GROWING;
}

// Judges a site that seems to grow, but whose last snapshot may include garbage.
static enum trend trend_by_earlier_evidence(const struct leak_site *site, enum trend seen, uint64_t last_bytes)
{
    const struct heap *heap = site->heap;
    enum trend shown = heap->whole_ns ? trend_until(site, heap->whole_ns) : TREND_TOO_SHORT;
    if (shown == TREND_STEADY && (double)last_bytes <= SAME_PEAK * (double)peak_until(site, heap->whole_ns))
        return TREND_STEADY;
    bool is_recent = heap->last_ns - heap->whole_ns <= (heap->last_ns - heap->first_ns) / 3;
    return seen != TREND_GROWING || (shown == TREND_GROWING && is_recent) ? seen : TREND_UNKNOWN;
}

void trend__judge(struct leak_site *site)
{
    const struct heap *heap = site->heap;
    uint64_t min = floor_of(site, heap->first_ns, heap->last_ns).bytes;
    uint64_t last = floor_of(site, heap->last_ns, heap->last_ns).bytes;
    if (heap->last_ns > heap->first_ns)
        site->bytes_per_second = (double)(last - min) * SECOND / (double)(heap->last_ns - heap->first_ns);
    site->trend = trend_until(site, heap->last_ns);
    if ((site->trend == TREND_GROWING || site->trend == TREND_UNSURE) && heap__may_have_garbage(heap))
        site->trend = trend_by_earlier_evidence(site, site->trend, last);
}
