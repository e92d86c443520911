// A thread that talks to one HTTP server, apart from sampling. It can be stopped in a request or in a pause.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

// The strings must outlast the HTTP client.
struct server {
    const char *url;
    const char *authority_file;   // certificates to trust in place of the system's, or NULL
    const char *credentials_file; // USER:PASSWORD or a bearer token, read anew for each request; or NULL
};

struct request {
    const char *path; // with its query, after the server's URL
    const char *headers[2];
    const struct buffer *body; // makes it a POST
    unsigned timeout_s;
    // Gets the body of a successful answer as it arrives; false ends the request. May be NULL.
    bool (*receive)(void *context, const char *bytes, size_t size);
    void *context;
};

struct http_client;

// Checks the URL and the files.
int http_client__new(const struct server *server, struct http_client **result, struct error *error);
int http_client__start(struct http_client *http, const char *name, void *(*run)(void *), void *argument,
                       struct error *error);
// Stops the thread and waits for it.
void http_client__free(struct http_client *http);

// The rest are for the HTTP client's own thread.

// Returns the HTTP status, or -errno. Sets `error` unless the status is 2xx.
int http_client__request(struct http_client *http, const struct request *request, struct error *error);
// Appends `text` as a value in a query.
void http_put_escaped(struct buffer *url, const char *text);
// Both are false when it is time to stop.
bool http_client__pause(struct http_client *http, uint64_t ns);
// Pauses for about a second after the first failure in a row, and twice as long after each, up to about a minute.
bool http_client__back_off(struct http_client *http, unsigned failures);
