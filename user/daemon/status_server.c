#include "daemon/status_server.h"

#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "http/dynload.h"

#define MAX_CONNECTIONS 256U
#define MAX_CONNECTIONS_PER_PEER 32U
#define IDLE_TIMEOUT_S 10U

struct status_server {
    struct MHD_Daemon *daemon;
    char *address;
    pthread_mutex_t lock; // guards the fields below
    struct buffer metrics;
    uint64_t healthy_until_ns;
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *text)
{
    struct MHD_Response *response =
        libmicrohttpd.create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    libmicrohttpd.add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result result = libmicrohttpd.queue_response(connection, status, response);
    libmicrohttpd.destroy_response(response);
    return result;
}

static enum MHD_Result handle_request(void *context, struct MHD_Connection *connection, const char *path,
                                      const char *method, const char *version, const char *body, size_t *body_size,
                                      void **state)
{
    (void)version, (void)body, (void)body_size, (void)state;
    struct status_server *server = context;
    bool wants_metrics = strcmp(path, "/metrics") == 0;
    if (!wants_metrics && strcmp(path, "/healthz") != 0)
        return respond(connection, MHD_HTTP_NOT_FOUND, "there is only /healthz and /metrics\n");
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "there is only GET\n");

    pthread_mutex_lock(&server->lock);
    enum MHD_Result result;
    if (wants_metrics)
        result = respond(connection, MHD_HTTP_OK, buffer__text(&server->metrics));
    else if (clock_now_ns() < server->healthy_until_ns)
        result = respond(connection, MHD_HTTP_OK, "ok\n");
    else
        result = respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "not recording\n");
    pthread_mutex_unlock(&server->lock);
    return result;
}

static int listen_on(const char *host, const char *port, const char *address, struct error *error)
{
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *found;
    int code = getaddrinfo(host, port, &hints, &found);
    if (code != 0)
        return error__set(error, EINVAL, "--listen: %s: %s", host, gai_strerror(code));
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && found->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
        file_close(&fd);
        fd =
            error__set(error, errno, "cannot listen on %s: %m; choose another address with --listen, or none", address);
    }
    freeaddrinfo(found);
    return fd;
}

int status_server_check(const char *address, struct error *error)
{
    const char *colon = strrchr(address, ':');
    uint64_t number;
    if (strchr(address, '/') || parse_count(colon ? colon + 1 : address, 0, UINT16_MAX, &number, error) != 0)
        return error__set(error, EINVAL, "--listen: '%s' is not HOST:PORT, :PORT, PORT or none", address);
    return 0;
}

static int open_socket(const char *address, struct error *error)
{
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    if (!colon)
        return listen_on("127.0.0.1", port, address, error);
    if (colon == address) {
        int fd = listen_on("::", port, address, error);
        return fd == -EAFNOSUPPORT ? listen_on("0.0.0.0", port, address, error) : fd;
    }
    bool bracketed = address[0] == '[' && colon[-1] == ']';
    char *host = mem_format("%.*s", (int)(colon - address) - 2 * bracketed, address + bracketed);
    int fd = listen_on(host, port, address, error);
    free(host);
    return fd;
}

static char *bound_address(int fd)
{
    struct sockaddr_storage bound = { 0 };
    socklen_t size = sizeof(bound);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(fd, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    return bound.ss_family == AF_INET6 ? mem_format("[%s]:%s", host, port) : mem_format("%s:%s", host, port);
}

int status_server__start(const char *address, struct status_server **result, struct error *error)
{
    int fd = open_socket(address, error), err = fd < 0 ? fd : libmicrohttpd_load(error);
    if (err < 0) {
        file_close(&fd);
        return err;
    }
    struct status_server *server = mem_new(struct status_server);
    *server = (struct status_server){ .address = bound_address(fd), .lock = PTHREAD_MUTEX_INITIALIZER };
    server->daemon = libmicrohttpd.start_daemon(
        MHD_USE_EPOLL_INTERNAL_THREAD, 0, NULL, NULL, handle_request, server, MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_PER_IP_CONNECTION_LIMIT, MAX_CONNECTIONS_PER_PEER,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (!server->daemon) {
        err = error__set(error, errno, "cannot serve on %s: %m", server->address);
        status_server__free(server);
        return err;
    }
    *result = server;
    return 0;
}

void status_server__free(struct status_server *server)
{
    if (!server)
        return;
    if (server->daemon)
        libmicrohttpd.stop_daemon(server->daemon);
    buffer__free(&server->metrics);
    free(server->address);
    free(server);
}

const char *status_server__address(const struct status_server *server)
{
    return server->address;
}

void status_server__publish(struct status_server *server, struct buffer *metrics, uint64_t healthy_until_ns)
{
    pthread_mutex_lock(&server->lock);
    buffer__free(&server->metrics);
    server->metrics = *metrics;
    server->healthy_until_ns = healthy_until_ns;
    pthread_mutex_unlock(&server->lock);
    *metrics = (struct buffer){ 0 };
}
