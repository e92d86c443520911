#include "k8s/pods.h"

#include <pthread.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_PODS 16384
// Lower bounds for annotations, so that someone who may annotate a pod cannot flood the node's repository.
#define MIN_ALLOCATION_INTERVAL (64 * KIB)
#define MIN_LOCK_NS MILLISECOND

struct pod {
    char name[256], pod_namespace[64], annotation[256];
    bool selected;
    struct agent_request agent; // an interval or threshold of 0 keeps the daemon's own
};

struct pods {
    struct label_selector *selector;
    pthread_mutex_t lock; // guards the fields below
    struct map by_uid;
    enum api_state api_state;
    bool changed;
};

struct pods *pods__new(struct label_selector *selector)
{
    struct pods *pods = mem_new(struct pods);
    *pods = (struct pods){ .selector = selector, .lock = PTHREAD_MUTEX_INITIALIZER };
    return pods;
}

static void free_table(struct map *by_uid)
{
    map__each (slot, by_uid)
        free(slot->value);
    map__free(by_uid);
}

void pods__free(struct pods *pods)
{
    if (!pods)
        return;
    free_table(&pods->by_uid);
    label_selector__free(pods->selector);
    free(pods);
}

static uint64_t uid_key(const char *uid)
{
    return XXH3_64bits_withSeed(uid, strlen(uid), map_multiplier);
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

// The API server has only a mirror of a static pod. The UID in the pod's cgroup is in the mirror's annotation.
static uint64_t key_of(const json_t *pod)
{
    const json_t *metadata = json_object_get(pod, "metadata");
    const char *mirrored = text_at(json_object_get(metadata, "annotations"), "kubernetes.io/config.mirror");
    const char *uid = text_at(metadata, "uid");
    // An ordinary pod's UID has 36 characters, so a forged annotation cannot pass for that of an ordinary pod.
    return uid_key(strlen(mirrored) == 32 ? mirrored : uid);
}

static int take_event(char *word, struct agent_request *agent, struct error *error)
{
    const char *name = strsep(&word, "="), *value = word;
    if (strcmp(name, "alloc") == 0) {
        int err = value ? parse_size(value, &agent->allocation_interval, error) : 0;
        agent->allocations |= err == 0;
        if (value && agent->allocation_interval < MIN_ALLOCATION_INTERVAL)
            agent->allocation_interval = err == 0 ? MIN_ALLOCATION_INTERVAL : 0;
        return err;
    }
    if (strcmp(name, "lock") == 0) {
        int err = value ? parse_time(value, 0, &agent->lock_ns, error) : 0;
        agent->locks |= err == 0;
        if (value && agent->lock_ns < MIN_LOCK_NS)
            agent->lock_ns = err == 0 ? MIN_LOCK_NS : 0;
        return err;
    }
    if (strcmp(name, "live") == 0 && !value) {
        agent->live = true;
        return 0;
    }
    if (!name[0] || strcmp(name, "cpu") == 0 || strcmp(name, "none") == 0)
        return 0;
    return error__set(error, EINVAL, "'%s' is not alloc, alloc=SIZE, live, lock or lock=TIME", name);
}

static void take_annotation(struct pod *pod, bool warn)
{
    char text[sizeof(pod->annotation)], *unread = strcpy(text, pod->annotation);
    for (char *word; (word = strsep(&unread, ", \t\r\n"));) {
        struct error error;
        if (take_event(word, &pod->agent, &error) != 0 && warn)
            log_warning("pod %s/%s: " EVENTS_ANNOTATION ": %s", pod->pod_namespace, pod->name, error.text);
    }
}

#define COPY(field, text) text_clean(text, strlen(text), field, sizeof(field))

static struct pod *new_pod(const struct pods *pods, const json_t *object, const struct pod *before)
{
    const json_t *metadata = json_object_get(object, "metadata");
    struct pod *pod = mem_new(struct pod);
    COPY(pod->name, text_at(metadata, "name"));
    COPY(pod->pod_namespace, text_at(metadata, "namespace"));
    COPY(pod->annotation, text_at(json_object_get(metadata, "annotations"), EVENTS_ANNOTATION));
    pod->selected = !pods->selector || label_selector__matches(pods->selector, json_object_get(metadata, "labels"));
    take_annotation(pod, !before || strcmp(before->annotation, pod->annotation) != 0);
    return pod;
}

// Only the watch thread changes the table, so that thread may read it without the lock.
void pods__replace_all(struct pods *pods, const json_t *items)
{
    struct map fresh = { 0 }, stale = pods->by_uid;
    for (size_t i = 0; i < json_array_size(items) && i < MAX_PODS; i++) {
        const json_t *item = json_array_get(items, i);
        uint64_t key = key_of(item);
        if (!map__get(&fresh, key))
            map__put(&fresh, key, new_pod(pods, item, map__get(&stale, key)));
    }
    pthread_mutex_lock(&pods->lock);
    pods->by_uid = fresh;
    pods->changed = true;
    pthread_mutex_unlock(&pods->lock);
    free_table(&stale);
}

void pods__update(struct pods *pods, const json_t *object)
{
    uint64_t key = key_of(object);
    struct pod *before = map__get(&pods->by_uid, key);
    if (!before && pods->by_uid.count >= MAX_PODS)
        return;
    struct pod *pod = new_pod(pods, object, before);
    pthread_mutex_lock(&pods->lock);
    // Most updates change only a pod's status, which does not matter here.
    pods->changed |= !before || before->selected != pod->selected || strcmp(before->annotation, pod->annotation) != 0;
    map__put(&pods->by_uid, key, pod);
    pthread_mutex_unlock(&pods->lock);
    free(before);
}

void pods__remove(struct pods *pods, const json_t *object)
{
    pthread_mutex_lock(&pods->lock);
    free(map__remove(&pods->by_uid, key_of(object)));
    pthread_mutex_unlock(&pods->lock);
}

void pods__set_api_state(struct pods *pods, enum api_state state)
{
    pthread_mutex_lock(&pods->lock);
    pods->changed |= pods->selector && pods->api_state != state;
    pods->api_state = state;
    pthread_mutex_unlock(&pods->lock);
}

bool pods__want(struct pods *pods, struct container_info *container_info, struct agent_request *agent)
{
    if (!container_info->pod_uid[0])
        return !pods->selector;

    pthread_mutex_lock(&pods->lock);
    const struct pod *pod = map__get(&pods->by_uid, uid_key(container_info->pod_uid));
    // While the API server is unreachable, an unknown pod is recorded: extra samples are better than a gap.
    bool wanted = pod ? pod->selected : !pods->selector || pods->api_state == API_DOWN;
    struct agent_request asked = pod ? pod->agent : (struct agent_request){ 0 };
    if (pod && !container_info->pod[0]) {
        strcpy(container_info->pod, pod->name);
        strcpy(container_info->pod_namespace, pod->pod_namespace);
    }
    pthread_mutex_unlock(&pods->lock);

    agent->allocations = asked.allocations;
    agent->live = asked.live;
    agent->locks = asked.locks;
    agent->spares_virtual_threads = false; // only an annotation asks for the agent here
    agent->java_stacks &= agent_request__any(&asked);
    if (asked.allocation_interval)
        agent->allocation_interval = asked.allocation_interval;
    if (asked.lock_ns)
        agent->lock_ns = asked.lock_ns;
    return wanted;
}

bool pods__take_change(struct pods *pods)
{
    pthread_mutex_lock(&pods->lock);
    bool changed = pods->changed;
    pods->changed = false;
    pthread_mutex_unlock(&pods->lock);
    return changed;
}

enum api_state pods__api_state(struct pods *pods)
{
    pthread_mutex_lock(&pods->lock);
    enum api_state state = pods->api_state;
    pthread_mutex_unlock(&pods->lock);
    return state;
}

size_t pods__count(struct pods *pods)
{
    pthread_mutex_lock(&pods->lock);
    size_t count = pods->by_uid.count;
    pthread_mutex_unlock(&pods->lock);
    return count;
}
