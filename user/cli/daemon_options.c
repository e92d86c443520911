#include "cli/daemon_options.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "cli/arguments.h"
#include "cli/events.h"
#include "repository/chunks.h"

#define DEFAULT_HZ 19
#define DEFAULT_LISTEN "127.0.0.1:7466"
// Eviction takes whole chunks, so each must be a small part of the repository.
#define MIN_CHUNKS 8
#define DAY_NS (SECOND * 60 * 60 * 24)
#define NOT_GIVEN UINT64_MAX

enum {
    KEY_REPOSITORY = 256,
    KEY_MAX_SIZE,
    KEY_MAX_AGE,
    KEY_INCIDENT_SIZE,
    KEY_INCIDENT_AGE,
    KEY_LISTEN,
    KEY_CGROUP,
    KEY_CONTAINER,
    KEY_POD,
    KEY_NODE,
    KEY_API_SERVER,
    KEY_SERVICE_ACCOUNT,
    KEY_PUSH,
    KEY_PUSH_CREDENTIALS,
    KEY_PUSH_CA,
    KEY_PUSH_TENANT,
    KEY_PUSH_LABEL,
    KEY_OTLP,
    KEY_OTLP_CREDENTIALS,
    KEY_OTLP_CA,
};

static const struct argp_option known_options[] = {
    { NULL, 0, NULL, 0, "Repository:", 1 },
    { "repository", KEY_REPOSITORY, "DIR", 0, "Keep the chunks here (default: " DEFAULT_REPOSITORY ")", 0 },
    { "max-size", KEY_MAX_SIZE, "SIZE", 0, "Keep no more than this (default: 1GiB)", 0 },
    { "max-age", KEY_MAX_AGE, "TIME", 0, "Keep nothing older, apart from incidents (default: 24h)", 0 },
    { "incident-size", KEY_INCIDENT_SIZE, "SIZE", 0,
      "Let the last minutes of JVMs that have died take this much of --max-size (default: a quarter)", 0 },
    { "incident-age", KEY_INCIDENT_AGE, "TIME", 0, "Keep the last minutes of a JVM that died for TIME (default: 7d)",
      0 },
    { "listen", KEY_LISTEN, "ADDRESS", 0,
      "Serve /healthz and /metrics on HOST:PORT, on :PORT of every address, or none (default: " DEFAULT_LISTEN ")", 0 },
    { NULL, 0, NULL, 0, "Targets (default: the whole host):", 2 },
    { "host", 'a', NULL, OPTION_HIDDEN, NULL, 0 },
    { "cgroup", KEY_CGROUP, "PATH", 0, "Only this cgroup and those below it", 0 },
    { "container", KEY_CONTAINER, "ID|NAME", 0, "Only this container", 0 },
    { "pod", KEY_POD, "NS/NAME", 0, "Only this pod; either name may have * and ?", 0 },
    { NULL, 0, NULL, 0, "Kubernetes:", 3 },
    { "node", KEY_NODE, "NAME", 0,
      "Watch this node's pods; load the agent into those annotated with " EVENTS_ANNOTATION, 0 },
    { "selector", 'l', "LABELS", 0, "Only pods with these labels, written as for kubectl", 0 },
    { "api-server", KEY_API_SERVER, "URL", 0, "The API server, when weft is not in a pod", 0 },
    { "service-account", KEY_SERVICE_ACCOUNT, "DIR", 0, "The directory with ca.crt and token (default: the pod's)", 0 },
    { NULL, 0, NULL, 0, "Pyroscope:", 4 },
    { "push", KEY_PUSH, "URL", 0, "Send each finished chunk to this server", 0 },
    { "push-credentials", KEY_PUSH_CREDENTIALS, "FILE", 0, "A file with USER:PASSWORD, or a bearer token", 0 },
    { "push-ca", KEY_PUSH_CA, "FILE", 0, "Trust these certificates in place of the system's", 0 },
    { "push-tenant", KEY_PUSH_TENANT, "ID", 0, "Send this X-Scope-OrgID", 0 },
    { "push-label", KEY_PUSH_LABEL, "KEY=VALUE", 0, "Add a label to every upload; may be repeated", 0 },
    { NULL, 0, NULL, 0, "OpenTelemetry (the OTEL_EXPORTER_OTLP_* variables apply too):", 5 },
    { "otlp", KEY_OTLP, "URL", 0,
      "Send each finished chunk by OTLP/HTTP to this server, such as http://collector:4318; or none", 0 },
    { "otlp-credentials", KEY_OTLP_CREDENTIALS, "FILE", 0, "A file with USER:PASSWORD, or a bearer token", 0 },
    { "otlp-ca", KEY_OTLP_CA, "FILE", 0, "Trust these certificates in place of the system's", 0 },
    { 0 },
};

static const char **text_option(struct daemon_options *options, int key)
{
    switch (key) {
    case KEY_REPOSITORY:
        return &options->repository;
    case KEY_LISTEN:
        return &options->listen;
    case KEY_NODE:
        return &options->watch.node;
    case KEY_API_SERVER:
        return &options->watch.api_server;
    case KEY_SERVICE_ACCOUNT:
        return &options->watch.service_account;
    case KEY_PUSH_CREDENTIALS:
        return &options->push.server.credentials_file;
    case KEY_PUSH_CA:
        return &options->push.server.authority_file;
    case KEY_PUSH_TENANT:
        return &options->push.tenant;
    case KEY_OTLP_CREDENTIALS:
        return &options->otlp.credentials_file;
    case KEY_OTLP_CA:
        return &options->otlp.authority_file;
    default:
        return NULL;
    }
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct daemon_options *options = state->input;
    const char **text = text_option(options, key);
    if (text) {
        *text = value;
        return 0;
    }
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->recorder;
        return 0;
    case 'a':
        return 0;
    case KEY_CGROUP:
        single_option("--cgroup", &options->selection.cgroup, value);
        return 0;
    case KEY_CONTAINER:
        single_option("--container", &options->selection.container, value);
        return 0;
    case KEY_POD:
        single_option("--pod", &options->selection.pod, value);
        return 0;
    case 'l':
        single_option("--selector", &options->label_selector, value);
        return 0;
    case KEY_PUSH:
        single_option("--push", &options->push.server.url, value);
        return 0;
    case KEY_OTLP:
        single_option("--otlp", &options->otlp.url, value);
        return 0;
    case KEY_MAX_SIZE:
        options->limits.bytes = size_option("--max-size", value);
        if (options->limits.bytes < MIN_REPOSITORY_BYTES)
            usage_error("--max-size: %s is too little; the least is %s", format_size(options->limits.bytes).text,
                        format_size(MIN_REPOSITORY_BYTES).text);
        return 0;
    case KEY_MAX_AGE:
        options->limits.age_ns = time_option("--max-age", value, SECOND);
        if (options->limits.age_ns < SECOND || options->limits.age_ns > INT64_MAX)
            usage_error("--max-age: '%s' is out of range; the least is 1s", value);
        return 0;
    case KEY_INCIDENT_SIZE:
        options->limits.incident_bytes = size_option("--incident-size", value);
        return 0;
    case KEY_INCIDENT_AGE:
        options->limits.incident_age_ns = time_option("--incident-age", value, SECOND);
        return 0;
    case KEY_PUSH_LABEL:
        array__push(&options->push.labels, value);
        return 0;
    case ARGP_KEY_ARG:
        usage_error("'%s' is not an option; the daemon records the host, and 'weft record' runs commands", value);
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void check_dependent_options(const struct daemon_options *options)
{
    const struct push_options *push = &options->push;
    const struct pod_watch_options *watch = &options->watch;
    if (!push->server.url &&
        (push->server.credentials_file || push->server.authority_file || push->tenant || push->labels.count))
        usage_error("the --push-* options need --push URL");
    if (!watch->node && (options->label_selector || watch->api_server || watch->service_account))
        usage_error("--selector, --api-server and --service-account need --node NAME");
    if (!watch->node && !sampling__any(&options->recorder.sampling) && !agent_request__any(&options->recorder.agent))
        usage_error("-F 0 leaves no event to record; add one such as --alloc or --offcpu");
    if (watch->node && (!watch->node[0] || watch->node[strspn(watch->node, "abcdefghijklmnopqrstuvwxyz0123456789-.")]))
        usage_error("--node: '%s' is not the name of a node; see 'kubectl get nodes'", watch->node);
}

static void fit_incident_size(struct repository_limits *limits)
{
    if (limits->incident_bytes == NOT_GIVEN)
        limits->incident_bytes = limits->bytes / 4;
    if (limits->incident_bytes > limits->bytes / 2)
        usage_error("--incident-size: %s would leave too little for recording; the most is half of --max-size, %s",
                    format_size(limits->incident_bytes).text, format_size(limits->bytes / 2).text);
}

void daemon_options__parse(struct daemon_options *options, int argc, char **argv)
{
    static const struct argp_child children[] = { { .argp = &events_parser }, { 0 } };
    static const struct argp parser = {
        .options = known_options,
        .parser = parse_option,
        .children = children,
        .doc = "Records the host continuously into a repository, from which 'weft dump' extracts recordings. "
               "By default it samples the CPU at 19 Hz, and records safepoints.\n\n"
               "  weft daemon --max-size 2GiB --alloc\n"
               "  weft daemon --push https://pyroscope.example --push-credentials FILE\n"
               "  weft daemon --otlp http://collector:4318\n"
               "  weft daemon --node \"$NODE_NAME\" --selector 'team in (shop,search)'",
    };
    *options = (struct daemon_options){
        .recorder = recorder_defaults(),
        .repository = DEFAULT_REPOSITORY,
        .limits = { .bytes = GIB, .age_ns = DAY_NS, .incident_bytes = NOT_GIVEN, .incident_age_ns = 7 * DAY_NS },
        .listen = DEFAULT_LISTEN,
    };
    options->recorder.sampling.cpu_hz = DEFAULT_HZ;
    // Waits in progress are written often, so that a dump taken because a thread hangs shows that thread.
    options->recorder.sampling.off_cpu_part_ns = 3 * SECOND;
    options->recorder.agent.yields = true;
    parse_arguments(&parser, argc, argv, options);
    check_dependent_options(options);
    fit_incident_size(&options->limits);
    // A daemon that records only the agent's events needs no BPF, and so cannot have safepoints by default.
    if (!options->recorder.safepoints_chosen && sampling__any(&options->recorder.sampling) &&
        !options->recorder.agent.java_stacks)
        options->recorder.sampling.safepoints = options->recorder.implied.safepoints = true;

    if (strcmp(options->listen, "none") == 0)
        options->listen = NULL;
    if (!options->watch.service_account)
        options->watch.service_account = DEFAULT_SERVICE_ACCOUNT;
    static char host_name[HOST_NAME_MAX + 1];
    gethostname(host_name, sizeof(host_name));
    options->push.node = options->watch.node ? options->watch.node : host_name;

    struct recorder_options *recorder = &options->recorder;
    uint64_t max_chunk_bytes = options->limits.bytes / MIN_CHUNKS;
    if (!recorder->chunk_bytes || recorder->chunk_bytes > max_chunk_bytes)
        recorder->chunk_bytes = max_chunk_bytes;
    if (recorder->chunk_ns > options->limits.age_ns)
        recorder->chunk_ns = options->limits.age_ns;
    recorder->name_processes = true;
}
