#include "export/otlp_exporter.h"

#include <fcntl.h>
#include <inttypes.h>
#include <zlib.h>

#include "base/file.h"
#include "base/text.h"
#include "export/otlp_settings.h"
#include "otlp.pb-c.h"
#include "repository/chunks.h"

static void gzip(struct buffer *bytes)
{
    z_stream stream = { .next_in = bytes->bytes, .avail_in = bytes->size };
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        abort();
    struct buffer packed = { 0 };
    stream.avail_out = deflateBound(&stream, bytes->size);
    stream.next_out = buffer__room(&packed, stream.avail_out);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    bytes->size = 0;
    buffer__append(bytes, packed.bytes, stream.total_out);
    buffer__free(&packed);
}

// A chunk goes through a report, so that the daemon sends what `weft report CHUNK -o x.otlp` writes.
static int encode(void *encoder, int dir, uint64_t start_ns, export_request_array *requests, struct error *error)
{
    const struct otlp_settings *settings = encoder;
    struct jfr_header header;
    SCOPED_FD fd = chunk_open(dir, start_ns, O_RDONLY, &header);
    if (fd < 0)
        return error__set(error, -fd, "%s: %m", chunk_name(start_ns).text);

    struct report_options options = { .format = FORMAT_OTLP };
    struct report *report = report__new(&options);
    report__begin_chunk(report, &(struct jfr_chunk){ .start_ns = start_ns, .end_ns = chunk_end_ns(&header) });
    otlp_request_array encoded = { 0 };
    int err = chunk_read(fd, start_ns, report->dict, (struct event_sink){ report__take, report }, error);
    if (err == 0) {
        report__end_side(report);
        otlp_encode(report, &settings->encoding, &encoded);
    }
    report__free(report);
    filter__free(&options.filter);

    array__each (request, &encoded) {
        if (settings->is_gzipped)
            gzip(&request->bytes);
        array__push(requests, (struct export_request){
                                  .subject = request->subject,
                                  .path = mem_string(text_ends_with(settings->server.url, "/") ? "/" : ""),
                                  .headers = { "Content-Type: application/x-protobuf",
                                               settings->is_gzipped ? "Content-Encoding: gzip" : NULL },
                                  .timeout_s = settings->timeout_s,
                                  .body = request->bytes,
                              });
    }
    array__free(&encoded);
    return err;
}

static bool read_success(const struct buffer *body, struct buffer *message)
{
    Otlp__ExportProfilesServiceResponse *response =
        otlp__export_profiles_service_response__unpack(NULL, body->size, body->bytes);
    const Otlp__ExportProfilesPartialSuccess *partial = response ? response->partial_success : NULL;
    bool is_whole = !partial || partial->rejected_profiles <= 0;
    if (!is_whole)
        buffer__printf(message, "%" PRId64 " of its profiles rejected%s", partial->rejected_profiles,
                       partial->error_message[0] ? ": " : "");
    if (partial)
        buffer__printf(message, "%s", partial->error_message);
    otlp__export_profiles_service_response__free_unpacked(response, NULL);
    return is_whole;
}

// An error should be a Status, but Pyroscope and proxies send text.
bool otlp_read_response(int status, const struct buffer *body, struct buffer *message)
{
    if (status / 100 == 2)
        return !body->size || read_success(body, message);
    Otlp__Status *decoded = body->size ? otlp__status__unpack(NULL, body->size, body->bytes) : NULL;
    if (decoded && decoded->message[0])
        buffer__printf(message, "%s", decoded->message);
    else if (body->size)
        buffer__printf(message, "%.*s", (int)body->size, (const char *)body->bytes);
    otlp__status__free_unpacked(decoded, NULL);
    if (status == 404) {
        message->size = strcspn(buffer__text(message), "\r\n");
        buffer__printf(message, "%sa Collector needs a profiles pipeline, and --feature-gates=service.profilesSupport",
                       message->size ? "; " : "");
    }
    return false;
}

// Of the errors, OTLP allows a retry after these four alone. But Pyroscope answers 500 also when its back ends are
// down, or when it limits the rate.
static bool is_rejection(int status, const char *message)
{
    if (status == 500)
        return strstr(message, "invalid_argument") ||
               !(strstr(message, "unavailable") || strstr(message, "deadline_exceeded") ||
                 strstr(message, "resource_exhausted"));
    return status >= 400 && status != 429 && (status < 502 || status > 504);
}

static void free_settings(void *settings)
{
    otlp_settings__free(settings);
    free(settings);
}

int otlp_exporter__new(const struct server *options, const char *node, struct exporter **result, struct error *error)
{
    static const struct exporter_ops ops = {
        .name = "otlp",
        .cursor_file = "exported",
        .encode = encode,
        .read_response = otlp_read_response,
        .is_rejection = is_rejection,
        .free = free_settings,
    };
    *result = NULL;
    struct otlp_settings *settings = mem_new(struct otlp_settings);
    int err = otlp_settings__read(settings, options, node, error);
    if (err < 0 || !settings->server.url) {
        free_settings(settings);
        return err;
    }
    char *source = mem_string(settings->source);
    struct error cause;
    if ((err = exporter__new(&ops, settings, &settings->server, result, &cause)) < 0)
        error__format(error, "%s: %s", source, cause.text);
    else
        log_info("sending OTLP to %s, as %s says", settings->server.url, source);
    free(source);
    return err;
}
