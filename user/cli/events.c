#include "cli/events.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/units.h"
#include "bpf/records.h"
#include "capture/event_name.h"
#include "cli/arguments.h"

#define DEFAULT_WALL_NS (50 * MILLISECOND)
#define DEFAULT_ROOTS_NS SECOND
#define DEFAULT_MALLOC_INTERVAL (256 * KIB)

enum {
    ALL = 0x1000,
    ALLOC,
    LIVE,
    LIVE_OBJECTS,
    LIVE_GC,
    LIVE_ROOTS,
    NATIVE_MEMORY,
    LOCK,
    WALL,
    OFF_CPU,
    SAFEPOINTS,
    NO_SAFEPOINTS,
    NO_SPANS,
    JAVA_STACKS,
    METHOD_IDS,
    DEPTH,
    STACK_SIZE,
    RING_SIZE,
    CHUNK,
    ANY_KERNEL,
};

static const struct argp_option options[] = {
    { .doc = "Events:", .group = 10 },
    { "frequency", 'F', "HZ", 0, "Sample each CPU HZ times a second; 0 for no CPU samples", 0 },
    { "alloc", ALLOC, "SIZE", OPTION_ARG_OPTIONAL, "Sample one allocation per SIZE bytes (default: 512k)", 0 },
    { "live", LIVE, NULL, 0, "Track which sampled objects stay alive, to find leaks", 0 },
    { "nativemem", NATIVE_MEMORY, "SIZE", OPTION_ARG_OPTIONAL,
      "Hook a JVM's malloc and mmap, and sample one call per SIZE bytes, with its free (default: 256k); not in --all",
      0 },
    { "lock", LOCK, "TIME", OPTION_ARG_OPTIONAL,
      "Record waits for locks of at least TIME, their holders, and deadlocks (default: 10ms)", 0 },
    { "wall", WALL, "TIME", OPTION_ARG_OPTIONAL, "Sample every thread, running or not, once per TIME (default: 50ms)",
      0 },
    { "offcpu", OFF_CPU, "TIME", OPTION_ARG_OPTIONAL,
      "Record off-CPU waits of at least TIME, and sample shorter ones (default: 10ms)", 0 },
    { "safepoints", SAFEPOINTS, NULL, 0, "Record every stop of a JVM, and the thread that it waited for", 0 },
    { "all", ALL, NULL, 0, "Record CPU, --alloc, --live, --lock, --wall, --offcpu and --safepoints", 0 },
    { "no-safepoints", NO_SAFEPOINTS, NULL, 0, "Leave safepoints out of --all, or out of the daemon's recording", 0 },
    { "no-spans", NO_SPANS, NULL, 0, "Do not read the ids and names of OpenTelemetry spans", 0 },
    { "event", 'e', "EVENT[/PERIOD]", 0,
      "Sample a perf event: page-faults, cycles, syscalls:sys_enter_fsync, kprobe:SYMBOL, uprobe:LIB:SYMBOL; may be "
      "repeated",
      0 },

    { .doc = "Leaks (each implies --live):", .group = 11 },
    { "live-gc", LIVE_GC, NULL, 0, "Run a GC before the final heap snapshot", 0 },
    { "live-roots", LIVE_ROOTS, "TIME", OPTION_ARG_OPTIONAL,
      "At the end, find paths from GC roots to the top live objects; pauses the JVM for up to TIME (default: 1s)", 0 },
    { "live-objects", LIVE_OBJECTS, "N", 0, "Track at most N objects (default: 65536)", 0 },

    { .doc = "Advanced:", .group = 12 },
    { "depth", DEPTH, "N", 0, "Keep at most N frames of a stack (default: 2048)", 0 },
    { "stack-size", STACK_SIZE, "SIZE", 0,
      "Copy at most SIZE of a stack (default: 256 bytes per frame of --depth, from 512k to 4m)", 0 },
    { "java-stacks", JAVA_STACKS, "bpf|agent", 0,
      "Use 'agent' for a JVM whose frames weft cannot unwind; its stacks are safepoint-biased", 0 },
    { "method-ids", METHOD_IDS, "SIZE", 0,
      "Let the agent's jmethodIDs use up to SIZE in a JVM, then take stacks a slower way (default: 32m)", 0 },
    { "chunk", CHUNK, "TIME", 0, "Start a new JFR chunk every TIME", 0 },
    { "ring-size", RING_SIZE, "SIZE", 0, "Size of each BPF ring buffer (default: from the CPU count and the rate)", 0 },
    { "any-kernel", ANY_KERNEL, NULL, 0, ANY_KERNEL_HELP, 0 },
    { 0 },
};

// getopt takes an optional value only as `--lock=5ms`. This accepts `--lock 5ms` too, by consuming the next word if it
// is a time or a size.
static const char *optional_value(struct argp_state *state, const char *value)
{
    if (value)
        return value;
    const char *next = state->next < state->argc ? state->argv[state->next] : "";
    // The whole word must parse: in `--lock 7z a ...`, 7z is the command.
    struct error error;
    uint64_t ignored;
    if (parse_time(next, 1, &ignored, &error) != 0 && parse_size(next, &ignored, &error) != 0)
        return NULL;
    return state->argv[state->next++];
}

static uint64_t time_within(const char *option, const char *text, uint64_t bare_unit_ns, uint64_t min, uint64_t max)
{
    uint64_t ns = time_option(option, text, bare_unit_ns);
    if (ns < min || ns > max)
        usage_error("%s: '%s' is out of range; give %s to %s", option, text, min ? format_time(min).text : "0",
                    format_time(max).text);
    return ns;
}

static uint64_t size_within(const char *option, const char *text, uint64_t min, uint64_t max)
{
    uint64_t bytes = size_option(option, text);
    if (bytes < min || bytes > max)
        usage_error("%s: '%s' is out of range; give %s to %s", option, text, format_size(min).text,
                    format_size(max).text);
    return bytes;
}

static uint64_t optional_time(struct argp_state *state, const char *option, const char *value, uint64_t min,
                              uint64_t otherwise)
{
    value = optional_value(state, value);
    return value ? time_within(option, value, 0, min, 3600 * SECOND) : otherwise;
}

uint32_t frequency_option(char *text)
{
    size_t length = strlen(text);
    if (length > 2 && strcasecmp(text + length - 2, "hz") == 0)
        text[length - 2] = '\0';
    return count_option("-F", text, 0, 20000);
}

// Splits a comma-separated list, as perf does. A C++ symbol may contain commas, so the last uprobe's name extends to
// the end of the list.
static void add_events(struct sampling *sampling, char *list)
{
    static const char *names[MAX_EVENTS];
    while (list) {
        const char *name =
            strncmp(list, "uprobe:", 7) == 0 && !strstr(list, ",uprobe:") ? strsep(&list, "") : strsep(&list, ",");
        struct named_event event;
        struct error error;
        if (named_event__parse(name, &event, &error) != 0)
            usage_error("-e: %s", error.text);
        if (sampling->event_count == MAX_EVENTS)
            usage_error("-e: too many events; the most is %d", MAX_EVENTS);
        names[sampling->event_count++] = name;
    }
    sampling->events = names;
}

static void add_all(struct recorder_options *chosen)
{
    if (!chosen->sampling.off_cpu) {
        chosen->sampling.off_cpu_ns = DEFAULT_WAIT_NS;
        chosen->implied.off_cpu = true;
    }
    if (!chosen->safepoints_chosen)
        chosen->sampling.safepoints = chosen->implied.safepoints = true;
    if (!chosen->sampling.wall_ns) {
        chosen->sampling.wall_ns = DEFAULT_WALL_NS;
        chosen->implied.wall = true;
    }
    chosen->agent.allocations = chosen->agent.live = chosen->agent.locks = chosen->sampling.off_cpu = true;
}

static error_t parse_agent_option(int key, const char *value, struct argp_state *state, struct agent_request *agent)
{
    switch (key) {
    case ALLOC:
        agent->allocations = true;
        if ((value = optional_value(state, value)))
            agent->allocation_interval = size_within("--alloc", value, 1, GIB);
        return 0;
    case LOCK:
        agent->locks = true;
        agent->lock_ns = optional_time(state, "--lock", value, 0, DEFAULT_WAIT_NS);
        return 0;
    case JAVA_STACKS:
        agent->java_stacks = strcasecmp(value, "agent") == 0;
        if (!agent->java_stacks && strcasecmp(value, "bpf") != 0)
            usage_error("--java-stacks: '%s' is neither 'bpf' nor 'agent'", value);
        return 0;
    case METHOD_IDS:
        agent->method_id_bytes = size_within("--method-ids", value, MIB, 64 * GIB);
        return 0;
    case LIVE_OBJECTS:
        agent->live_objects = count_option("--live-objects", value, 16, 1 << 20);
        break;
    case LIVE_GC:
        agent->live_gc = true;
        break;
    case LIVE_ROOTS:
        agent->live_roots_ns = optional_time(state, "--live-roots", value, MILLISECOND, DEFAULT_ROOTS_NS);
        break;
    case LIVE:
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    agent->live = true;
    return 0;
}

static void complete(struct recorder_options *chosen, bool stack_size_given)
{
    enum { BYTES_PER_FRAME = 256 }; // an interpreted frame with its locals takes up to 200
    uint64_t needed = (uint64_t)chosen->max_frames * BYTES_PER_FRAME;
    if (!stack_size_given && needed > chosen->sampling.stack_bytes)
        chosen->sampling.stack_bytes = needed < MAX_STACK_BYTES ? needed : MAX_STACK_BYTES;
    chosen->agent.max_frames = chosen->max_frames;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct recorder_options *chosen = state->input;
    struct sampling *sampling = &chosen->sampling;
    switch (key) {
    case 'F':
        sampling->cpu_hz = frequency_option(value);
        return 0;
    case 'e':
        add_events(sampling, value);
        return 0;
    case ALL:
        add_all(chosen);
        return 0;
    case NATIVE_MEMORY: {
        const char *size = optional_value(state, value);
        sampling->malloc_interval = size ? size_within("--nativemem", size, 1, GIB) : DEFAULT_MALLOC_INTERVAL;
        chosen->agent.malloc_hooks = true;
        return 0;
    }
    case WALL:
        sampling->wall_ns = optional_time(state, "--wall", value, 100 * MICROSECOND, DEFAULT_WALL_NS);
        chosen->implied.wall = false;
        return 0;
    case OFF_CPU:
        sampling->off_cpu = true;
        chosen->implied.off_cpu = false;
        sampling->off_cpu_ns = optional_time(state, "--offcpu", value, 0, DEFAULT_WAIT_NS);
        return 0;
    case NO_SPANS:
        chosen->sampling.no_spans = chosen->agent.no_spans = true;
        return 0;
    case SAFEPOINTS:
    case NO_SAFEPOINTS:
        chosen->safepoints_chosen = true;
        chosen->implied.safepoints = false;
        sampling->safepoints = key == SAFEPOINTS;
        return 0;
    case DEPTH:
        chosen->max_frames = count_option("--depth", value, 8, 65536);
        return 0;
    case STACK_SIZE:
        sampling->stack_bytes = size_within("--stack-size", value, 4 * KIB, MAX_STACK_BYTES);
        state->hook = sampling;
        return 0;
    case RING_SIZE:
        sampling->ring_bytes = size_within("--ring-size", value, 64 * KIB, GIB);
        return 0;
    case CHUNK:
        chosen->chunk_ns = time_within("--chunk", value, SECOND, SECOND, 24 * 3600 * SECOND);
        return 0;
    case ANY_KERNEL:
        sampling->allow_any_kernel = true;
        return 0;
    case ARGP_KEY_INIT:
        chosen->agent.lock_ns = DEFAULT_WAIT_NS; // set even without --lock, since a pod's annotation can ask for locks
        return 0;
    case ARGP_KEY_SUCCESS:
        complete(chosen, state->hook != NULL);
        return 0;
    default:
        return parse_agent_option(key, value, state, &chosen->agent);
    }
}

const struct argp events_parser = { .options = options, .parser = parse_option };
