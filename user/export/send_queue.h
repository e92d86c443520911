// The requests that an exporter has encoded and not yet delivered, and the rules for which to try next.
//
// A failure may be the server's, or that one request's. The queue tells them apart by trying the others: a request that
// keeps failing while the server takes others is given up, and one that fails along with all the others is kept.
#pragma once

#include "export/export_request.h"

struct queued_request {
    struct export_request request;
    uint64_t chunk_ns;   // the start of its chunk
    size_t index, count; // its place among the chunk's requests
    bool is_backfill;
    uint64_t due_ns;
    unsigned failures;
    bool is_overtaken;     // the server has taken another request since this one first failed
    unsigned own_failures; // since then, not counting those that say that the server is down
};

// Oldest first. A zeroed queue is empty.
typedef ARRAY(struct queued_request) send_queue;

// Whether to encode the next chunk now: nothing is left untried, and the queue is short or holds just one chunk.
bool send_queue__wants_more(const send_queue *queue);
// Of the requests that are due, the oldest of those that have failed least. NULL if none is due.
struct queued_request *send_queue__next(send_queue *queue, uint64_t now_ns);
// Call it when the server has taken a request.
void send_queue__note_success(send_queue *queue);
// `status` is HTTP's, or -errno. Returns whether to give the request up.
bool queued_request__note_failure(struct queued_request *queued, int status, uint64_t now_ns);
void send_queue__remove(send_queue *queue, struct queued_request *queued);
void send_queue__free(send_queue *queue);
