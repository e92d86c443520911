#include "cli/targets.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/arguments.h"
#include "host/program.h"

enum { CGROUP = 0x2000, CONTAINER, POD };

static const struct argp_option options[] = {
    { .doc = "Targets:", .group = 1 },
    { "pid", 'p', "PID|NAME[,...]", 0, "Running processes, by pid, main class, jar or program", 0 },
    { "host", 'a', NULL, 0, "Every process in weft's PID namespace and below", 0 },
    { "cgroup", CGROUP, "PATH", 0, "The processes in and below a cgroup", 0 },
    { "container", CONTAINER, "ID|NAME", 0, "The processes of a container", 0 },
    { "pod", POD, "NAMESPACE/NAME", 0, "The processes of a pod", 0 },
    { 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct targets *targets = state->input;
    switch (key) {
    case 'p':
        process_option(value, &targets->processes);
        return 0;
    case ARGP_KEY_SUCCESS:
        if (targets->processes.count && targets->selects)
            usage_error("-p does not go with -a, --cgroup, --container or --pod; give one kind of target");
        return 0;
    case CGROUP:
        single_option("--cgroup", &targets->options.cgroup, value);
        break;
    case CONTAINER:
        single_option("--container", &targets->options.container, value);
        break;
    case POD:
        single_option("--pod", &targets->options.pod, value);
        break;
    case 'a':
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    targets->selects = true;
    return 0;
}

const struct argp targets_parser = { .options = options, .parser = parse_option };

int targets__find(struct targets *targets, struct error *error)
{
    array__each (word, &targets->processes) {
        uint64_t number = 0;
        pid_t pid = 0;
        int err =
            text_is_number(*word) ? parse_count(*word, 1, INT32_MAX, &number, error) : program_find(*word, &pid, error);
        if (err)
            return err;
        pid = number ? (pid_t)number : pid;
        bool repeated = false;
        array__each (earlier, &targets->pids)
            repeated |= *earlier == pid;
        if (!repeated)
            array__push(&targets->pids, pid);
    }
    return targets->selects ? selection__new(&targets->options, &targets->selection, error) : 0;
}

int targets__add(const struct targets *targets, struct recorder *recorder, struct error *error)
{
    if (targets->selection)
        recorder__select(recorder, selection__selector(targets->selection));
    int err = 0;
    for (size_t i = 0; i < targets->pids.count && !err; i++)
        err = recorder__add(recorder, targets->pids.items[i], error);
    return err;
}

void targets__describe(const struct targets *targets, struct buffer *out)
{
    if (targets->selection)
        buffer__printf(out, "%s", selection__description(targets->selection));
    array__each (pid, &targets->pids) {
        SCOPED_FD process = procfs_open(*pid);
        buffer__printf(out, "%s%s (pid %d)", pid > targets->pids.items ? ", " : "", program_name_of(process, NULL).text,
                       *pid);
    }
}

void targets__free(struct targets *targets)
{
    selection__free(targets->selection);
    array__free(&targets->pids);
    array__free(&targets->processes);
}
