// The names of containers and pods, from the files that the kubelet and the runtimes keep. No socket is asked.
#pragma once

#include "host/container_info.h"

#define CONTAINER_ID_DIGITS 64

// Fills in what it finds under `root` for the placement's ids. False if a name is still missing.
bool container_find_names(const char *root, struct container_info *container_info);
