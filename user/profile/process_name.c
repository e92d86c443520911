#include "profile/process_name.h"

void process_name__pod(struct buffer *out, const struct process_facts *facts)
{
    if (facts->pod && facts->pod_namespace)
        buffer__printf(out, "%s/", facts->pod_namespace->text);
    if (facts->pod)
        buffer__printf(out, "%s", facts->pod->text);
}

void process_name__whole(struct buffer *out, const struct process_facts *facts)
{
    process_name__pod(out, facts);
    if (!facts->pod && facts->container)
        buffer__printf(out, "%s", facts->container->text);
    buffer__printf(out, "%s%s (%u)", facts->pod || facts->container ? ": " : "", facts->name->text, facts->pid);
}
