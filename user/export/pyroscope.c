#include "export/pyroscope.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "export/uploads.h"

#define MAX_AGE_NS (3540 * SECOND) // a minute short of the hour that Pyroscope takes by default
#define TIMEOUT_S 30
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct pyroscope {
    const char *path;
    char *tenant_header;
    char *form_header;    // ends in the boundary, which is random, so that no target can put it into a name
    struct buffer labels; // of every upload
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

static char *path_of(struct pyroscope *pyroscope, struct upload *upload)
{
    char *name =
        mem_format("%s{%s%s}", upload->service, buffer__text(&upload->labels), buffer__text(&pyroscope->labels));
    struct buffer path = { 0 };
    buffer__printf(&path, "%s?format=%s&spyName=javaspy&from=%" PRIu64 "&until=%" PRIu64, pyroscope->path,
                   upload->format, upload->start_ns, upload->end_ns);
    if (upload->hz)
        buffer__printf(&path, "&sampleRate=%u", upload->hz);
    buffer__printf(&path, "&name=");
    http_put_escaped(&path, name);
    free(name);
    return buffer__text(&path);
}

static void put_form_part(struct buffer *form, const char *boundary, const char *name, const struct buffer *content)
{
    buffer__printf(form, "--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"%s\"\r\n\r\n", boundary, name,
                   name);
    buffer__append(form, content->bytes, content->size);
    buffer__printf(form, "\r\n");
}

static struct buffer body_of(const struct pyroscope *pyroscope, struct upload *upload)
{
    struct buffer body = { 0 };
    if (!upload->label_table.size) {
        body = upload->body;
        upload->body = (struct buffer){ 0 };
        return body;
    }
    const char *boundary = strchr(pyroscope->form_header, '=') + 1;
    put_form_part(&body, boundary, "jfr", &upload->body);
    put_form_part(&body, boundary, "labels", &upload->label_table);
    buffer__printf(&body, "--%s--\r\n", boundary);
    return body;
}

static int encode(void *encoder, int dir, uint64_t start_ns, export_request_array *requests, struct error *error)
{
    struct pyroscope *pyroscope = encoder;
    struct uploads uploads;
    int err = uploads__split(&uploads, dir, start_ns, error);
    array__each (upload, &uploads.all) {
        const char *type = upload->label_table.size ? pyroscope->form_header : "Content-Type: application/octet-stream";
        array__push(requests, (struct export_request){
                                  .subject = mem_string(upload->service),
                                  .path = path_of(pyroscope, upload),
                                  .headers = { type, pyroscope->tenant_header },
                                  .timeout_s = TIMEOUT_S,
                                  .body = body_of(pyroscope, upload),
                              });
    }
    uploads__free(&uploads);
    return err;
}

// Pyroscope answers 422 for an upload that it cannot parse or that breaks a limit, but also when its own back ends are
// down. Only the message tells them apart.
static bool is_rejection(int status, const char *message)
{
    return status == 400 || status == 413 ||
           (status == 422 && (strstr(message, "invalid_argument") || strstr(message, "parsing IngestInput")));
}

static void free_encoder(void *encoder)
{
    struct pyroscope *pyroscope = encoder;
    buffer__free(&pyroscope->labels);
    free(pyroscope->tenant_header);
    free(pyroscope->form_header);
    free(pyroscope);
}

int pyroscope_exporter__new(const struct push_options *options, struct exporter **result, struct error *error)
{
    static const struct exporter_ops ops = {
        .name = "push",
        .cursor_file = "pushed",
        .encode = encode,
        .is_rejection = is_rejection,
        .max_age_ns = MAX_AGE_NS,
        .free = free_encoder,
    };
    const char *url = options->server.url, *tenant = options->tenant;
    if (tenant && (!tenant[0] || tenant[strspn(tenant, WORD "-.!*'()")]))
        return error__set(error, EINVAL, "--push-tenant: '%s' is not a tenant's id", tenant);
    struct pyroscope *pyroscope = mem_new(struct pyroscope);
    pyroscope->path = text_ends_with(url, "/ingest") || text_ends_with(url, "/ingest/") ? "" : "/ingest";
    pyroscope->tenant_header = tenant ? mem_format("X-Scope-OrgID: %s", tenant) : NULL;
    pyroscope->form_header = mem_format("Content-Type: multipart/form-data; boundary=%08x%08x%08x%08x", arc4random(),
                                        arc4random(), arc4random(), arc4random());
    array__each (label, &options->labels) {
        int err = add_label(pyroscope, *label, error);
        if (err < 0) {
            free_encoder(pyroscope);
            return err;
        }
    }
    upload_put_label(&pyroscope->labels, "node", options->node);
    pyroscope->labels.size--; // the last comma
    return exporter__new(&ops, pyroscope, &options->server, result, error);
}
