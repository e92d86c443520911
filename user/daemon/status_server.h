// Serves /healthz and /metrics, and nothing else, from a thread of its own.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

struct status_server;

// `address` is HOST:PORT, [IPV6]:PORT, PORT for loopback, or :PORT for every address. Port 0 takes a free one.
int status_server_check(const char *address, struct error *error);
// The address has passed that check.
int status_server__start(const char *address, struct status_server **result, struct error *error);
void status_server__free(struct status_server *server);
// As it was bound, such as 127.0.0.1:7466. Borrowed.
const char *status_server__address(const struct status_server *server);

// Takes over the text of /metrics. /healthz passes until `healthy_until_ns`, so a daemon that is stuck fails it.
void status_server__publish(struct status_server *server, struct buffer *metrics, uint64_t healthy_until_ns);
