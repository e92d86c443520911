// Looks up the names of containers and pods in the files that the kubelet and the container runtimes keep. It does not
// connect to any runtime's socket.
#pragma once

#include "host/container_info.h"

#define CONTAINER_ID_DIGITS 64

// Fills in the names that it finds under `root` for the ids in `container_info`. Returns false if one is still missing.
bool container_find_names(const char *root, struct container_info *container_info);
