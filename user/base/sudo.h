// Whoever typed `sudo weft` owns what it writes, and is the user that a command runs as.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// False, leaving both as they are, unless weft is root on behalf of another user.
bool sudo_find_user(uid_t *user, gid_t *group);
// Reports need no privilege, so whoever typed `sudo weft record` must be able to read a new file.
void sudo_hand_over(int fd);
