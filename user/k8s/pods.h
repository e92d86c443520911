// What the API server has said of this node's pods, and what follows from it for their processes.
// One thread tells, another asks.
#pragma once

#include "attach/request.h"
#include "host/container_info.h"
#include "k8s/label_selector.h"

#define EVENTS_ANNOTATION "weft/events"

enum api_state {
    API_UNTRIED,
    API_UP,
    API_AWAY, // what it said last still holds
};

struct pods;

// Takes over `selector`; NULL selects every process.
struct pods *pods__new(struct label_selector *selector);
void pods__free(struct pods *pods);

// Each takes pods as the API server sends them.
void pods__replace_all(struct pods *pods, const json_t *items);
void pods__update(struct pods *pods, const json_t *object);
void pods__remove(struct pods *pods, const json_t *object);
void pods__set_api_state(struct pods *pods, enum api_state state);

// Whether to record a process. For one in a pod, fills in the pod's name and sets what the agent is to do.
bool pods__want(struct pods *pods, struct container_info *container_info, struct agent_request *agent);
// Whether any answer has changed since the last call.
bool pods__take_change(struct pods *pods);
enum api_state pods__api_state(struct pods *pods);
size_t pods__count(struct pods *pods);
