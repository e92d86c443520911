#include "recorder/step_interval.h"

#include <sys/param.h>

#include "base/clock.h"

#define WARMING_UP_NS (250 * MILLISECOND) // after a sample has shown new code
#define STEPS_PER_AGE 1000
#define STEPS_BETWEEN_UNLOADINGS 250 // fewer, since a new class is much rarer in a sample than a new instruction
#define USUAL_HZ 99
#define SAMPLES_PER_STEP 10 // of one CPU; a larger batch saves little more

void step_limits__note_process(struct step_limits *limits, uint64_t start_ns, uint64_t new_code_ns, uint64_t now_ns)
{
    limits->youngest_start_ns = MAX(limits->youngest_start_ns, start_ns);
    if (new_code_ns + WARMING_UP_NS > now_ns &&
        (limits->warming_until_ns <= now_ns || start_ns >= limits->warming_start_ns)) {
        limits->warming_start_ns = start_ns;
        limits->warming_until_ns = new_code_ns + WARMING_UP_NS;
    }
}

void step_limits__note_unloading(struct step_limits *limits, uint64_t time_ns)
{
    limits->unloading_ns = MAX(limits->unloading_ns, time_ns);
}

static uint64_t since(uint64_t time_ns, uint64_t now_ns)
{
    return now_ns - MIN(time_ns, now_ns);
}

int step_interval_ms(const struct step_limits *limits, uint64_t cpu_hz, int max_ms, uint64_t now_ns)
{
    // A JVM gives about a millisecond's notice of its exit, so a step lasts a fraction of its age. It need not be
    // shorter than the sampling interval.
    uint64_t warming_ns = MAX(since(limits->warming_start_ns, now_ns) / STEPS_PER_AGE, SECOND / cpu_hz);
    if (now_ns < limits->warming_until_ns && warming_ns < STEP_MS * MILLISECOND)
        return (int)MAX(warming_ns / MILLISECOND, FAST_STEP_MS);

    // Below the usual rate, a step holds as many samples as it does at that rate.
    uint64_t usual_ns = STEP_MS * MILLISECOND * USUAL_HZ / MIN(cpu_hz, USUAL_HZ);
    uint64_t safe_ns = MIN(since(limits->youngest_start_ns, now_ns) / STEPS_PER_AGE,
                           since(limits->unloading_ns, now_ns) / STEPS_BETWEEN_UNLOADINGS);
    uint64_t steady_ns = limits->youngest_start_ns ? MIN(safe_ns, SAMPLES_PER_STEP * SECOND / cpu_hz) : 0;
    return (int)MIN(MAX(usual_ns, steady_ns) / MILLISECOND, (uint64_t)max_ms);
}
