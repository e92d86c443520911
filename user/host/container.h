// Looks up the names of containers and pods in the files that the kubelet and the container runtimes keep. It does not
// connect to any runtime's socket.
#pragma once

#include "host/container_info.h"

#define CONTAINER_ID_DIGITS 64

// Fills in the names that it finds under `root` for the ids in `container_info`. Returns false if one is still missing.
bool container_find_names(const char *root, struct container_info *container_info);

// Whether the pod's name is so long that the kubelet may have cut too much of the container's id off its log link.
bool container_may_lack_link(const struct container_info *container_info);
// Finds the container's name in the /proc/PID/mountinfo of one of its processes: the kubelet mounts a file for the
// termination message into every container.
bool container_name_from_mounts(const char *mountinfo, struct container_info *container_info);
