#include "export/exporter.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "repository/chunks.h"
#include "repository/cursor_file.h"

#define WHOLE_CHUNK UINT64_MAX
#define REQUEST_TIMEOUT_S 30
#define POLL_INTERVAL_NS (250 * MILLISECOND)
#define SHUTDOWN_TIMEOUT_NS (5 * SECOND)

struct exporter {
    const struct exporter_ops *ops;
    void *encoder;
    struct http_client *http;
    struct repository *repository;
    struct repository_reader reader;

    int cursor_fd;
    struct file_cursor cursor; // a chunk's start, and how many of its requests are done
    bool has_logged_rejection;

    _Atomic uint64_t done_ns;  // the start of the last chunk that is wholly dealt with
    _Atomic unsigned failures; // in a row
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

static void advance(struct exporter *exporter, uint64_t start_ns, uint64_t requests_done)
{
    exporter->cursor = (struct file_cursor){ start_ns, requests_done };
    if (cursor_file_write(exporter->cursor_fd, exporter->cursor) < 0)
        log_debug("cannot note what has been pushed; after a restart some of it will be sent again");
    if (requests_done == WHOLE_CHUNK)
        exporter->done_ns = start_ns;
}

// Returns 0 once the server has taken or rejected the request, -ENOENT if its chunk was evicted first, and -ECANCELED
// when it is time to stop.
static int deliver(struct exporter *exporter, uint64_t start_ns, const struct export_request *encoded)
{
    const struct request request = {
        .path = encoded->path,
        .headers = { encoded->headers[0], encoded->headers[1] },
        .body = &encoded->body,
        .timeout_s = REQUEST_TIMEOUT_S,
    };
    struct error error;
    int status;
    while ((status = http_client__request(exporter->http, &request, &error)) / 100 != 2 &&
           !exporter->ops->is_rejection(status)) {
        if (status == -ECANCELED)
            return status;
        exporter->retried++;
        log_line(++exporter->failures == 1 ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG,
                 "cannot push: %s; trying again for as long as the repository keeps the data", error.text);
        if (!http_client__back_off(exporter->http, exporter->failures))
            return -ECANCELED;
        if (faccessat(repository__dir(exporter->repository), chunk_name(start_ns).text, F_OK, 0) != 0)
            return -ENOENT;
    }
    if (atomic_exchange(&exporter->failures, 0))
        log_info("pushing works again");
    if (status / 100 == 2) {
        exporter->sent++;
        return 0;
    }
    log_line(exporter->has_logged_rejection ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING, "dropping an upload of %s: %s",
             encoded->subject, error.text);
    exporter->has_logged_rejection = true;
    exporter->rejected++;
    return 0;
}

static void free_requests(export_request_array *requests)
{
    array__each (request, requests) {
        free(request->subject);
        free(request->path);
        buffer__free(&request->body);
    }
    array__free(requests);
}

static int export_chunk(struct exporter *exporter, uint64_t start_ns)
{
    export_request_array requests = { 0 };
    struct error error;
    int err =
        exporter->ops->encode(exporter->encoder, repository__dir(exporter->repository), start_ns, &requests, &error);
    bool was_evicted = err == -ENOENT; // which the repository has counted
    exporter->reader.read_ns = start_ns;
    if (err < 0 && !was_evicted)
        log_warning("%s; it is not pushed", error.text);

    size_t next = start_ns == exporter->cursor.position ? exporter->cursor.step : 0;
    while (err == 0 && next < requests.count && (err = deliver(exporter, start_ns, &requests.items[next])) == 0)
        advance(exporter, start_ns, ++next);
    free_requests(&requests);
    if (err == -ECANCELED)
        return err;
    exporter->dropped += err < 0 && !was_evicted;
    advance(exporter, start_ns, WHOLE_CHUNK);
    return 0;
}

static void *run(void *context)
{
    struct exporter *exporter = context;
    chunk_starts starts = { 0 };
    int err = 0;
    while (err == 0 && http_client__pause(exporter->http, POLL_INTERVAL_NS)) {
        uint64_t finished_ns = repository__state(exporter->repository).finished_ns;
        if (finished_ns <= exporter->done_ns || chunks_list(repository__dir(exporter->repository), &starts) < 0)
            continue;
        for (size_t i = 0; i < starts.count && starts.items[i] <= finished_ns && err == 0; i++) {
            if (starts.items[i] > exporter->done_ns)
                err = export_chunk(exporter, starts.items[i]);
        }
    }
    array__free(&starts);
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
    if (!exporter->cursor.step || exporter->cursor.position > finished_ns)
        advance(exporter, finished_ns, WHOLE_CHUNK);
    exporter->done_ns = exporter->cursor.position - (exporter->cursor.step != WHOLE_CHUNK);
    exporter->reader.read_ns = exporter->done_ns;
    repository__add_reader(repository, &exporter->reader);
    return http_client__start(exporter->http, exporter->ops->name, run, exporter, error);
}

static bool is_behind(const struct exporter *exporter)
{
    return exporter->cursor_fd >= 0 && repository__state(exporter->repository).finished_ns > exporter->done_ns;
}

void exporter__free(struct exporter *exporter)
{
    if (!exporter)
        return;
    // The node may be going away for good, so there may be no next daemon to send the rest.
    uint64_t deadline_ns = clock_now_ns() + SHUTDOWN_TIMEOUT_NS;
    while (is_behind(exporter) && !exporter->failures && clock_now_ns() < deadline_ns)
        usleep(20 * 1000);
    http_client__free(exporter->http);
    file_close(&exporter->cursor_fd);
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
