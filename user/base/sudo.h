// Finds the user who ran `sudo weft`. That user owns the files that weft writes, and the recorded command runs as them.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Returns false, and sets nothing, unless weft runs as root on behalf of another user.
bool sudo_find_user(uid_t *user, gid_t *group);
// Gives a new file to the sudo user, who can then make reports from it without privilege.
void sudo_hand_over(int fd);
