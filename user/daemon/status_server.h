// The daemon's HTTP server. It serves /healthz and /metrics, and nothing else, from a thread of its own.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

struct status_server;

// Checks the syntax of `address`: HOST:PORT, [IPV6]:PORT, PORT for loopback, or :PORT for every address. Port 0 picks a
// free port.
int status_server_check(const char *address, struct error *error);
// `address` must have passed status_server_check.
int status_server__start(const char *address, struct status_server **result, struct error *error);
void status_server__free(struct status_server *server);
// Returns the bound address, such as 127.0.0.1:7466. The string is borrowed.
const char *status_server__address(const struct status_server *server);

// Takes over the text of /metrics. /healthz succeeds until `healthy_until_ns`, so it fails if the daemon is stuck.
void status_server__publish(struct status_server *server, struct buffer *metrics, uint64_t healthy_until_ns);
