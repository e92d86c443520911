#include "export/exporter.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "export/send_queue.h"
#include "repository/chunks.h"
#include "repository/cursor_file.h"

#define WHOLE_CHUNK UINT64_MAX
#define MAX_RETRY_AFTER_NS (3600 * SECOND)
#define POLL_INTERVAL_NS (250 * MILLISECOND)
#define SHUTDOWN_TIMEOUT_NS (5 * SECOND)
#define FAILURES_OF_AN_OUTAGE 3 // in a row; after so many, a shutdown does not wait for the server
#define WARNING_BURST 10
#define WARNING_INTERVAL_NS (60 * SECOND)

struct exporter {
    const struct exporter_ops *ops;
    void *encoder;
    struct http_client *http;
    bool has_thread;
    struct repository *repository;
    struct repository_reader reader;

    int cursor_fd;
    struct file_cursor cursor; // a chunk's start, and how many of its requests are done
    send_queue queue;
    uint64_t encoded_ns;          // the start of the newest chunk that has been queued, or put in `backfill`
    chunk_starts backfill;        // older than the ops' max_age_ns; they are sent newest first, when nothing else waits
    uint64_t warnings_paid_up_ns; // a token bucket

    _Atomic uint64_t done_ns;  // the start of the last chunk that is wholly dealt with
    _Atomic unsigned failures; // in a row
    _Atomic bool is_stopping;  // everything that waits gets one more try
    _Atomic bool has_drained;  // and has had it
    _Atomic uint64_t sent, retried, rejected, dropped;
};

int exporter__new(const struct exporter_ops *ops, void *encoder, const struct server *server, struct exporter **result,
                  struct error *error)
{
    struct exporter *exporter = mem_new(struct exporter);
    exporter->ops = ops;
    exporter->encoder = encoder;
    exporter->cursor_fd = -1;
    int err = http_client__new(server, &exporter->http, error);
    if (err < 0)
        exporter__free(exporter);
    else
        *result = exporter;
    return err;
}

// The cursor only moves on. A request that it passes is still in the queue, but a daemon that is killed loses it: that
// is better than sending all the later ones twice.
static void advance(struct exporter *exporter, uint64_t start_ns, uint64_t requests_done)
{
    struct file_cursor *cursor = &exporter->cursor;
    if (start_ns < cursor->position || (start_ns == cursor->position && requests_done <= cursor->step))
        return;
    *cursor = (struct file_cursor){ start_ns, requests_done };
    if (cursor_file_write(exporter->cursor_fd, *cursor) < 0)
        log_debug("cannot note what has been pushed; after a restart some of it will be sent again");
    exporter->done_ns = exporter->reader.read_ns = start_ns - (requests_done != WHOLE_CHUNK);
}

static void enqueue_chunk(struct exporter *exporter, uint64_t start_ns, bool is_backfill)
{
    export_request_array requests = { 0 };
    struct error error;
    int err =
        exporter->ops->encode(exporter->encoder, repository__dir(exporter->repository), start_ns, &requests, &error);
    if (err < 0 && err != -ENOENT)
        log_warning("%s; it is not pushed", error.text);
    // The repository has counted the eviction of any chunk that the cursor had not passed.
    exporter->dropped += err < 0 && (err != -ENOENT || start_ns <= exporter->reader.read_ns);

    size_t done = !is_backfill && start_ns == exporter->cursor.position ? exporter->cursor.step : 0;
    for (size_t i = 0; i < requests.count; i++) {
        if (err < 0 || i < done)
            export_request__free(&requests.items[i]);
        else
            array__push(&exporter->queue, (struct queued_request){ requests.items[i], start_ns, i, requests.count,
                                                                   .is_backfill = is_backfill });
    }
    array__free(&requests);
}

// Returns whether there was a chunk to encode.
static bool enqueue_next_chunk(struct exporter *exporter)
{
    uint64_t finished_ns = repository__state(exporter->repository).finished_ns, next_ns = 0;
    uint64_t max_age_ns = exporter->ops->max_age_ns, now_ns = clock_read_ns(CLOCK_REALTIME);
    chunk_starts starts = { 0 };
    if (finished_ns > exporter->encoded_ns)
        chunks_list(repository__dir(exporter->repository), &starts);
    for (size_t i = 0; i < starts.count && starts.items[i] <= finished_ns && !next_ns; i++) {
        uint64_t start_ns = starts.items[i];
        if (start_ns <= exporter->encoded_ns)
            continue;
        exporter->encoded_ns = start_ns;
        // A chunk that was partly sent must go on from the cursor, so it is never put off.
        if (max_age_ns && start_ns + max_age_ns < now_ns && start_ns != exporter->cursor.position)
            array__push(&exporter->backfill, start_ns);
        else
            next_ns = start_ns;
    }
    array__free(&starts);

    if (next_ns)
        enqueue_chunk(exporter, next_ns, false);
    else if (exporter->backfill.count && send_queue__is_idle(&exporter->queue) && !exporter->is_stopping)
        enqueue_chunk(exporter, exporter->backfill.items[--exporter->backfill.count], true);
    else
        return false;
    return true;
}

static void forget_evicted(struct exporter *exporter)
{
    for (size_t i = exporter->queue.count; i-- > 0;) {
        struct queued_request *queued = &exporter->queue.items[i];
        if (!queued->failures ||
            faccessat(repository__dir(exporter->repository), chunk_name(queued->chunk_ns).text, F_OK, 0) == 0)
            continue;
        exporter->rejected += queued->chunk_ns <= exporter->reader.read_ns; // otherwise the repository has counted it
        send_queue__remove(&exporter->queue, queued);
    }
}

// Keeps a server that objects to every request from filling the log.
static enum log_level take_warning(struct exporter *exporter)
{
    uint64_t now_ns = clock_now_ns();
    bool may_warn = exporter->warnings_paid_up_ns < now_ns + WARNING_BURST * WARNING_INTERVAL_NS;
    if (may_warn)
        exporter->warnings_paid_up_ns = MAX(exporter->warnings_paid_up_ns, now_ns) + WARNING_INTERVAL_NS;
    return may_warn ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG;
}

static void give_up(struct exporter *exporter, const struct queued_request *queued, const struct error *error)
{
    log_line(take_warning(exporter), "dropping an upload of %s: %s", queued->request.subject, error->text);
    exporter->rejected++;
    if (queued->is_backfill && exporter->backfill.count) {
        log_warning("not pushing %zu chunks that are older still; 'weft dump' can read them", exporter->backfill.count);
        exporter->dropped += exporter->backfill.count;
        exporter->backfill.count = 0;
    }
}

struct outcome {
    int status;           // HTTP's, or -errno
    bool is_taken_whole;  // a 2xx can still reject a part
    uint64_t wait_ns;     // for which the server has asked
    struct error message; // empty after a plain success
};

static struct outcome post(struct exporter *exporter, const struct export_request *encoded)
{
    struct http_response response = { 0 };
    const struct http_request request = {
        .path = encoded->path,
        .headers = { encoded->headers[0], encoded->headers[1] },
        .body = &encoded->body,
        .timeout_s = encoded->timeout_s,
        .response = &response,
    };
    struct outcome outcome = { 0 };
    outcome.status = http_client__request(exporter->http, &request, &outcome.message);
    outcome.is_taken_whole = outcome.status / 100 == 2;
    outcome.wait_ns = MIN(response.retry_after_s, MAX_RETRY_AFTER_NS / SECOND) * SECOND;
    if ((outcome.status / 100 == 2 || outcome.status >= 400) && exporter->ops->read_response) {
        struct buffer text = { 0 };
        outcome.is_taken_whole = exporter->ops->read_response(outcome.status, &response.body, &text);
        if (text.size)
            http_client__describe(exporter->http, outcome.status, buffer__text(&text), &outcome.message);
        buffer__free(&text);
    }
    buffer__free(&response.body);
    return outcome;
}

static void note_success(struct exporter *exporter, const struct queued_request *queued, const struct outcome *outcome)
{
    exporter->sent += outcome->is_taken_whole;
    exporter->rejected += !outcome->is_taken_whole;
    if (outcome->message.text[0])
        log_line(take_warning(exporter), "after an upload of %s, %s", queued->request.subject, outcome->message.text);
    send_queue__note_success(&exporter->queue);
    if (atomic_exchange(&exporter->failures, 0))
        log_info("pushing works again: %s", http_client__url(exporter->http));
}

// Returns false when it is time to stop.
static bool wait_to_retry(struct exporter *exporter, const struct queued_request *queued, const struct outcome *outcome)
{
    exporter->retried++;
    if (queued->is_overtaken) { // the fault may be this request's alone, so the others need not back off
        log_debug("an upload of %s has failed again: %s", queued->request.subject, outcome->message.text);
        return http_client__pause(exporter->http, outcome->wait_ns);
    }
    log_line(++exporter->failures == 1 ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG,
             "cannot push: %s; trying again for as long as the repository keeps the data", outcome->message.text);
    return http_client__pause(exporter->http, outcome->wait_ns) &&
           http_client__back_off(exporter->http, queued->failures);
}

// Tries one request once. Returns false when it is time to stop.
static bool send_request(struct exporter *exporter, struct queued_request *queued)
{
    struct outcome outcome = post(exporter, &queued->request);
    if (outcome.status == -ECANCELED)
        return false;
    if (outcome.status / 100 == 2)
        note_success(exporter, queued, &outcome);
    else if (exporter->ops->is_rejection(outcome.status, outcome.message.text) ||
             send_queue__note_failure(&exporter->queue, queued, clock_now_ns()))
        give_up(exporter, queued, &outcome.message);
    else
        return wait_to_retry(exporter, queued, &outcome);
    if (!queued->is_backfill)
        advance(exporter, queued->chunk_ns, queued->index + 1 == queued->count ? WHOLE_CHUNK : queued->index + 1);
    send_queue__remove(&exporter->queue, queued);
    return true;
}

static void *run(void *context)
{
    struct exporter *exporter = context;
    for (bool goes_on = true, is_last_round = false; goes_on;) {
        if (exporter->is_stopping && !is_last_round) {
            is_last_round = true;
            array__each (queued, &exporter->queue)
                queued->due_ns = 0;
        }
        forget_evicted(exporter);
        if (!exporter->queue.count)
            advance(exporter, exporter->encoded_ns, WHOLE_CHUNK);
        bool has_encoded = send_queue__wants_more(&exporter->queue) && enqueue_next_chunk(exporter);
        struct queued_request *queued = send_queue__next(&exporter->queue, clock_now_ns());
        exporter->has_drained = is_last_round && !queued && !has_encoded;
        goes_on = queued ? send_request(exporter, queued)
                         : http_client__pause(exporter->http, has_encoded ? 0 : POLL_INTERVAL_NS);
    }
    return NULL;
}

int exporter__start(struct exporter *exporter, struct repository *repository, struct error *error)
{
    const char *file = exporter->ops->cursor_file;
    exporter->repository = repository;
    exporter->cursor_fd = cursor_file_open(repository__dir(repository), file);
    if (exporter->cursor_fd < 0)
        return error__set(error, -exporter->cursor_fd, "cannot open '%s' in the repository: %m", file);
    exporter->cursor = cursor_file_read(exporter->cursor_fd);
    // What was recorded before the exporter was first asked for stays on the host. A cursor past the newest chunk is
    // left from chunks that someone has removed.
    uint64_t finished_ns = repository__state(repository).finished_ns;
    if (!exporter->cursor.step || exporter->cursor.position > finished_ns) {
        exporter->cursor = (struct file_cursor){ 0 };
        advance(exporter, finished_ns, WHOLE_CHUNK);
    }
    exporter->done_ns = exporter->cursor.position - (exporter->cursor.step != WHOLE_CHUNK);
    exporter->encoded_ns = exporter->reader.read_ns = exporter->done_ns;
    repository__add_reader(repository, &exporter->reader);
    int err = http_client__start(exporter->http, exporter->ops->name, run, exporter, error);
    exporter->has_thread = err == 0;
    return err;
}

// The next daemon sends only what lies after the cursor.
static void warn_of_unsent(const struct exporter *exporter)
{
    const struct file_cursor *cursor = &exporter->cursor;
    size_t passed = 0;
    array__each (queued, &exporter->queue)
        passed +=
            queued->chunk_ns == cursor->position ? queued->index < cursor->step : queued->chunk_ns < cursor->position;
    if (passed)
        log_warning("dropping %zu uploads that the server has not taken, since later ones are done", passed);
    if (exporter->backfill.count && exporter->backfill.items[0] <= cursor->position)
        log_warning("not pushing %zu chunks from an earlier outage; 'weft dump' can read them",
                    exporter->backfill.count);
}

void exporter__free(struct exporter *exporter)
{
    if (!exporter)
        return;
    // The node may be going away for good, so there may be no next daemon to send the rest.
    uint64_t deadline_ns = clock_now_ns() + SHUTDOWN_TIMEOUT_NS;
    exporter->is_stopping = true;
    while (exporter->has_thread && !exporter->has_drained && exporter->failures < FAILURES_OF_AN_OUTAGE &&
           clock_now_ns() < deadline_ns)
        usleep(20 * 1000);
    http_client__free(exporter->http);
    file_close(&exporter->cursor_fd);
    warn_of_unsent(exporter);
    send_queue__free(&exporter->queue);
    array__free(&exporter->backfill);
    exporter->ops->free(exporter->encoder);
    free(exporter);
}

struct export_totals exporter__totals(const struct exporter *exporter)
{
    return (struct export_totals){
        .name = exporter->ops->name,
        .sent = exporter->sent,
        .retried = exporter->retried,
        .rejected = exporter->rejected,
        .dropped = exporter->dropped + exporter->reader.evicted_unread,
        .done_ns = exporter->done_ns,
    };
}
