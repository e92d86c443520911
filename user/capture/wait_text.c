#include "capture/wait_text.h"

#include <arpa/inet.h>
#include <asm/unistd.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"

#define SET(result, ...) snprintf((result).text, sizeof((result).text), __VA_ARGS__)

struct wait_text system_call_text(__s64 number)
{
    static const char *const names[] = {
#include "system_calls.h"
    };
    struct wait_text result = { "" };
    if (number >= 0 && number < (__s64)COUNT_OF(names) && names[number])
        SET(result, "%s", names[number]);
    else if (number >= 0)
        SET(result, "syscall_%lld", number);
    return result;
}

struct endpoint {
    char text[INET6_ADDRSTRLEN + 8];
};

static struct endpoint endpoint(int family, const __u8 *address, unsigned port)
{
    // Java uses IPv6 sockets even for IPv4 peers. Their IPv4-mapped addresses are shown as IPv4.
    static const __u8 mapped[12] = { [10] = 0xff, [11] = 0xff };
    if (family == AF_INET6 && memcmp(address, mapped, sizeof(mapped)) == 0) {
        family = AF_INET;
        address += sizeof(mapped);
    }
    char host[INET6_ADDRSTRLEN];
    struct endpoint result;
    inet_ntop(family, address, host, sizeof(host));
    SET(result, family == AF_INET6 ? "[%s]:%u" : "%s:%u", host, port);
    return result;
}

static struct wait_text socket_text(const struct open_object *object)
{
    struct wait_text result;
    int family = object->socket.family, type = object->socket.type;
    if (family != AF_INET && family != AF_INET6) {
        SET(result, "%s:[%llu]", family == AF_UNIX ? "unix" : "socket", object->inode);
        return result;
    }
    const char *protocol = type == SOCK_STREAM ? "tcp" : type == SOCK_DGRAM ? "udp" : "ip";
    struct endpoint local = endpoint(family, object->socket.local, object->socket.local_port);
    struct endpoint remote = endpoint(family, object->socket.remote, object->socket.remote_port);
    if (object->socket.remote_port)
        SET(result, "%s %s -> %s", protocol, local.text, remote.text);
    else
        SET(result, "%s %s", protocol, local.text);
    return result;
}

static struct wait_text path_text(const struct open_object *object)
{
    struct wait_text result;
    char *out = stpcpy(result.text, object->kind == FILE_PATH_TRUNCATED ? "..." : "");
    for (size_t end = object->path_size; end > 0;) {
        size_t start = end - 1;
        while (start > 0 && object->path[start - 1])
            start--;
        if (object->kind != FILE_UNLINKED || out > result.text)
            *out++ = '/';
        out = mempcpy(out, object->path + start, end - 1 - start);
        end = start;
    }
    if (out == result.text)
        *out++ = '/';
    *out = '\0';
    return result;
}

struct wait_text open_object__text(const struct open_object *object)
{
    struct wait_text result = { "" };
    if (object->kind == FILE_SOCKET)
        return socket_text(object);
    if (object->kind == FILE_PIPE)
        SET(result, "pipe:[%llu]", object->inode);
    else if (object->kind != FILE_NONE)
        return path_text(object);
    return result;
}
