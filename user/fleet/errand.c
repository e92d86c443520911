#include "fleet/errand.h"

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
#include "fleet/late_libraries.h"

#define MOST_CREDENTIAL_BYTES (16 * KIB)
#define MOST_COMPLAINT_BYTES 300
#define CONNECT_TIMEOUT_S 10L

struct errand {
    struct server server;
    CURL *curl; // keeps the connection between requests
    int stop_fd;
    pthread_t thread;
    bool started;
};

struct exchange {
    struct errand *errand;
    const struct request *request;
    struct buffer complaint; // the start of an answer that is not a success
};

// Returns the file's one line, inside `contents`, without the blanks and byte-order mark that editors add.
static const char *read_credentials(const char *path, struct buffer *contents, struct error *error)
{
    int status = file_read_at(AT_FDCWD, path, MOST_CREDENTIAL_BYTES, contents);
    if (status < 0) {
        (void)error__set(error, -status, "cannot read the credentials in %s: %m", path);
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
    if (!(secure || text_starts_with(url, "http://")) || strchr("/:", host[3]) || strpbrk(url, "?# "))
        return error__set(error, EINVAL, "'%s' is not a URL such as https://HOST:PORT/PATH, without a query", url);
    if (server->authority_file && access(server->authority_file, R_OK) != 0)
        return error__set(error, errno, "cannot read the certificates in %s: %m", server->authority_file);
    if (!server->credentials_file)
        return 0;

    struct buffer contents = { 0 };
    bool readable = read_credentials(server->credentials_file, &contents, error);
    buffer__free(&contents);
    if (readable && !secure)
        log_warning("%s is not https, so the credentials travel in the clear", url);
    return readable ? 0 : -EINVAL;
}

int errand__new(const struct server *server, struct errand **result, struct error *error)
{
    int status = check_server(server, error);
    if (status < 0 || (status = libcurl_load(error)) < 0)
        return status;
    struct errand *errand = mem_new(struct errand);
    *errand = (struct errand){ .server = *server, .curl = libcurl.easy_init(), .stop_fd = eventfd(0, EFD_CLOEXEC) };
    if (!errand->curl || errand->stop_fd < 0) {
        status = error__set(error, errno, "cannot prepare requests to %s: %m", server->url);
        errand__free(errand);
        return status;
    }
    *result = errand;
    return 0;
}

int errand__start(struct errand *errand, const char *name, void *(*run)(void *), void *argument, struct error *error)
{
    int status = thread_start(&errand->thread, name, run, argument);
    errand->started = status == 0;
    return status < 0 ? error__set(error, -status, "cannot start a thread: %m; raise the limit on processes") : 0;
}

void errand__free(struct errand *errand)
{
    if (!errand)
        return;
    if (errand->started) {
        eventfd_write(errand->stop_fd, 1);
        pthread_join(errand->thread, NULL);
    }
    libcurl.easy_cleanup(errand->curl);
    file_close(&errand->stop_fd);
    free(errand);
}

bool errand__pause(struct errand *errand, uint64_t ns)
{
    return poll(&(struct pollfd){ .fd = errand->stop_fd, .events = POLLIN }, 1, (int)(ns / MILLISECOND)) <= 0;
}

bool errand__back_off(struct errand *errand, unsigned failures)
{
    uint64_t most_ns = SECOND << (failures > 7 ? 6 : failures - 1);
    // At random, so that the nodes of a fleet do not all come back at once.
    return errand__pause(errand, most_ns / 2 + arc4random_uniform(most_ns / 2 / MILLISECOND) * MILLISECOND);
}

static long status_of(const struct errand *errand)
{
    long status = 0;
    libcurl.easy_getinfo(errand->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_bytes(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct exchange *exchange = context;
    const struct request *request = exchange->request;
    if (status_of(exchange->errand) / 100 == 2)
        return !request->receive || request->receive(request->context, bytes, size) ? size : 0;
    size_t room = MOST_COMPLAINT_BYTES - exchange->complaint.size;
    buffer__append(&exchange->complaint, bytes, size < room ? size : room);
    return size;
}

// libcurl calls it about once a second at the least.
static int on_progress(void *errand, curl_off_t expected, curl_off_t received, curl_off_t to_send, curl_off_t sent)
{
    (void)expected, (void)received, (void)to_send, (void)sent;
    return !errand__pause(errand, 0);
}

#define SET(option, value) libcurl.easy_setopt(errand->curl, CURLOPT_##option, value)

static int set_credentials(struct errand *errand, struct error *error)
{
    struct buffer contents = { 0 };
    const char *credentials = read_credentials(errand->server.credentials_file, &contents, error);
    if (credentials && strchr(credentials, ':')) {
        SET(USERPWD, credentials);
    } else if (credentials) {
        SET(HTTPAUTH, CURLAUTH_BEARER);
        SET(XOAUTH2_BEARER, credentials);
    }
    buffer__free(&contents);
    return credentials ? 0 : -EACCES;
}

static void set_request(struct errand *errand, struct exchange *exchange)
{
    const struct request *request = exchange->request;
    const char *base = errand->server.url;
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
    SET(XFERINFODATA, errand);
    if (errand->server.authority_file) {
        SET(CAINFO, errand->server.authority_file);
        SET(CAPATH, NULL);
    }
    if (request->body) {
        SET(POSTFIELDS, request->body->bytes);
        SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->body->size);
    }
}

int errand__request(struct errand *errand, const struct request *request, struct error *error)
{
    libcurl.easy_reset(errand->curl);
    if (errand->server.credentials_file && set_credentials(errand, error) < 0)
        return -EACCES;
    struct exchange exchange = { .errand = errand, .request = request };
    set_request(errand, &exchange);
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < COUNT_OF(request->headers) && request->headers[i]; i++)
        headers = libcurl.slist_append(headers, request->headers[i]);
    SET(HTTPHEADER, headers);
    char detail[CURL_ERROR_SIZE] = "";
    SET(ERRORBUFFER, detail);

    CURLcode code = libcurl.easy_perform(errand->curl);
    int status = (int)status_of(errand);
    char *complaint = buffer__text(&exchange.complaint);
    if (code != CURLE_OK)
        status = error__set(error, code == CURLE_ABORTED_BY_CALLBACK ? ECANCELED : EIO, "%s: %s", errand->server.url,
                            detail[0] ? detail : libcurl.easy_strerror(code));
    else if (status / 100 != 2)
        error__format(error, "%s answers %d%s%.*s", errand->server.url, status, complaint[0] ? ": " : "",
                      (int)strcspn(complaint, "\r\n"), complaint);
    libcurl.easy_reset(errand->curl);
    libcurl.slist_free_all(headers);
    buffer__free(&exchange.complaint);
    return status;
}

void errand_put_escaped(struct buffer *url, const char *text)
{
    char *escaped = libcurl.easy_escape(NULL, text, 0);
    buffer__printf(url, "%s", escaped ? escaped : "");
    libcurl.free(escaped);
}
