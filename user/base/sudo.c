#include "base/sudo.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"

static bool read_id(const char *variable, uint64_t min, uint64_t *id)
{
    const char *text = getenv(variable);
    return text && parse_count(text, min, UINT32_MAX - 1, id, &(struct error){ 0 }) == 0;
}

bool sudo_find_user(uid_t *user, gid_t *group)
{
    uint64_t user_id, group_id;
    if (geteuid() != 0 || !read_id("SUDO_UID", 1, &user_id) || !read_id("SUDO_GID", 0, &group_id))
        return false;
    *user = user_id;
    *group = group_id;
    return true;
}

void sudo_hand_over(int fd)
{
    uid_t user;
    gid_t group;
    if (sudo_find_user(&user, &group) && fchown(fd, user, group) != 0)
        log_debug("the output stays root's: %m");
}
