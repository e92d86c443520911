#include "recorder/stop_times.h"

#include <string.h>
#include <sys/param.h>

#include "model/frames.h"

#define MAX_STOPS 512

void stop_times__add(struct stop_times *times, uint64_t start_ns, uint64_t end_ns)
{
    if (times->stops.count && times->stops.items[times->stops.count - 1].end_ns == STOP_GOES_ON)
        times->stops.count--;
    if (times->stops.count == MAX_STOPS) {
        times->stops.count /= 2;
        memcpy(times->stops.items, times->stops.items + MAX_STOPS / 2, MAX_STOPS / 2 * sizeof(struct stop_time));
    }
    array__push(&times->stops, (struct stop_time){ start_ns, end_ns });
}

void stop_times__free(struct stop_times *times)
{
    array__free(&times->stops);
}

// A safepoint stops neither the JVM's own workers, which have no Java frames, nor a library's native code.
static bool is_java_thread_in_jvm(const struct stack *stack)
{
    bool is_in_jvm = false;
    for (size_t i = 0; i < stack->depth; i++) {
        if (frame__is_java(stack->frames[i]))
            return is_in_jvm;
        is_in_jvm |= frame__is_in(stack->frames[i], LIBRARY_JVM);
    }
    return false;
}

// A stopped thread blocks after the safepoint has begun, and is woken as it ends. The thread that asked for the
// operation blocks earlier and wakes later, by as much as the VM thread waits for a CPU, but it is known by its waker.
bool stop_times__explain(const struct stop_times *times, const struct stack *stack, uint64_t since_ns,
                         uint64_t until_ns, uint32_t waker_tid)
{
    uint64_t stopped_ns = 0;
    for (size_t left = times->stops.count; left && times->stops.items[left - 1].end_ns > since_ns; left--) {
        const struct stop_time *stop = &times->stops.items[left - 1];
        uint64_t from_ns = MAX(stop->start_ns, since_ns);
        stopped_ns += MAX(MIN(stop->end_ns, until_ns), from_ns) - from_ns;
    }
    uint64_t tenths = waker_tid && waker_tid == times->vm_thread ? 3 : 9;
    return stopped_ns && stopped_ns >= (until_ns - since_ns) / 10 * tenths && is_java_thread_in_jvm(stack);
}
