#include "export/send_queue.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/mem.h"

#define SHORT_QUEUE 16
#define MAX_OVERTAKEN_BYTES (16 * MIB)
#define MIN_REQUEST_BYTES (64 * KIB) // so that the limit on bytes is also one on the number of requests
#define FAILURES_OF_A_STUCK_ONE 5    // half a minute
#define MAX_DOUBLINGS 9

static bool is_stuck(const struct queued_request *queued)
{
    return queued->own_failures >= FAILURES_OF_A_STUCK_ONE;
}

static bool overtaken_exceed_limit(const send_queue *queue, bool with_stuck)
{
    size_t bytes = 0;
    array__each (queued, queue) {
        if (queued->is_overtaken && (with_stuck || !is_stuck(queued)))
            bytes += MAX(queued->request.body.size, MIN_REQUEST_BYTES);
    }
    return bytes > MAX_OVERTAKEN_BYTES;
}

bool send_queue__wants_more(const send_queue *queue)
{
    size_t waiting = 0;
    uint64_t oldest_ns = UINT64_MAX, newest_ns = 0;
    array__each (queued, queue) {
        if (!queued->failures)
            return false;
        if (queued->is_overtaken)
            continue;
        waiting++;
        oldest_ns = MIN(oldest_ns, queued->chunk_ns);
        newest_ns = MAX(newest_ns, queued->chunk_ns);
    }
    return (waiting < SHORT_QUEUE || oldest_ns == newest_ns) && !overtaken_exceed_limit(queue, false);
}

bool send_queue__is_idle(const send_queue *queue)
{
    array__each (queued, queue) {
        if (!is_stuck(queued))
            return false;
    }
    return true;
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
    bool is_full = overtaken_exceed_limit(queue, true);
    array__each (queued, queue) {
        if (!queued->failures)
            continue;
        // An outage may just have ended. And when room is needed, a stuck request gets its last try now.
        if (!queued->is_overtaken || (is_full && is_stuck(queued)))
            queued->due_ns = 0;
        queued->is_overtaken = queued->is_overtaken_lately = true;
    }
}

bool send_queue__note_failure(send_queue *queue, struct queued_request *queued, uint64_t now_ns)
{
    bool must_go = is_stuck(queued) && queued->is_overtaken_lately && overtaken_exceed_limit(queue, true);
    queued->failures++;
    queued->own_failures += queued->is_overtaken;
    queued->is_overtaken_lately = false;
    queued->due_ns = now_ns + (SECOND << MIN(queued->own_failures, MAX_DOUBLINGS));
    return must_go;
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
