#include "capture/event_name.h"

#include <ctype.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#define SOFTWARE(name, which) { name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##which, 1 }
// The periods are primes that give about a hundred samples a second on a busy CPU.
#define HARDWARE(name, which, period) { name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##which, period }
#define READ_MISSES(name, cache, period) \
    { name, PERF_TYPE_HW_CACHE,          \
      PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16, period }

static const struct counter {
    const char *name;
    uint32_t type;
    uint64_t config, period;
} counters[] = {
    SOFTWARE("page-faults", PAGE_FAULTS),
    SOFTWARE("faults", PAGE_FAULTS),
    SOFTWARE("minor-faults", PAGE_FAULTS_MIN),
    SOFTWARE("major-faults", PAGE_FAULTS_MAJ),
    SOFTWARE("context-switches", CONTEXT_SWITCHES),
    SOFTWARE("cs", CONTEXT_SWITCHES),
    SOFTWARE("cpu-migrations", CPU_MIGRATIONS),
    SOFTWARE("migrations", CPU_MIGRATIONS),
    SOFTWARE("alignment-faults", ALIGNMENT_FAULTS),
    SOFTWARE("emulation-faults", EMULATION_FAULTS),
    { "cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 10000019 },
    HARDWARE("cycles", CPU_CYCLES, 30000001),
    HARDWARE("cpu-cycles", CPU_CYCLES, 30000001),
    HARDWARE("ref-cycles", REF_CPU_CYCLES, 30000001),
    HARDWARE("bus-cycles", BUS_CYCLES, 1000003),
    HARDWARE("instructions", INSTRUCTIONS, 30000001),
    HARDWARE("branches", BRANCH_INSTRUCTIONS, 10000019),
    HARDWARE("branch-instructions", BRANCH_INSTRUCTIONS, 10000019),
    HARDWARE("branch-misses", BRANCH_MISSES, 100003),
    HARDWARE("cache-references", CACHE_REFERENCES, 1000003),
    HARDWARE("cache-misses", CACHE_MISSES, 100003),
    HARDWARE("stalled-cycles-frontend", STALLED_CYCLES_FRONTEND, 10000019),
    HARDWARE("stalled-cycles-backend", STALLED_CYCLES_BACKEND, 10000019),
    READ_MISSES("L1-dcache-load-misses", L1D, 1000003),
    READ_MISSES("L1-icache-load-misses", L1I, 100003),
    READ_MISSES("LLC-load-misses", LL, 100003),
    READ_MISSES("dTLB-load-misses", DTLB, 100003),
    READ_MISSES("iTLB-load-misses", ITLB, 10007),
};

// Event names from other profilers, and the weft option to suggest for each.
static const struct {
    const char *name, *flag;
} flags[] = {
    { "cpu", "-F HZ, and is on by default" },
    { "itimer", "-F HZ, and is on by default" },
    { "alloc", "--alloc" },
    { "nativemem", "--nativemem" },
    { "nativeleak", "--nativemem" },
    { "live", "--live" },
    { "lock", "--lock" },
    { "wall", "--wall" },
    { "offcpu", "--offcpu" },
};

static int parse_counter(struct named_event *event, struct error *error)
{
    for (const struct counter *counter = counters; counter < counters + COUNT_OF(counters); counter++) {
        if (strcasecmp(event->name, counter->name) != 0)
            continue;
        snprintf(event->name, sizeof(event->name), "%s", counter->name);
        event->source = SOURCE_COUNTER;
        event->type = counter->type;
        event->config = counter->config;
        if (!event->period)
            event->period = counter->period;
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (strcasecmp(event->name, flags[i].name) == 0)
            return error__set(error, EINVAL, "'%s' is not a perf event; in weft it is %s", event->name, flags[i].flag);
    }
    return error__set(error, EINVAL,
                      "'%s' is not an event that weft knows; write one like page-faults, cycles, "
                      "syscalls:sys_enter_fsync, kprobe:SYMBOL or uprobe:LIB:SYMBOL",
                      event->name);
}

// Splits at the first colon, since a C++ symbol contains colons too.
static bool split(const char *text, struct named_event *event)
{
    const char *colon = strchr(text, ':');
    if (!colon || colon == text || !colon[1])
        return false;
    snprintf(event->place, sizeof(event->place), "%.*s", (int)(colon - text), text);
    snprintf(event->symbol, sizeof(event->symbol), "%s", colon + 1);
    return true;
}

static int parse_probe(struct named_event *event, struct error *error)
{
    const char *name = event->name;
    if (!event->period)
        event->period = 1;
    if (text_starts_with(name, "uprobe:")) {
        event->source = SOURCE_UPROBE;
        if (split(name + strlen("uprobe:"), event))
            return 0;
        return error__set(error, EINVAL, "'%s' lacks a part; write it like uprobe:libc.so.6:malloc", name);
    }
    event->source = text_starts_with(name, "kprobe:") ? SOURCE_KPROBE : SOURCE_TRACEPOINT;
    if (split(name, event) && !strpbrk(name, "/*? ") && !strchr(event->symbol, ':') && name[0] != '.')
        return 0;
    return error__set(error, EINVAL,
                      "'%s' is not one tracepoint or kernel function; write it like syscalls:sys_enter_fsync or "
                      "kprobe:vfs_read, with /PERIOD after it if you like",
                      name);
}

int named_event__parse(const char *text, struct named_event *event, struct error *error)
{
    *event = (struct named_event){ 0 };
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    if (length >= sizeof(event->name))
        return error__set(error, E2BIG, "an event's name may have %zu bytes at the most", sizeof(event->name) - 1);
    memcpy(event->name, text, length);

    // A period follows the last slash, unless a colon comes after that slash: then it is part of a library's path.
    char *slash = strrchr(event->name, '/');
    if (slash && !strchr(slash, ':')) {
        struct error cause;
        if (parse_count(slash + 1, 1, 1ULL << 40, &event->period, &cause) != 0)
            return error__set(error, EINVAL, "the period of '%s': %s", event->name, cause.text);
        *slash = '\0';
    }
    return strchr(event->name, ':') ? parse_probe(event, error) : parse_counter(event, error);
}
