#include "host/container.h"

#include <dirent.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define MAX_JSON_BYTES (8 * MIB)
#define MAX_LISTED 65536
#define MAX_CONTAINER_NAME 63 // in Kubernetes
#define LOG_SUFFIX ".log"
// With fewer digits, a link could be that of another container.
#define MIN_LINKED_DIGITS 10

#define FILL(field, text) fill(field, sizeof(field), text)

// The first source to know a name wins.
static void fill(char *field, size_t capacity, const char *text)
{
    if (text && !field[0])
        text_clean(text, strlen(text), field, capacity);
}

static bool is_complete(const struct container_info *container_info)
{
    return (container_info->container[0] || !container_info->container_id[0]) &&
           (container_info->pod[0] || !container_info->pod_uid[0]);
}

// Parses NAMESPACE_POD_UID. None of the three parts can contain an underscore.
static void take_pod_dir(char *name, struct container_info *container_info)
{
    const char *pod_namespace = strsep(&name, "_"), *pod = strsep(&name, "_");
    if (!name)
        return;
    FILL(container_info->pod_namespace, pod_namespace);
    FILL(container_info->pod, pod);
    FILL(container_info->pod_uid, name);
}

static bool find_entry(const char *dir, bool (*fits)(const char *name, const char *wanted), const char *wanted,
                       char name[NAME_MAX + 1])
{
    DIR *listing = opendir(dir);
    if (!listing)
        return false;
    bool found = false;
    const struct dirent *entry;
    for (size_t i = 0; !found && i < MAX_LISTED && (entry = readdir(listing)); i++) {
        if ((found = fits(entry->d_name, wanted)))
            snprintf(name, NAME_MAX + 1, "%s", entry->d_name);
    }
    closedir(listing);
    return found;
}

// The kubelet cuts a link's name to NAME_MAX, at the expense of the id.
static bool is_link_of(const char *name, const char *container_id)
{
    const char *dash = strrchr(name, '-');
    if (!dash || !text_ends_with(name, LOG_SUFFIX))
        return false;
    size_t digits = strrchr(dash, '.') - dash - 1;
    bool is_cut = strlen(name) == NAME_MAX && digits >= MIN_LINKED_DIGITS;
    return (is_cut || digits == CONTAINER_ID_DIGITS) && strncmp(dash + 1, container_id, digits) == 0;
}

// Once a container has started, the kubelet links /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log to
// /var/log/pods/NAMESPACE_POD_UID/CONTAINER/0.log. The names are taken from the link's target, since the link's own
// name may be truncated.
static void read_container_logs(const char *root, struct container_info *container_info)
{
    char path[PATH_MAX], name[NAME_MAX + 1], link[PATH_MAX] = { 0 };
    snprintf(path, sizeof(path), "%s/var/log/containers", root);
    if (!find_entry(path, is_link_of, container_info->container_id, name))
        return;
    snprintf(path, sizeof(path), "%s/var/log/containers/%s", root, name);
    if (readlink(path, link, sizeof(link) - 1) < 0)
        return;

    char *last[3];
    for (size_t i = 0; i < COUNT_OF(last); i++) {
        if (!(last[i] = strrchr(link, '/')))
            return;
        *last[i]++ = '\0';
    }
    FILL(container_info->container, last[1]);
    take_pod_dir(last[2], container_info);
}

// A pod's log directory exists before its first process starts.
static void read_pod_logs(const char *root, struct container_info *container_info)
{
    char path[PATH_MAX], suffix[48], name[NAME_MAX + 1];
    snprintf(path, sizeof(path), "%s/var/log/pods", root);
    snprintf(suffix, sizeof(suffix), "_%s", container_info->pod_uid);
    if (find_entry(path, text_ends_with, suffix, name))
        take_pod_dir(name, container_info);
}

bool container_may_lack_link(const struct container_info *container_info)
{
    size_t longest = strlen(container_info->pod) + strlen(container_info->pod_namespace) + strlen("__-" LOG_SUFFIX) +
                     MAX_CONTAINER_NAME + MIN_LINKED_DIGITS;
    return container_info->container_id[0] && container_info->pod_uid[0] && longest > NAME_MAX;
}

// The file's place on the node is pods/UID/containers/NAME/RANDOM, below the kubelet's directory.
bool container_name_from_mounts(const char *mountinfo, struct container_info *container_info)
{
    char parent[64];
    snprintf(parent, sizeof(parent), "/%s/containers/", container_info->pod_uid);
    const char *name = strstr(mountinfo, parent);
    if (!name)
        return false;
    name += strlen(parent);
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (length == 0 || length > MAX_CONTAINER_NAME || name[length] != '/')
        return false;
    snprintf(container_info->container, sizeof(container_info->container), "%.*s", (int)length, name);
    return true;
}

static json_t *load_json(const char *root, const char *dir, const char *id, const char *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s/%s%s", root, dir, id, file);
    struct buffer text = { 0 };
    json_t *json = NULL;
    // An OCI bundle's resource limits go up to 2^64 - 1, which jansson refuses as integers.
    if (file_read_at(AT_FDCWD, path, MAX_JSON_BYTES, &text) == 0)
        json = json_loadb(buffer__text(&text), text.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    buffer__free(&text);
    return json;
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void take_annotations(const json_t *annotations, struct container_info *container_info)
{
    // containerd
    FILL(container_info->container, text_at(annotations, "io.kubernetes.cri.container-name"));
    FILL(container_info->pod, text_at(annotations, "io.kubernetes.cri.sandbox-name"));
    FILL(container_info->pod_namespace, text_at(annotations, "io.kubernetes.cri.sandbox-namespace"));
    FILL(container_info->container, text_at(annotations, "nerdctl/name"));
    // CRI-O and cri-dockerd
    FILL(container_info->container, text_at(annotations, "io.kubernetes.container.name"));
    FILL(container_info->pod, text_at(annotations, "io.kubernetes.pod.name"));
    FILL(container_info->pod_namespace, text_at(annotations, "io.kubernetes.pod.namespace"));
}

static void read_containerd_bundles(const char *root, struct container_info *container_info)
{
    static const struct {
        const char *dir, *file;
    } bundles[] = {
        { "/run/containerd/io.containerd.runtime.v2.task/k8s.io", "/config.json" },
        { "/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io", "/config.json" },
        { "/run/containerd/io.containerd.runtime.v2.task/default", "/config.json" },
    };
    for (size_t i = 0; i < COUNT_OF(bundles); i++) {
        json_t *config = load_json(root, bundles[i].dir, container_info->container_id, bundles[i].file);
        take_annotations(json_object_get(config, "annotations"), container_info);
        json_decref(config);
    }
}

static void read_docker_config(const char *root, struct container_info *container_info)
{
    json_t *config = load_json(root, "/var/lib/docker/containers", container_info->container_id, "/config.v2.json");
    take_annotations(json_object_get(json_object_get(config, "Config"), "Labels"), container_info);
    const char *name = text_at(config, "Name");
    FILL(container_info->container, name ? text_base_name(name) : NULL);
    json_decref(config);
}

// Podman and CRI-O name their directories after the storage driver.
static void read_storage_driver(const char *root, const char *driver, struct container_info *container_info)
{
    static const char *const lists[] = { "containers.json", "volatile-containers.json" };
    char dir[64];
    snprintf(dir, sizeof(dir), "/run/containers/storage/%s-containers", driver);
    json_t *config = load_json(root, dir, container_info->container_id, "/userdata/config.json");
    take_annotations(json_object_get(config, "annotations"), container_info);
    json_decref(config);

    snprintf(dir, sizeof(dir), "/var/lib/containers/storage/%s-containers", driver);
    for (size_t i = 0; i < COUNT_OF(lists) && !container_info->container[0]; i++) {
        json_t *list = load_json(root, dir, "", lists[i]);
        for (size_t j = 0; j < json_array_size(list); j++) {
            const json_t *container = json_array_get(list, j);
            const char *id = text_at(container, "id");
            if (id && strcmp(id, container_info->container_id) == 0)
                FILL(container_info->container,
                     json_string_value(json_array_get(json_object_get(container, "names"), 0)));
        }
        json_decref(list);
    }
}

static void read_podman_storage(const char *root, struct container_info *container_info)
{
    static const char *const drivers[] = { "overlay", "vfs", "btrfs", "zfs", "devicemapper", "aufs" };
    for (size_t i = 0; i < COUNT_OF(drivers) && !container_info->container[0]; i++)
        read_storage_driver(root, drivers[i], container_info);
}

bool container_find_names(const char *root, struct container_info *container_info)
{
    static void (*const sources[])(const char *, struct container_info *) = { read_container_logs,
                                                                              read_containerd_bundles,
                                                                              read_docker_config, read_podman_storage };
    for (size_t i = 0; i < COUNT_OF(sources) && container_info->container_id[0] && !container_info->container[0]; i++)
        sources[i](root, container_info);
    if (container_info->pod_uid[0] && !container_info->pod[0])
        read_pod_logs(root, container_info);
    return is_complete(container_info);
}
