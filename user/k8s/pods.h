// A cache of this node's pods as the API server reports them. It decides, from labels and annotations, which processes
// are recorded and with which agent events. The watch thread (pod_watch.h) updates it, and the main thread queries it.
#pragma once

#include "attach/request.h"
#include "host/container_info.h"
#include "k8s/label_selector.h"

#define EVENTS_ANNOTATION "weft/events"

enum api_state {
    API_UNTRIED,
    API_UP,
    API_DOWN, // unreachable; the cached pods stay in use
};

struct pods;

// Takes over `selector`; NULL selects every process.
struct pods *pods__new(struct label_selector *selector);
void pods__free(struct pods *pods);

// These three take Pod objects as the API server sends them.
void pods__replace_all(struct pods *pods, const json_t *items);
void pods__update(struct pods *pods, const json_t *object);
void pods__remove(struct pods *pods, const json_t *object);
void pods__set_api_state(struct pods *pods, enum api_state state);

// Returns whether to record a process. If the process is in a pod, this also fills in the pod's name, and sets `agent`
// from the pod's annotation.
bool pods__want(struct pods *pods, struct container_info *container_info, struct agent_request *agent);
// Returns whether pods__want may answer differently since the last call.
bool pods__take_change(struct pods *pods);
enum api_state pods__api_state(struct pods *pods);
size_t pods__count(struct pods *pods);
