// A helper process that cleans up if weft is killed, since nothing in weft itself runs after SIGKILL. The helper waits
// on a socket whose other end only weft has, and acts when that end closes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

// Runs in a copy of a multithreaded process, so it may only make async-signal-safe calls. `fd` is the helper's copy of
// the one descriptor that was kept open for it.
typedef void cleanup_function(int fd, const void *state);

// A zeroed helper is not running.
struct cleanup_helper {
    pid_t pid;
    int socket;
};

// Starts a process called `name`, with the calling thread's ids and with all signals blocked. Once weft is gone, it
// calls `clean` on its own copy of `state`, which has `size` bytes. Returns 0 or -errno.
int cleanup_helper__start(struct cleanup_helper *helper, const char *name, cleanup_function *clean, int fd,
                          const void *state, size_t size);
// Replaces the helper's copy of the state, all at once. Returns false, with errno set, if the helper is gone.
bool cleanup_helper__update(const struct cleanup_helper *helper, const void *state, size_t size);
// Ends the helper without a call to `clean`. Accepts one that is not running.
void cleanup_helper__stop(struct cleanup_helper *helper);
