// The agent's shared library, which is embedded in weft's executable and written to a file for a JVM to load.
#pragma once

#include <stdbool.h>

#include "agent/protocol.h"
#include "base/error.h"

#define AGENT_FILE_NAME "libweft-agent.so"

void agent_file__build_id(uint8_t id[WIRE_BUILD_ID_BYTES]);

// Creates `name`, which must not exist, readable by all. Leaves nothing on failure.
int agent_file__write(int dir, const char *name);

// Whether the ELF file `fd` is for another CPU or word size. False if that cannot be read.
bool agent_file__arch_differs(int fd);

// Where the build or `make install` has put the library, judging by where weft is. The caller frees it.
char *agent_file__installed(void);

// Writes a permanent copy, for -agentpath: a JVM does not start if that file is missing, and may be handed the option
// by its parent long after weft has gone. The copy is in /var/cache/weft for root, and otherwise in the user's cache
// directory. The caller frees `*path`.
int agent_file__publish(char **path, struct error *error);
