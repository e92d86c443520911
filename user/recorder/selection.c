#include "recorder/selection.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/text.h"
#include "host/cgroup.h"
#include "host/program.h"

#define MIN_ID_DIGITS 4
#define KUBERNETES_PATTERN "abcdefghijklmnopqrstuvwxyz0123456789-.*?"
#define CONTAINER_PATTERN KUBERNETES_PATTERN "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"

struct selection {
    struct selector selector;
    ARRAY(char *) cgroup_dirs; // one for each hierarchy that has the path
    char *container, *pod_namespace, *pod;
    word_array processes;
    struct buffer description, cgroups;
};

static bool is_within(const char *path, const char *dir)
{
    size_t length = strlen(dir);
    return strncmp(path, dir, length) == 0 && (path[length] == '/' || !path[length]);
}

static void add_if_cgroup(struct selection *selection, const char *mount_point, const char *path)
{
    char *dir = realpath(path, NULL), *procs = mem_format("%s/cgroup.procs", path);
    if (dir && is_within(dir, mount_point) && access(procs, F_OK) == 0)
        array__push(&selection->cgroup_dirs, dir);
    else
        free(dir);
    free(procs);
}

static int select_cgroup(struct selection *selection, const char *text, struct error *error)
{
    const struct cgroup_mounts *mounts = cgroup_mounts__own();
    // A whole line of /proc/PID/cgroup will do.
    const char *path = text_starts_with(text, "0::/") ? text + 3 : text, *point;
    for (size_t i = 0; (point = cgroup_mounts__point(mounts, i)); i++)
        add_if_cgroup(selection, point, path);
    bool is_dir = selection->cgroup_dirs.count > 0;
    for (size_t i = 0; !is_dir && path[0] && (point = cgroup_mounts__point(mounts, i)); i++) {
        char *joined = mem_format("%s/%s", point, path);
        add_if_cgroup(selection, point, joined);
        free(joined);
    }
    if (selection->cgroup_dirs.count == 0)
        return error__set(error, ENOENT,
                          "--cgroup: there is no cgroup '%s'; give a directory under /sys/fs/cgroup, or a path from "
                          "/proc/PID/cgroup",
                          text);
    return 0;
}

static bool consists_of(const char *text, size_t length, const char *alphabet)
{
    return length > 0 && strspn(text, alphabet) == length;
}

static int select_container(struct selection *selection, const char *text, struct error *error)
{
    // kubectl shows containerd://ID, and docker inspect /NAME.
    const char *name = strstr(text, "://") ? strstr(text, "://") + 3 : text + (text[0] == '/');
    if (!consists_of(name, strlen(name), CONTAINER_PATTERN))
        return error__set(error, EINVAL, "--container: '%s' is neither a container's name nor its id", text);
    selection->container = mem_string(name);
    return 0;
}

static int select_pod(struct selection *selection, const char *text, struct error *error)
{
    const char *slash = strchr(text, '/');
    if (!slash && consists_of(text, strlen(text), KUBERNETES_PATTERN))
        return error__set(error, EINVAL, "--pod: '%s' lacks its namespace; write default/%s, or '*/%s' for any", text,
                          text, text);
    if (!slash || !consists_of(text, slash - text, KUBERNETES_PATTERN) ||
        !consists_of(slash + 1, strlen(slash + 1), KUBERNETES_PATTERN))
        return error__set(error, EINVAL, "--pod: '%s' is not NAMESPACE/NAME in lower case, such as shop/cart", text);
    selection->pod_namespace = mem_format("%.*s", (int)(slash - text), text);
    selection->pod = mem_string(slash + 1);
    return 0;
}

static bool fits(const char *pattern, const char *name)
{
    return name[0] && fnmatch(pattern, name, 0) == 0;
}

static bool has_names(const struct selection *selection, const char *container_id, const char *container,
                      const char *pod_namespace, const char *pod)
{
    const char *wanted = selection->container;
    if (wanted && !fits(wanted, container) &&
        !(strlen(wanted) >= MIN_ID_DIGITS && text_starts_with(container_id, wanted)))
        return false;
    return !selection->pod || (fits(selection->pod_namespace, pod_namespace) && fits(selection->pod, pod));
}

static bool is_in_cgroup(struct selection *selection, const struct target *target)
{
    selection->cgroups.size = 0;
    target__read_proc(target, "cgroup", &selection->cgroups);
    char *unread = buffer__text(&selection->cgroups), dir[PATH_MAX];
    for (struct membership line; membership__next(&unread, &line);) {
        if (!cgroup_mounts__dir(cgroup_mounts__own(), &line, dir))
            continue;
        array__each (wanted, &selection->cgroup_dirs) {
            if (is_within(dir, *wanted))
                return true;
        }
    }
    return false;
}

static bool wants(void *context, const struct target *target, struct container_info *container_info,
                  struct agent_request *agent)
{
    struct selection *selection = context;
    agent->spares_virtual_threads &= !selection->container && !selection->pod;
    return has_names(selection, container_info->container_id, container_info->container, container_info->pod_namespace,
                     container_info->pod) &&
           (selection->cgroup_dirs.count == 0 || is_in_cgroup(selection, target));
}

static void describe(struct buffer *description, const char *kind, const char *name)
{
    if (name)
        buffer__printf(description, "%s%s %s", description->size ? " of " : "", kind, name);
}

int selection__new(const struct selection_options *options, struct selection **result, struct error *error)
{
    struct selection *selection = mem_new(struct selection);
    int err = options->cgroup ? select_cgroup(selection, options->cgroup, error) : 0;
    if (err == 0 && options->container)
        err = select_container(selection, options->container, error);
    if (err == 0 && options->pod)
        err = select_pod(selection, options->pod, error);
    if (err != 0) {
        selection__free(selection);
        return err;
    }

    selection->processes = options->processes;
    array__each (word, &options->processes)
        buffer__printf(&selection->description, "%s%s", word == options->processes.items ? "process " : " or ", *word);
    describe(&selection->description, "container", selection->container);
    describe(&selection->description, "pod", options->pod);
    describe(&selection->description, "cgroup", options->cgroup);
    bool everything = selection->description.size == 0;
    if (everything)
        buffer__printf(&selection->description, "the whole host");
    buffer__text(&selection->description);
    selection->selector = (struct selector){ .wants = wants, .context = selection, .wants_all = everything };
    *result = selection;
    return 0;
}

void selection__free(struct selection *selection)
{
    if (!selection)
        return;
    array__each (dir, &selection->cgroup_dirs)
        free(*dir);
    array__free(&selection->cgroup_dirs);
    free(selection->container);
    free(selection->pod_namespace);
    free(selection->pod);
    buffer__free(&selection->description);
    buffer__free(&selection->cgroups);
    free(selection);
}

const struct selector *selection__selector(const struct selection *selection)
{
    return &selection->selector;
}

const char *selection__description(const struct selection *selection)
{
    return (const char *)selection->description.bytes;
}

static const char *text_of(const struct symbol *symbol)
{
    return symbol ? symbol->text : "";
}

static bool is_listed(const struct selection *selection, pid_t pid, const char *name)
{
    bool found = !selection->processes.count;
    array__each (word, &selection->processes)
        found |= process_is_called(pid, name, *word);
    return found;
}

bool selection__has_process(const struct selection *selection, const struct process_info *info)
{
    return is_listed(selection, (pid_t)info->pid, text_of(info->name)) &&
           has_names(selection, text_of(info->container_id), text_of(info->container), text_of(info->pod_namespace),
                     text_of(info->pod));
}

bool selection__has_death(const struct selection *selection, const struct death *death)
{
    const struct container_info *names = &death->container_info;
    return is_listed(selection, death->pid, death->program.text) &&
           has_names(selection, names->container_id, names->container, names->pod_namespace, names->pod);
}
