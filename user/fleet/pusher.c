#include "fleet/pusher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "fleet/bookmark.h"
#include "fleet/chunks.h"
#include "fleet/uploads.h"

#define BOOKMARK_FILE "pushed"
#define WHOLE_CHUNK UINT64_MAX
#define UPLOAD_TIMEOUT_S 30
#define LOOK_EVERY_NS (250 * MILLISECOND)
#define PARTING_NS (5 * SECOND)
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct pusher {
    struct errand *errand;
    struct repository *repository;
    const char *path;
    char *tenant_header;
    struct buffer labels; // of every upload

    int bookmark_fd;
    struct bookmark bookmark; // a chunk's start, and how many of its uploads are done
    bool has_said_rejection;

    _Atomic uint64_t done_ns; // the start of the last chunk that is wholly dealt with
    _Atomic unsigned failures;
    _Atomic uint64_t sent, retried, rejected, dropped;
};

static int add_label(struct pusher *pusher, const char *label, struct error *error)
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
    upload_put_label(&pusher->labels, key, label + length + 1);
    free(key);
    return 0;
}

int pusher__new(const struct push_options *options, struct pusher **result, struct error *error)
{
    const char *url = options->server.url, *tenant = options->tenant;
    if (tenant && (!tenant[0] || tenant[strspn(tenant, WORD "-.!*'()")]))
        return error__set(error, EINVAL, "--push-tenant: '%s' is not a tenant's id", tenant);
    struct pusher *pusher = mem_new(struct pusher);
    pusher->bookmark_fd = -1;
    pusher->path = text_ends_with(url, "/ingest") || text_ends_with(url, "/ingest/") ? "" : "/ingest";
    pusher->tenant_header = tenant ? mem_format("X-Scope-OrgID: %s", tenant) : NULL;

    int status = errand__new(&options->server, &pusher->errand, error);
    for (size_t i = 0; i < options->labels.count && status == 0; i++)
        status = add_label(pusher, options->labels.items[i], error);
    if (status < 0) {
        pusher__free(pusher);
        return status;
    }
    upload_put_label(&pusher->labels, "node", options->node);
    pusher->labels.size--; // the last comma
    *result = pusher;
    return 0;
}

static void advance(struct pusher *pusher, uint64_t start_ns, uint64_t uploads_done)
{
    pusher->bookmark = (struct bookmark){ start_ns, uploads_done };
    if (bookmark_write(pusher->bookmark_fd, pusher->bookmark) < 0)
        log_debug("cannot note what has been pushed; after a restart some of it will be sent again");
    if (uploads_done == WHOLE_CHUNK)
        pusher->done_ns = start_ns;
}

static int send_once(struct pusher *pusher, const struct uploads *uploads, struct upload *upload, struct error *error)
{
    char *name = mem_format("%s{%s%s}", upload->service, buffer__text(&upload->labels), buffer__text(&pusher->labels));
    struct buffer path = { 0 };
    buffer__printf(&path, "%s?format=jfr&spyName=javaspy&from=%" PRIu64 "&until=%" PRIu64, pusher->path,
                   uploads->start_ns, uploads->end_ns);
    if (upload->hz)
        buffer__printf(&path, "&sampleRate=%u", upload->hz);
    buffer__printf(&path, "&name=");
    errand_put_escaped(&path, name);
    struct request request = {
        .path = buffer__text(&path),
        .headers = { "Content-Type: application/octet-stream", pusher->tenant_header },
        .body = &upload->body,
        .timeout_s = UPLOAD_TIMEOUT_S,
    };
    int status = errand__request(pusher->errand, &request, error);
    buffer__free(&path);
    free(name);
    return status;
}

// The fault is the upload's own, so sending it again would only hold up the rest.
static bool is_rejection(int status)
{
    return status == 400 || status == 413 || status == 422;
}

// 0 once the server has taken or rejected it; -ENOENT if its chunk was evicted first; -ECANCELED to stop.
static int deliver(struct pusher *pusher, const struct uploads *uploads, struct upload *upload)
{
    struct error error;
    int status;
    while ((status = send_once(pusher, uploads, upload, &error)) / 100 != 2 && !is_rejection(status)) {
        if (status == -ECANCELED)
            return status;
        pusher->retried++;
        log_line(++pusher->failures == 1 ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG,
                 "cannot push: %s; trying again for as long as the repository keeps the data", error.text);
        if (!errand__back_off(pusher->errand, pusher->failures))
            return -ECANCELED;
        if (faccessat(repository__folder(pusher->repository), chunk_name(uploads->start_ns).text, F_OK, 0) != 0)
            return -ENOENT;
    }
    if (atomic_exchange(&pusher->failures, 0))
        log_info("pushing works again");
    if (is_rejection(status)) {
        log_line(pusher->has_said_rejection ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING, "dropping an upload of %s: %s",
                 upload->service, error.text);
        pusher->has_said_rejection = true;
        pusher->rejected++;
    } else {
        pusher->sent++;
    }
    return 0;
}

static int push_chunk(struct pusher *pusher, uint64_t start_ns)
{
    struct uploads uploads;
    struct error error;
    int status = uploads__split(&uploads, repository__folder(pusher->repository), start_ns, &error);
    bool was_evicted = status == -ENOENT; // which the repository has counted
    repository__note_read(pusher->repository, start_ns);
    if (status < 0 && !was_evicted)
        log_warning("%s; it is not pushed", error.text);

    size_t next = start_ns == pusher->bookmark.place ? pusher->bookmark.step : 0;
    while (status == 0 && next < uploads.all.count &&
           (status = deliver(pusher, &uploads, &uploads.all.items[next])) == 0)
        advance(pusher, start_ns, ++next);
    uploads__free(&uploads);
    if (status == -ECANCELED)
        return status;
    pusher->dropped += status < 0 && !was_evicted;
    advance(pusher, start_ns, WHOLE_CHUNK);
    return 0;
}

static void *keep_pushing(void *context)
{
    struct pusher *pusher = context;
    chunk_starts starts = { 0 };
    int status = 0;
    while (status == 0 && errand__pause(pusher->errand, LOOK_EVERY_NS)) {
        uint64_t finished_ns = repository__state(pusher->repository).finished_ns;
        if (finished_ns <= pusher->done_ns || chunks_list(repository__folder(pusher->repository), &starts) < 0)
            continue;
        while (starts.count && starts.items[starts.count - 1] > finished_ns)
            starts.count--;
        for (size_t i = 0; i < starts.count && status == 0; i++) {
            if (starts.items[i] > pusher->done_ns)
                status = push_chunk(pusher, starts.items[i]);
        }
    }
    array__free(&starts);
    return NULL;
}

int pusher__start(struct pusher *pusher, struct repository *repository, struct error *error)
{
    pusher->repository = repository;
    pusher->bookmark_fd = bookmark_open(repository__folder(repository), BOOKMARK_FILE);
    if (pusher->bookmark_fd < 0)
        return error__set(error, -pusher->bookmark_fd, "cannot open '" BOOKMARK_FILE "' in the repository: %m");
    pusher->bookmark = bookmark_read(pusher->bookmark_fd);
    // What was recorded before pushing was first asked for stays on the host. A bookmark past the newest chunk is
    // left from chunks that someone has removed.
    uint64_t finished_ns = repository__state(repository).finished_ns;
    if (!pusher->bookmark.step || pusher->bookmark.place > finished_ns)
        advance(pusher, finished_ns, WHOLE_CHUNK);
    pusher->done_ns = pusher->bookmark.place - (pusher->bookmark.step != WHOLE_CHUNK);
    repository__note_read(repository, pusher->done_ns);
    return errand__start(pusher->errand, "push", keep_pushing, pusher, error);
}

static bool is_behind(const struct pusher *pusher)
{
    return pusher->bookmark_fd >= 0 && repository__state(pusher->repository).finished_ns > pusher->done_ns;
}

void pusher__free(struct pusher *pusher)
{
    if (!pusher)
        return;
    // The node may be going away for good.
    uint64_t deadline_ns = clock_now_ns() + PARTING_NS;
    while (is_behind(pusher) && !pusher->failures && clock_now_ns() < deadline_ns)
        usleep(20 * 1000);
    errand__free(pusher->errand);
    file_close(&pusher->bookmark_fd);
    buffer__free(&pusher->labels);
    free(pusher->tenant_header);
    free(pusher);
}

struct push_totals pusher__totals(const struct pusher *pusher)
{
    return (struct push_totals){
        .sent = pusher->sent,
        .retried = pusher->retried,
        .rejected = pusher->rejected,
        .dropped = pusher->dropped + repository__state(pusher->repository).evicted_unread,
        .done_ns = pusher->done_ns,
    };
}
