#include "export/send_queue.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "http/http_client.h"

#define SHORT_QUEUE 16
#define MAX_OWN_FAILURES 10 // about five minutes
#define MAX_DOUBLINGS 6

bool send_queue__wants_more(const send_queue *queue)
{
    array__each (queued, queue) {
        if (!queued->failures)
            return false;
    }
    return queue->count < SHORT_QUEUE || queue->items[0].chunk_ns == queue->items[queue->count - 1].chunk_ns;
}

struct queued_request *send_queue__next(send_queue *queue, uint64_t now_ns)
{
    struct queued_request *best = NULL;
    array__each (queued, queue) {
        if (queued->due_ns <= now_ns && (!best || queued->failures < best->failures))
            best = queued;
    }
    return best;
}

void send_queue__note_success(send_queue *queue)
{
    array__each (queued, queue) {
        if (queued->failures && !queued->is_overtaken) {
            queued->is_overtaken = true;
            queued->due_ns = 0; // an outage may just have ended
        }
    }
}

bool queued_request__note_failure(struct queued_request *queued, int status, uint64_t now_ns)
{
    queued->failures++;
    queued->own_failures += queued->is_overtaken && !http_status_is_outage(status);
    queued->due_ns = now_ns + (SECOND << MIN(queued->own_failures, MAX_DOUBLINGS));
    return queued->own_failures >= MAX_OWN_FAILURES;
}

void send_queue__remove(send_queue *queue, struct queued_request *queued)
{
    export_request__free(&queued->request);
    memmove(queued, queued + 1, (queue->items + --queue->count - queued) * sizeof(*queued));
}

void send_queue__free(send_queue *queue)
{
    array__each (queued, queue)
        export_request__free(&queued->request);
    array__free(queue);
}
