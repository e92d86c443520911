#include "http/http_client.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/workers.h"
#include "http/dynload.h"

#define MAX_CREDENTIAL_BYTES (16 * KIB)
#define MAX_KEPT_BODY_BYTES (64 * KIB)
#define MIN_SECRET_LENGTH 4 // to blank out shorter values would garble a message
#define CONNECT_TIMEOUT_S 10L

struct http_client {
    struct server server;
    CURL *curl; // keeps the connection between requests
    int stop_fd;
    pthread_t thread;
    bool started;
    char *credentials; // of the latest request, or NULL
};

struct exchange {
    struct http_client *http;
    const struct http_request *request;
    struct http_response response;
};

// Returns the file's one line, inside `contents`, without the blanks and byte-order mark that editors add.
static const char *read_credentials(const char *path, struct buffer *contents, struct error *error)
{
    int err = file_read_at(AT_FDCWD, path, MAX_CREDENTIAL_BYTES, contents);
    if (err < 0) {
        (void)error__set(error, -err, "cannot read the credentials in %s: %m", path);
        return NULL;
    }
    while (contents->size && isspace(contents->bytes[contents->size - 1]))
        contents->size--;
    const char *text = buffer__text(contents), *end = text + contents->size;
    text += text_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    text += strspn(text, " \t\r\n");
    text += text_starts_with(text, "Bearer ") ? strlen("Bearer ") : 0;

    const char *at = text;
    while (at < end && !iscntrl((unsigned char)*at))
        at++;
    if (at == end && at > text)
        return text;
    error__format(error, "%s must hold one line of UTF-8: USER:PASSWORD, or a token", path);
    return NULL;
}

static int check_server(const struct server *server, struct error *error)
{
    const char *url = server->url, *host = strstr(url, "://");
    bool secure = text_starts_with(url, "https://");
    if (strchr(url, '@'))
        return error__set(error, EINVAL, "a password in a URL shows in ps; put USER:PASSWORD in a file instead");
    int shown = (int)strcspn(url, "?"); // a query may hold a key
    if (!(secure || text_starts_with(url, "http://")) || strchr("/:", host[3]) || strpbrk(url, "?# "))
        return error__set(error, EINVAL, "'%.*s%s' is not a URL such as https://HOST:PORT/PATH, without a query", shown,
                          url, url[shown] ? "?..." : "");
    if (server->authority_file && access(server->authority_file, R_OK) != 0)
        return error__set(error, errno, "cannot read the certificates in %s: %m", server->authority_file);
    if (server->certificate_file && access(server->certificate_file, R_OK) != 0)
        return error__set(error, errno, "cannot read the client's certificate in %s: %m", server->certificate_file);
    if (server->key_file && access(server->key_file, R_OK) != 0) // someone may have given the key for its path
        return error__set(error, errno, "cannot read the file with the client's key: %m");
    if (!server->credentials_file)
        return 0;

    struct buffer contents = { 0 };
    bool readable = read_credentials(server->credentials_file, &contents, error);
    buffer__free(&contents);
    if (readable && !secure)
        log_warning("%s is not https, so the credentials travel in the clear", url);
    return readable ? 0 : -EINVAL;
}

int http_client__new(const struct server *server, struct http_client **result, struct error *error)
{
    int err = check_server(server, error);
    if (err < 0 || (err = libcurl_load(error)) < 0)
        return err;
    struct http_client *http = mem_new(struct http_client);
    *http = (struct http_client){ .server = *server, .curl = libcurl.easy_init(), .stop_fd = eventfd(0, EFD_CLOEXEC) };
    if (!http->curl || http->stop_fd < 0) {
        err = error__set(error, errno, "cannot prepare requests to %s: %m", server->url);
        http_client__free(http);
        return err;
    }
    *result = http;
    return 0;
}

int http_client__start(struct http_client *http, const char *name, void *(*run)(void *), void *argument,
                       struct error *error)
{
    int err = thread_start(&http->thread, name, run, argument);
    http->started = err == 0;
    return err < 0 ? error__set(error, -err, "cannot start a thread: %m; raise the limit on processes") : 0;
}

void http_client__free(struct http_client *http)
{
    if (!http)
        return;
    if (http->started) {
        eventfd_write(http->stop_fd, 1);
        pthread_join(http->thread, NULL);
    }
    libcurl.easy_cleanup(http->curl);
    file_close(&http->stop_fd);
    free(http->credentials);
    free(http);
}

const char *http_client__url(const struct http_client *http)
{
    return http->server.url;
}

bool http_client__pause(struct http_client *http, uint64_t ns)
{
    return poll(&(struct pollfd){ .fd = http->stop_fd, .events = POLLIN }, 1, (int)(ns / MILLISECOND)) <= 0;
}

bool http_client__back_off(struct http_client *http, unsigned failures)
{
    uint64_t max_ns = SECOND << (failures > 7 ? 6 : failures - 1);
    // Jitter, so that the nodes of a cluster do not all retry at once.
    return http_client__pause(http, max_ns / 2 + arc4random_uniform(max_ns / 2 / MILLISECOND) * MILLISECOND);
}

static long status_of(const struct http_client *http)
{
    long status = 0;
    libcurl.easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_bytes(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct exchange *exchange = context;
    const struct http_request *request = exchange->request;
    if (request->receive && status_of(exchange->http) / 100 == 2)
        return request->receive(request->context, bytes, size) ? size : 0;
    size_t room = MAX_KEPT_BODY_BYTES - exchange->response.body.size;
    buffer__append(&exchange->response.body, bytes, size < room ? size : room);
    return size;
}

// Aborts the request when the client is being freed. libcurl calls this at least about once a second.
static int on_progress(void *http, curl_off_t expected, curl_off_t received, curl_off_t to_send, curl_off_t sent)
{
    (void)expected, (void)received, (void)to_send, (void)sent;
    return !http_client__pause(http, 0);
}

#define SET(option, value) libcurl.easy_setopt(http->curl, CURLOPT_##option, value)

static int set_credentials(struct http_client *http, struct error *error)
{
    struct buffer contents = { 0 };
    const char *credentials = read_credentials(http->server.credentials_file, &contents, error);
    if (credentials && strchr(credentials, ':')) {
        SET(USERPWD, credentials);
    } else if (credentials) {
        SET(HTTPAUTH, CURLAUTH_BEARER);
        SET(XOAUTH2_BEARER, credentials);
    }
    free(http->credentials);
    http->credentials = credentials ? mem_string(credentials) : NULL;
    buffer__free(&contents);
    return credentials ? 0 : -EACCES;
}

static void set_request(struct http_client *http, struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    const char *base = http->server.url;
    char *url = mem_format("%.*s%s", (int)strlen(base) - text_ends_with(base, "/"), base, request->path);
    SET(URL, url);
    free(url);
    SET(USERAGENT, "weft");
    SET(NOSIGNAL, 1L);
    SET(TCP_KEEPALIVE, 1L);
    SET(CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    SET(TIMEOUT, (long)request->timeout_s);
    SET(WRITEFUNCTION, on_bytes);
    SET(WRITEDATA, exchange);
    SET(NOPROGRESS, 0L);
    SET(XFERINFOFUNCTION, on_progress);
    SET(XFERINFODATA, http);
    if (http->server.authority_file) {
        SET(CAINFO, http->server.authority_file);
        SET(CAPATH, NULL);
    }
    SET(SSLCERT, http->server.certificate_file);
    SET(SSLKEY, http->server.key_file);
    if (request->body) {
        SET(POSTFIELDS, request->body->bytes);
        SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->body->size);
    }
}

// Blanks out each word of `secret`, since a server may quote a token without the "Bearer" before it.
static void blank_out(char *text, const char *secret)
{
    for (size_t length; *secret; secret += length + !!secret[length]) {
        length = strcspn(secret, " :,;=");
        for (char *at = text; length >= MIN_SECRET_LENGTH && (at = memmem(at, strlen(at), secret, length));)
            at = (char *)memset(at, '*', length) + length;
    }
}

// A long message loses its middle. Servers start with the class of the error, quote the request, and end with the
// reason.
void http_client__describe(const struct http_client *http, int status, const char *text, struct error *error)
{
    enum { HEAD = 200, TAIL = 400 };
    char *body = mem_string(text);
    if (http->credentials)
        blank_out(body, http->credentials);
    for (char *at = body; http->credentials && (at = strstr(at, "Basic "));) { // the same, in base64
        at += strlen("Basic ");
        memset(at, '*', strcspn(at, " \"',\r\n"));
    }
    for (const char *const *header = http->server.headers; header && *header; header++)
        blank_out(body, strchrnul(*header, ':'));
    int length = (int)strcspn(body, "\r\n");
    if (length > HEAD + TAIL)
        error__format(error, "%s answers %d: %.*s ... %.*s", http->server.url, status, HEAD, body, TAIL,
                      body + length - TAIL);
    else
        error__format(error, "%s answers %d%s%.*s", http->server.url, status, length ? ": " : "", length, body);
    free(body);
}

int http_client__request(struct http_client *http, const struct http_request *request, struct error *error)
{
    libcurl.easy_reset(http->curl);
    if (http->server.credentials_file && set_credentials(http, error) < 0)
        return -EACCES;
    struct exchange exchange = { .http = http, .request = request };
    set_request(http, &exchange);
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < COUNT_OF(request->headers) && request->headers[i]; i++)
        headers = libcurl.slist_append(headers, request->headers[i]);
    for (const char *const *header = http->server.headers; header && *header; header++)
        headers = libcurl.slist_append(headers, *header);
    SET(HTTPHEADER, headers);
    char detail[CURL_ERROR_SIZE] = "";
    SET(ERRORBUFFER, detail);

    CURLcode code = libcurl.easy_perform(http->curl);
    int status = (int)status_of(http);
    curl_off_t retry_after_s = 0;
    libcurl.easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    exchange.response.retry_after_s = retry_after_s > 0 ? retry_after_s : 0;
    if (code != CURLE_OK)
        status = error__set(error, code == CURLE_ABORTED_BY_CALLBACK ? ECANCELED : EIO, "%s: %s", http->server.url,
                            detail[0] ? detail : libcurl.easy_strerror(code));
    else if (status / 100 == 3) // to follow it could take the credentials or the data to another host
        error__format(error, "%s answers %d, a redirect, which weft does not follow; give the URL that it leads to",
                      http->server.url, status);
    else if (status / 100 != 2)
        http_client__describe(http, status, buffer__text(&exchange.response.body), error);
    libcurl.easy_reset(http->curl);
    libcurl.slist_free_all(headers);
    if (request->response)
        *request->response = exchange.response;
    else
        buffer__free(&exchange.response.body);
    return status;
}

void http_put_escaped(struct buffer *url, const char *text)
{
    char *escaped = libcurl.easy_escape(NULL, text, 0);
    buffer__printf(url, "%s", escaped ? escaped : "");
    libcurl.free(escaped);
}
