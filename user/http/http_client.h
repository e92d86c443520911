// An HTTP client for one server, over libcurl, with a thread of its own so that requests never delay sampling. The
// caller supplies the thread's function. Freeing the client interrupts a request or a pause.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

// The strings must outlive the client.
struct server {
    const char *url;
    const char *authority_file;   // CA certificates to trust instead of the system's, or NULL
    const char *credentials_file; // USER:PASSWORD or a bearer token, reread for each request; or NULL
    const char *certificate_file; // the client's own, or NULL
    const char *key_file;         // its key; NULL if that is in the same file
    // "NAME: VALUE" for every request, up to a NULL; or NULL. The values are kept out of messages.
    const char *const *headers;
};

struct http_response {
    struct buffer body;     // its start, unless it went to `receive`
    uint64_t retry_after_s; // 0 if the server did not say
};

struct http_request {
    const char *path; // appended to the server's URL; includes the query
    const char *headers[2];
    const struct buffer *body; // if set, the request is a POST
    unsigned timeout_s;
    // Receives the body of a 2xx response as it arrives. Returning false aborts the request. May be NULL.
    bool (*receive)(void *context, const char *bytes, size_t size);
    void *context;
    struct http_response *response; // a zeroed one to fill in, whose body the caller frees; or NULL
};

struct http_client;

// Checks the URL and the files.
int http_client__new(const struct server *server, struct http_client **result, struct error *error);
int http_client__start(struct http_client *http, const char *name, void *(*run)(void *), void *argument,
                       struct error *error);
// Stops the thread and waits for it.
void http_client__free(struct http_client *http);
const char *http_client__url(const struct http_client *http);

// The functions below are for the client's own thread.

// Returns the HTTP status, or -errno. Sets `error` unless the status is 2xx.
int http_client__request(struct http_client *http, const struct http_request *request, struct error *error);
// Sets `error` to say that the server has answered with this status and text. A server may quote a request's
// credentials or headers, so those are blanked out.
void http_client__describe(const struct http_client *http, int status, const char *text, struct error *error);
// Appends `text`, percent-encoded for use in a query.
void http_put_escaped(struct buffer *url, const char *text);
// Sleeps. This function and the next return false when the thread should stop.
bool http_client__pause(struct http_client *http, uint64_t ns);
// Exponential backoff: sleeps up to a second after the first failure, doubling with each, to about a minute at most.
bool http_client__back_off(struct http_client *http, unsigned failures);
