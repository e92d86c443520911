// Finds what the holder of a lock was doing while another thread waited for it, by joining each wait with the holder's
// own samples from that time. Those samples may come before or after the wait in the file. So a bounded number of
// recent samples and waits is kept, and they are joined whenever either list is full.
#pragma once

#include "report/waits.h"

struct holders {
    struct dictionary *dict;
    ARRAY(struct activity) recent;
    ARRAY(struct held_wait) waiting;
};

struct activity {
    uint64_t thread; // identifies the thread even after it is renamed
    uint64_t start_ns, end_ns;
    const struct stack *stack;
};

struct held_wait {
    struct activity wait; // with the holder as its thread
    struct wait_group *group;
};

// Takes an event that shows what its thread was doing; see KIND_SHOWS_HOLDER.
void holders__observe(struct holders *holders, const struct event *event);
void holders__add_wait(struct holders *holders, const struct event *event, struct wait_group *group);
// Joins the waits so far with the samples, and adds the result to each wait's group.
void holders__join(struct holders *holders);
void holders__free(struct holders *holders);
