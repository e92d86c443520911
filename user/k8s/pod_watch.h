// Lists one node's pods from the Kubernetes API server and then watches them for changes, on a thread of its own.
#pragma once

#include "k8s/pods.h"

#define DEFAULT_SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

struct pod_watch_options {
    const char *node;
    const char *api_server;      // NULL for the in-cluster address, from KUBERNETES_SERVICE_HOST
    const char *service_account; // the directory with ca.crt and token
};

struct pod_watch;

// Borrows `pods`, and keeps it up to date from now on.
int pod_watch__start(const struct pod_watch_options *options, struct pods *pods, struct pod_watch **result,
                     struct error *error);
void pod_watch__free(struct pod_watch *watch);
