#include "k8s/pod_watch.h"

#include <string.h>

#include "base/clock.h"
#include "http/http_client.h"

#define MAX_RESPONSE_BYTES (64 * MIB)
#define LIST_TIMEOUT_S 30
#define WATCH_S 300

// Asks only for metadata: a pod's spec is large, and may have secrets in its environment.
#define ACCEPT(kind) "Accept: application/json;as=" kind ";g=meta.k8s.io;v=v1, application/json"

struct pod_watch {
    struct http_client *http;
    struct pods *pods;
    char *url, *authority_file, *token_file, *node_selector;
    char *version; // the resourceVersion that `pods` reflects; NULL if the pods must be listed again
    struct buffer unread;
};

static void note_version(struct pod_watch *watch, const json_t *object)
{
    const char *version = json_string_value(json_object_get(json_object_get(object, "metadata"), "resourceVersion"));
    free(watch->version);
    watch->version = version ? mem_string(version) : NULL;
}

static bool collect(void *context, const char *bytes, size_t size)
{
    struct pod_watch *watch = context;
    buffer__append(&watch->unread, bytes, size);
    return watch->unread.size <= MAX_RESPONSE_BYTES;
}

// An ERROR event, which says that the resourceVersion has expired, carries no version, and so causes a new list.
static void take_event(struct pod_watch *watch, const char *line, size_t length)
{
    json_t *event = json_loadb(line, length, JSON_ALLOW_NUL, NULL);
    const json_t *object = json_object_get(event, "object");
    const char *type = json_string_value(json_object_get(event, "type"));
    if (type && (strcmp(type, "ADDED") == 0 || strcmp(type, "MODIFIED") == 0))
        pods__update(watch->pods, object);
    else if (type && strcmp(type, "DELETED") == 0)
        pods__remove(watch->pods, object);
    note_version(watch, object);
    json_decref(event);
}

static bool take_events(void *context, const char *bytes, size_t size)
{
    struct pod_watch *watch = context;
    for (const char *end; watch->version && (end = memchr(bytes, '\n', size));
         size -= end + 1 - bytes, bytes = end + 1) {
        collect(watch, bytes, end - bytes);
        if (watch->unread.size)
            take_event(watch, buffer__text(&watch->unread), watch->unread.size);
        watch->unread.size = 0;
    }
    return watch->version && collect(watch, bytes, size);
}

static int request_pods(struct pod_watch *watch, struct http_request request, const char *query, const char *version,
                        struct error *error)
{
    struct buffer path = { 0 };
    buffer__printf(&path, "/api/v1/pods?%sfieldSelector=", query);
    http_put_escaped(&path, watch->node_selector);
    buffer__printf(&path, "&resourceVersion=");
    http_put_escaped(&path, version);
    request.path = buffer__text(&path);
    request.context = watch;
    buffer__free(&watch->unread);
    int status = http_client__request(watch->http, &request, error);
    buffer__free(&path);
    return status == 200 ? 0 : status < 0 ? status : status == 410 ? -ESTALE : -EPROTO;
}

static int list_pods(struct pod_watch *watch, struct error *error)
{
    struct http_request request = {
        .headers = { ACCEPT("PartialObjectMetadataList") },
        .timeout_s = LIST_TIMEOUT_S,
        .receive = collect,
    };
    // resourceVersion=0 is served from the API server's cache. Any other would read every pod of the cluster from etcd.
    int err = request_pods(watch, request, "", "0", error);
    if (err < 0)
        return err;
    json_t *response = json_loadb(buffer__text(&watch->unread), watch->unread.size, JSON_ALLOW_NUL, NULL);
    note_version(watch, response);
    if (watch->version)
        pods__replace_all(watch->pods, json_object_get(response, "items"));
    json_decref(response);
    return watch->version ? 0 : error__set(error, EPROTO, "%s does not answer with a list of pods", watch->url);
}

#define TEXT_OF(number) #number
#define WATCH_QUERY(seconds) "watch=true&allowWatchBookmarks=true&timeoutSeconds=" TEXT_OF(seconds) "&"

static int watch_pods(struct pod_watch *watch, struct error *error)
{
    struct http_request request = {
        .headers = { ACCEPT("PartialObjectMetadata") },
        .timeout_s = WATCH_S + LIST_TIMEOUT_S,
        .receive = take_events,
    };
    int err = request_pods(watch, request, WATCH_QUERY(WATCH_S), watch->version, error);
    if (err < 0) {
        // The next list request decides whether the server counts as unreachable.
        log_debug("the watch of pods has ended: %s", error->text);
        note_version(watch, NULL);
    }
    return err;
}

static void *keep_watching(void *context)
{
    struct pod_watch *watch = context;
    unsigned failures = 0;
    do {
        struct error error;
        uint64_t start_ns = clock_now_ns();
        int err = watch->version ? 0 : list_pods(watch, &error);
        if (err == -ECANCELED)
            break;
        bool was_down = pods__api_state(watch->pods) == API_DOWN;
        pods__set_api_state(watch->pods, err == 0 ? API_UP : API_DOWN);
        if (err < 0 && !was_down)
            log_warning("cannot list pods: %s; sampling goes on with names from the node", error.text);
        if (err == 0 && was_down)
            log_info("the API server is back");
        if (err == 0)
            err = watch_pods(watch, &error);
        // Back off after a failed watch too, or a server that allows list but not watch would be listed every second.
        failures = err == 0 || clock_now_ns() - start_ns > LIST_TIMEOUT_S * SECOND * 2 ? 1 : failures + 1;
    } while (http_client__back_off(watch->http, failures));
    return NULL;
}

static char *in_cluster_url(void)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !port)
        return NULL;
    return strchr(host, ':') ? mem_format("https://[%s]:%s", host, port) : mem_format("https://%s:%s", host, port);
}

int pod_watch__start(const struct pod_watch_options *options, struct pods *pods, struct pod_watch **result,
                     struct error *error)
{
    char *url = options->api_server ? mem_string(options->api_server) : in_cluster_url();
    if (!url)
        return error__set(error, EINVAL,
                          "--node: weft is not running in a pod; give --api-server and --service-account");
    struct pod_watch *watch = mem_new(struct pod_watch);
    *watch = (struct pod_watch){
        .pods = pods,
        .url = url,
        .authority_file = mem_format("%s/ca.crt", options->service_account),
        .token_file = mem_format("%s/token", options->service_account),
        .node_selector = mem_format("spec.nodeName=%s", options->node),
    };
    struct server server = { .url = url,
                             .authority_file = watch->authority_file,
                             .credentials_file = watch->token_file };
    int err = http_client__new(&server, &watch->http, error);
    if (err < 0 || (err = http_client__start(watch->http, "pods", keep_watching, watch, error)) < 0) {
        pod_watch__free(watch);
        return err;
    }
    *result = watch;
    return 0;
}

void pod_watch__free(struct pod_watch *watch)
{
    if (!watch)
        return;
    http_client__free(watch->http);
    buffer__free(&watch->unread);
    free(watch->url);
    free(watch->authority_file);
    free(watch->token_file);
    free(watch->node_selector);
    free(watch->version);
    free(watch);
}
