// The requests that an exporter has encoded and not yet delivered, and the rules for which to try next.
//
// A failure may be the server's, or that one request's, and its status does not say which. The queue finds out by
// trying the others. While all fail, it stays short, and the rest wait in the repository. A request that others have
// overtaken is tried less and less often, and holds up none. It is given up only if it goes on failing beside
// successes, and such requests take too much memory.
#pragma once

#include "export/export_request.h"

struct queued_request {
    struct export_request request;
    uint64_t chunk_ns;   // the start of its chunk
    size_t index, count; // its place among the chunk's requests
    bool is_backfill;
    uint64_t due_ns;
    unsigned failures;
    bool is_overtaken;        // the server has taken another request since this one first failed
    bool is_overtaken_lately; // since it last failed
    unsigned own_failures;    // since it was first overtaken
};

// Oldest first. A zeroed queue is empty.
typedef ARRAY(struct queued_request) send_queue;

// Whether to encode the next chunk now.
bool send_queue__wants_more(const send_queue *queue);
// Whether it is empty, apart from requests that have long been overtaken.
bool send_queue__is_idle(const send_queue *queue);
// Of the requests that are due, the oldest of those that have failed least. NULL if none is due.
struct queued_request *send_queue__next(send_queue *queue, uint64_t now_ns);
// Call it when the server has taken a request.
void send_queue__note_success(send_queue *queue);
// Returns whether to give the request up.
bool send_queue__note_failure(send_queue *queue, struct queued_request *queued, uint64_t now_ns);
void send_queue__remove(send_queue *queue, struct queued_request *queued);
void send_queue__free(send_queue *queue);
