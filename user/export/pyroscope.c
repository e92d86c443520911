#include "export/pyroscope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "export/uploads.h"
#include "repository/chunks.h"
#include "repository/push_cursor.h"

#define PUSH_CURSOR_FILE "pushed"
#define WHOLE_CHUNK UINT64_MAX
#define UPLOAD_TIMEOUT_S 30
#define LOOK_EVERY_NS (250 * MILLISECOND)
#define PARTING_NS (5 * SECOND)
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct pyroscope {
    struct http_client *http;
    struct repository *repository;
    const char *path;
    char *tenant_header;
    struct buffer labels; // of every upload

    int push_cursor_fd;
    struct push_cursor push_cursor; // a chunk's start, and how many of its uploads are done
    bool has_said_rejection;

    _Atomic uint64_t done_ns; // the start of the last chunk that is wholly dealt with
    _Atomic unsigned failures;
    _Atomic uint64_t sent, retried, rejected, dropped;
};

static int add_label(struct pyroscope *pyroscope, const char *label, struct error *error)
{
    static const char *const own[] = { "container=", "namespace=", "node=", "pod=", "service_name=", "__" };
    size_t length = strspn(label, WORD);
    if (!length || strchr("0123456789", label[0]) || label[length] != '=' || !label[length + 1])
        return error__set(error, EINVAL, "--push-label: '%s' is not KEY=VALUE with a key of letters, digits and _",
                          label);
    if (strchr(label, ','))
        return error__set(error, EINVAL, "--push-label: '%s' has a comma; repeat the option for each label", label);
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (text_starts_with(label, own[i]))
            return error__set(error, EINVAL, "--push-label: the key of '%s' is taken; choose another", label);
    }
    char *key = mem_format("%.*s", (int)length, label);
    upload_put_label(&pyroscope->labels, key, label + length + 1);
    free(key);
    return 0;
}

int pyroscope__new(const struct push_options *options, struct pyroscope **result, struct error *error)
{
    const char *url = options->server.url, *tenant = options->tenant;
    if (tenant && (!tenant[0] || tenant[strspn(tenant, WORD "-.!*'()")]))
        return error__set(error, EINVAL, "--push-tenant: '%s' is not a tenant's id", tenant);
    struct pyroscope *pyroscope = mem_new(struct pyroscope);
    pyroscope->push_cursor_fd = -1;
    pyroscope->path = text_ends_with(url, "/ingest") || text_ends_with(url, "/ingest/") ? "" : "/ingest";
    pyroscope->tenant_header = tenant ? mem_format("X-Scope-OrgID: %s", tenant) : NULL;

    int err = http_client__new(&options->server, &pyroscope->http, error);
    for (size_t i = 0; i < options->labels.count && err == 0; i++)
        err = add_label(pyroscope, options->labels.items[i], error);
    if (err < 0) {
        pyroscope__free(pyroscope);
        return err;
    }
    upload_put_label(&pyroscope->labels, "node", options->node);
    pyroscope->labels.size--; // the last comma
    *result = pyroscope;
    return 0;
}

static void advance(struct pyroscope *pyroscope, uint64_t start_ns, uint64_t uploads_done)
{
    pyroscope->push_cursor = (struct push_cursor){ start_ns, uploads_done };
    if (push_cursor_write(pyroscope->push_cursor_fd, pyroscope->push_cursor) < 0)
        log_debug("cannot note what has been pushed; after a restart some of it will be sent again");
    if (uploads_done == WHOLE_CHUNK)
        pyroscope->done_ns = start_ns;
}

static int send_once(struct pyroscope *pyroscope, const struct uploads *uploads, struct upload *upload,
                     struct error *error)
{
    char *name =
        mem_format("%s{%s%s}", upload->service, buffer__text(&upload->labels), buffer__text(&pyroscope->labels));
    struct buffer path = { 0 };
    buffer__printf(&path, "%s?format=jfr&spyName=javaspy&from=%" PRIu64 "&until=%" PRIu64, pyroscope->path,
                   uploads->start_ns, uploads->end_ns);
    if (upload->hz)
        buffer__printf(&path, "&sampleRate=%u", upload->hz);
    buffer__printf(&path, "&name=");
    http_put_escaped(&path, name);
    struct request request = {
        .path = buffer__text(&path),
        .headers = { "Content-Type: application/octet-stream", pyroscope->tenant_header },
        .body = &upload->body,
        .timeout_s = UPLOAD_TIMEOUT_S,
    };
    int err = http_client__request(pyroscope->http, &request, error);
    buffer__free(&path);
    free(name);
    return err;
}

// The fault is the upload's own, so sending it again would only hold up the rest.
static bool is_rejection(int status)
{
    return status == 400 || status == 413 || status == 422;
}

// 0 once the server has taken or rejected it; -ENOENT if its chunk was evicted first; -ECANCELED to stop.
static int deliver(struct pyroscope *pyroscope, const struct uploads *uploads, struct upload *upload)
{
    struct error error;
    int err;
    while ((err = send_once(pyroscope, uploads, upload, &error)) / 100 != 2 && !is_rejection(err)) {
        if (err == -ECANCELED)
            return err;
        pyroscope->retried++;
        log_line(++pyroscope->failures == 1 ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG,
                 "cannot push: %s; trying again for as long as the repository keeps the data", error.text);
        if (!http_client__back_off(pyroscope->http, pyroscope->failures))
            return -ECANCELED;
        if (faccessat(repository__dir(pyroscope->repository), chunk_name(uploads->start_ns).text, F_OK, 0) != 0)
            return -ENOENT;
    }
    if (atomic_exchange(&pyroscope->failures, 0))
        log_info("pushing works again");
    if (is_rejection(err)) {
        log_line(pyroscope->has_said_rejection ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING, "dropping an upload of %s: %s",
                 upload->service, error.text);
        pyroscope->has_said_rejection = true;
        pyroscope->rejected++;
    } else {
        pyroscope->sent++;
    }
    return 0;
}

static int push_chunk(struct pyroscope *pyroscope, uint64_t start_ns)
{
    struct uploads uploads;
    struct error error;
    int err = uploads__split(&uploads, repository__dir(pyroscope->repository), start_ns, &error);
    bool was_evicted = err == -ENOENT; // which the repository has counted
    repository__note_read(pyroscope->repository, start_ns);
    if (err < 0 && !was_evicted)
        log_warning("%s; it is not pushed", error.text);

    size_t next = start_ns == pyroscope->push_cursor.place ? pyroscope->push_cursor.step : 0;
    while (err == 0 && next < uploads.all.count && (err = deliver(pyroscope, &uploads, &uploads.all.items[next])) == 0)
        advance(pyroscope, start_ns, ++next);
    uploads__free(&uploads);
    if (err == -ECANCELED)
        return err;
    pyroscope->dropped += err < 0 && !was_evicted;
    advance(pyroscope, start_ns, WHOLE_CHUNK);
    return 0;
}

static void *keep_pushing(void *context)
{
    struct pyroscope *pyroscope = context;
    chunk_starts starts = { 0 };
    int err = 0;
    while (err == 0 && http_client__pause(pyroscope->http, LOOK_EVERY_NS)) {
        uint64_t finished_ns = repository__state(pyroscope->repository).finished_ns;
        if (finished_ns <= pyroscope->done_ns || chunks_list(repository__dir(pyroscope->repository), &starts) < 0)
            continue;
        while (starts.count && starts.items[starts.count - 1] > finished_ns)
            starts.count--;
        for (size_t i = 0; i < starts.count && err == 0; i++) {
            if (starts.items[i] > pyroscope->done_ns)
                err = push_chunk(pyroscope, starts.items[i]);
        }
    }
    array__free(&starts);
    return NULL;
}

int pyroscope__start(struct pyroscope *pyroscope, struct repository *repository, struct error *error)
{
    pyroscope->repository = repository;
    pyroscope->push_cursor_fd = push_cursor_open(repository__dir(repository), PUSH_CURSOR_FILE);
    if (pyroscope->push_cursor_fd < 0)
        return error__set(error, -pyroscope->push_cursor_fd,
                          "cannot open '" PUSH_CURSOR_FILE "' in the repository: %m");
    pyroscope->push_cursor = push_cursor_read(pyroscope->push_cursor_fd);
    // What was recorded before pushing was first asked for stays on the host. A push cursor past the newest chunk is
    // left from chunks that someone has removed.
    uint64_t finished_ns = repository__state(repository).finished_ns;
    if (!pyroscope->push_cursor.step || pyroscope->push_cursor.place > finished_ns)
        advance(pyroscope, finished_ns, WHOLE_CHUNK);
    pyroscope->done_ns = pyroscope->push_cursor.place - (pyroscope->push_cursor.step != WHOLE_CHUNK);
    repository__note_read(repository, pyroscope->done_ns);
    return http_client__start(pyroscope->http, "push", keep_pushing, pyroscope, error);
}

static bool is_behind(const struct pyroscope *pyroscope)
{
    return pyroscope->push_cursor_fd >= 0 && repository__state(pyroscope->repository).finished_ns > pyroscope->done_ns;
}

void pyroscope__free(struct pyroscope *pyroscope)
{
    if (!pyroscope)
        return;
    // The node may be going away for good.
    uint64_t deadline_ns = clock_now_ns() + PARTING_NS;
    while (is_behind(pyroscope) && !pyroscope->failures && clock_now_ns() < deadline_ns)
        usleep(20 * 1000);
    http_client__free(pyroscope->http);
    file_close(&pyroscope->push_cursor_fd);
    buffer__free(&pyroscope->labels);
    free(pyroscope->tenant_header);
    free(pyroscope);
}

struct push_totals pyroscope__totals(const struct pyroscope *pyroscope)
{
    return (struct push_totals){
        .sent = pyroscope->sent,
        .retried = pyroscope->retried,
        .rejected = pyroscope->rejected,
        .dropped = pyroscope->dropped + repository__state(pyroscope->repository).evicted_unread,
        .done_ns = pyroscope->done_ns,
    };
}
