// Sends the repository's finished chunks to one HTTP server, on a thread of its own, and retries what fails. The
// repository is the only queue. A cursor file there lets the next daemon go on where this one stopped.
//
// What differs from one kind of server to another is in an exporter_ops, in pyroscope.c or otlp_exporter.c.
#pragma once

#include "export/export_request.h"
#include "http/http_client.h"
#include "repository/repository.h"

struct exporter_ops {
    const char *name;        // of the thread, and in the metrics: weft_NAME_uploads_total
    const char *cursor_file; // in the repository; each exporter has its own
    // Appends the requests for the chunk of directory `dir` that starts at `start_ns`. A chunk must give the same
    // requests in the same order every time, since the cursor counts them. Returns -ENOENT if the chunk is gone.
    int (*encode)(void *encoder, int dir, uint64_t start_ns, export_request_array *requests, struct error *error);
    // For a server whose answers are not plain text; otherwise NULL. Appends what `body` says to `message`, and returns
    // whether the server has taken the whole request.
    bool (*read_response)(int status, const struct buffer *body, struct buffer *message);
    // Whether the server will never take a request that it has refused with this HTTP status and message.
    bool (*is_rejection)(int status, const char *message);
    // Older chunks wait until all newer ones are sent, since a server with default settings refuses them. 0 for no
    // limit.
    uint64_t max_age_ns;
    void (*free)(void *encoder);
};

struct export_totals {
    const char *name;
    uint64_t sent, retried, rejected; // requests
    uint64_t dropped;                 // chunks that were evicted first, too old, or unreadable
    uint64_t done_ns;                 // the start of the last chunk that was dealt with
};

struct exporter;

// Takes over `encoder`, even if it fails. Borrows the strings of `server`.
int exporter__new(const struct exporter_ops *ops, void *encoder, const struct server *server, struct exporter **result,
                  struct error *error);
// Call it before the recording starts.
int exporter__start(struct exporter *exporter, struct repository *repository, struct error *error);
// Call it after the recording has ended. Gives the chunks that still wait a few seconds, unless the server is failing.
void exporter__free(struct exporter *exporter);

struct export_totals exporter__totals(const struct exporter *exporter);
