#include "model/process_name.h"

#include <string.h>

void process_name__pod(struct buffer *out, const struct process_info *info)
{
    if (info->pod && info->pod_namespace)
        buffer__printf(out, "%s/", info->pod_namespace->text);
    if (info->pod)
        buffer__printf(out, "%s", info->pod->text);
}

void process_name__whole(struct buffer *out, const struct process_info *info)
{
    process_name__pod(out, info);
    if (!info->pod && info->container)
        buffer__printf(out, "%s", info->container->text);
    buffer__printf(out, "%s%s (%u)", info->pod || info->container ? ": " : "", info->name->text, info->pid);
}

static const char *program_in(const char *whole, size_t *length)
{
    const char *place_end = strstr(whole, ": "), *program = place_end ? place_end + 2 : whole;
    const char *pid = strrchr(program, ' ');
    *length = pid ? (size_t)(pid - program) : strlen(program);
    return program;
}

bool process_name__has_program(const char *whole, const char *program)
{
    size_t length;
    const char *own = program_in(whole, &length);
    return length == strlen(program) && memcmp(own, program, length) == 0;
}

// Kubernetes ends a pod's name in five random characters, which in a Deployment follow the hash of its template.
// Neither suffix has vowels. Returns the length of the name without one such suffix.
static size_t without_generated(const char *pod, size_t length, size_t shortest, size_t longest)
{
    const char *dash = memrchr(pod, '-', length);
    size_t suffix = dash ? (size_t)(pod + length - dash - 1) : 0;
    bool is_generated =
        suffix >= shortest && suffix <= longest && strspn(dash + 1, "bcdfghjklmnpqrstvwxz2456789") >= suffix;
    return is_generated ? length - suffix - 1 : length;
}

void process_name__stable(struct buffer *out, const char *whole)
{
    size_t length;
    const char *program = program_in(whole, &length);
    // The name of a container outside a pod is left out, since it is often generated anew for each run.
    if (memchr(whole, '/', program - whole)) {
        size_t pod = program - whole - 2, owner = without_generated(whole, pod, 5, 5);
        buffer__printf(out, "%.*s: ", (int)(owner < pod ? without_generated(whole, owner, 6, 10) : pod), whole);
    }
    buffer__append(out, program, length);
}
