// A thread that talks to one HTTP server, apart from sampling. It can be stopped in a request or in a pause.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

// The strings must outlast the errand.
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

struct errand;

// Checks the URL and the files.
int errand__new(const struct server *server, struct errand **result, struct error *error);
int errand__start(struct errand *errand, const char *name, void *(*run)(void *), void *argument, struct error *error);
// Stops the thread and waits for it.
void errand__free(struct errand *errand);

// The rest are for the errand's own thread.

// Returns the HTTP status, or -errno. Sets `error` unless the status is 2xx.
int errand__request(struct errand *errand, const struct request *request, struct error *error);
// Appends `text` as a value in a query.
void errand_put_escaped(struct buffer *url, const char *text);
// Both are false when it is time to stop.
bool errand__pause(struct errand *errand, uint64_t ns);
// Pauses for about a second after the first failure in a row, and twice as long after each, up to about a minute.
bool errand__back_off(struct errand *errand, unsigned failures);
