// Finds what the holder of a lock was doing while another thread waited for it, among the holder's own samples.
// They come before or after the wait in a file, so the latest of both are kept and joined now and then.
#pragma once

#include "report/waits.h"

struct holders {
    struct dictionary *dict;
    ARRAY(struct activity) recent;
    ARRAY(struct held_wait) waiting;
};

struct activity {
    uint64_t thread; // a key that outlasts a change of name
    uint64_t start_ns, end_ns;
    const struct stack *stack;
};

struct held_wait {
    struct activity wait; // with the holder as its thread
    struct wait_group *group;
};

// Any event that says where a thread was.
void holders__observe(struct holders *holders, const struct event *event);
void holders__add_wait(struct holders *holders, const struct event *event, struct wait_group *group);
// Credits the activity of the waits so far to their groups.
void holders__join(struct holders *holders);
void holders__free(struct holders *holders);
