// The census's books: each pid's holders in order of time, and which of them need work. The census decides who is in.
#pragma once

#include "base/map.h"
#include "recorder/subject.h"

// A subject's place in its pid's history.
struct member {
    struct subject *subject;
    pid_t pid;
    uint64_t since_ns;
    uint64_t adopted_ns; // when it was read from /proc, which shows all changes before that; else 0
    uint64_t ended_ns;
    struct member *earlier, *later;
    size_t index; // in `all`
    bool listed;  // in `listed`
};

// Zeroed but for its wiring, it is empty.
struct roster {
    struct wiring *wiring;
    struct map latest; // by pid
    ARRAY(struct member *) all, listed;
};

void roster__free(struct roster *roster);

// Takes over the target, and buries the pid's last holder.
struct member *roster__enter(struct roster *roster, struct target *target, const struct terms *terms,
                             uint64_t since_ns);
// It is recorded no longer, and is freed once its last records are through.
void roster__stop(struct roster *roster, struct member *member, uint64_t time_ns);
// The same, because its program is gone, by exit or exec.
void roster__bury(struct roster *roster, struct member *member, uint64_t time_ns);

// Each may give NULL.
static inline struct member *roster__latest(const struct roster *roster, uint32_t pid)
{
    return map__get(&roster->latest, pid);
}
struct member *roster__living(const struct roster *roster, pid_t pid);
struct member *roster__holder_at(const struct roster *roster, uint32_t pid, uint64_t time_ns);

// A member stays listed for as long as it needs attention.
void roster__list(struct roster *roster, struct member *member);
enum attention roster__work(struct roster *roster, enum retry retry, uint64_t now_ns);
bool roster__is_busy(const struct roster *roster);
