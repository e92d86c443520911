#include "host/container.h"

#include <dirent.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define MOST_JSON_BYTES (8 * MIB)
#define MOST_LISTED 65536

#define FILL(field, text) fill(field, sizeof(field), text)

// The first source to know a name wins.
static void fill(char *field, size_t capacity, const char *text)
{
    if (text && !field[0])
        text_clean(text, strlen(text), field, capacity);
}

static bool is_complete(const struct placement *placement)
{
    return (placement->container[0] || !placement->container_id[0]) && (placement->pod[0] || !placement->pod_uid[0]);
}

// NAMESPACE_POD_UID, none of which can hold an underscore.
static void take_pod_folder(char *name, struct placement *placement)
{
    const char *pod_namespace = strsep(&name, "_"), *pod = strsep(&name, "_");
    if (!name)
        return;
    FILL(placement->pod_namespace, pod_namespace);
    FILL(placement->pod, pod);
    FILL(placement->pod_uid, name);
}

static bool find_entry(const char *folder, const char *suffix, char name[NAME_MAX + 1])
{
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    bool found = false;
    const struct dirent *entry;
    for (size_t i = 0; !found && i < MOST_LISTED && (entry = readdir(listing)); i++) {
        if ((found = text_ends_with(entry->d_name, suffix)))
            snprintf(name, NAME_MAX + 1, "%s", entry->d_name);
    }
    closedir(listing);
    return found;
}

// POD_NAMESPACE_CONTAINER-ID.log, a link to /var/log/pods/NAMESPACE_POD_UID/CONTAINER/0.log. The link has the whole
// names, where its own is cut to fit. The kubelet makes it once the container has started.
static void ask_container_logs(const char *root, struct placement *placement)
{
    char path[PATH_MAX], suffix[80], name[NAME_MAX + 1], link[PATH_MAX] = { 0 };
    snprintf(path, sizeof(path), "%s/var/log/containers", root);
    snprintf(suffix, sizeof(suffix), "-%s.log", placement->container_id);
    if (!find_entry(path, suffix, name))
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
    FILL(placement->container, last[1]);
    take_pod_folder(last[2], placement);
}

// There from before the pod's first process.
static void ask_pod_logs(const char *root, struct placement *placement)
{
    char path[PATH_MAX], suffix[48], name[NAME_MAX + 1];
    snprintf(path, sizeof(path), "%s/var/log/pods", root);
    snprintf(suffix, sizeof(suffix), "_%s", placement->pod_uid);
    if (find_entry(path, suffix, name))
        take_pod_folder(name, placement);
}

static json_t *load_json(const char *root, const char *folder, const char *id, const char *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s/%s%s", root, folder, id, file);
    struct buffer text = { 0 };
    json_t *json = NULL;
    // Limits in a bundle go up to 2^64 - 1, which jansson refuses as integers.
    if (file_read_at(AT_FDCWD, path, MOST_JSON_BYTES, &text) == 0)
        json = json_loadb(buffer__text(&text), text.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    buffer__free(&text);
    return json;
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void take_annotations(const json_t *annotations, struct placement *placement)
{
    // containerd
    FILL(placement->container, text_at(annotations, "io.kubernetes.cri.container-name"));
    FILL(placement->pod, text_at(annotations, "io.kubernetes.cri.sandbox-name"));
    FILL(placement->pod_namespace, text_at(annotations, "io.kubernetes.cri.sandbox-namespace"));
    FILL(placement->container, text_at(annotations, "nerdctl/name"));
    // CRI-O and cri-dockerd
    FILL(placement->container, text_at(annotations, "io.kubernetes.container.name"));
    FILL(placement->pod, text_at(annotations, "io.kubernetes.pod.name"));
    FILL(placement->pod_namespace, text_at(annotations, "io.kubernetes.pod.namespace"));
}

static void ask_bundles(const char *root, struct placement *placement)
{
    static const struct {
        const char *folder, *file;
    } bundles[] = {
        { "/run/containerd/io.containerd.runtime.v2.task/k8s.io", "/config.json" },
        { "/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io", "/config.json" },
        { "/run/containerd/io.containerd.runtime.v2.task/default", "/config.json" },
    };
    for (size_t i = 0; i < COUNT_OF(bundles); i++) {
        json_t *config = load_json(root, bundles[i].folder, placement->container_id, bundles[i].file);
        take_annotations(json_object_get(config, "annotations"), placement);
        json_decref(config);
    }
}

static void ask_docker(const char *root, struct placement *placement)
{
    json_t *config = load_json(root, "/var/lib/docker/containers", placement->container_id, "/config.v2.json");
    take_annotations(json_object_get(json_object_get(config, "Config"), "Labels"), placement);
    const char *name = text_at(config, "Name");
    FILL(placement->container, name ? text_base_name(name) : NULL);
    json_decref(config);
}

// Podman and CRI-O name their folders after the storage driver.
static void ask_storage_driver(const char *root, const char *driver, struct placement *placement)
{
    static const char *const lists[] = { "containers.json", "volatile-containers.json" };
    char folder[64];
    snprintf(folder, sizeof(folder), "/run/containers/storage/%s-containers", driver);
    json_t *config = load_json(root, folder, placement->container_id, "/userdata/config.json");
    take_annotations(json_object_get(config, "annotations"), placement);
    json_decref(config);

    snprintf(folder, sizeof(folder), "/var/lib/containers/storage/%s-containers", driver);
    for (size_t i = 0; i < COUNT_OF(lists) && !placement->container[0]; i++) {
        json_t *list = load_json(root, folder, "", lists[i]);
        for (size_t j = 0; j < json_array_size(list); j++) {
            const json_t *container = json_array_get(list, j);
            const char *id = text_at(container, "id");
            if (id && strcmp(id, placement->container_id) == 0)
                FILL(placement->container, json_string_value(json_array_get(json_object_get(container, "names"), 0)));
        }
        json_decref(list);
    }
}

static void ask_podman(const char *root, struct placement *placement)
{
    static const char *const drivers[] = { "overlay", "vfs", "btrfs", "zfs", "devicemapper", "aufs" };
    for (size_t i = 0; i < COUNT_OF(drivers) && !placement->container[0]; i++)
        ask_storage_driver(root, drivers[i], placement);
}

bool container_find_names(const char *root, struct placement *placement)
{
    static void (*const sources[])(const char *, struct placement *) = { ask_container_logs, ask_bundles, ask_docker,
                                                                         ask_podman };
    for (size_t i = 0; i < COUNT_OF(sources) && placement->container_id[0] && !placement->container[0]; i++)
        sources[i](root, placement);
    if (placement->pod_uid[0] && !placement->pod[0])
        ask_pod_logs(root, placement);
    return is_complete(placement);
}
