#include "recorder/roster.h"

#include "base/clock.h"

#define LINGER_NS (250 * MILLISECOND) // for the records of a subject that has ended

static void remove_member(struct roster *roster, struct member *member)
{
    if (member->earlier)
        member->earlier->later = member->later;
    if (member->later)
        member->later->earlier = member->earlier;
    else if (member->earlier)
        map__put(&roster->latest, member->pid, member->earlier);
    else
        map__remove(&roster->latest, member->pid);
    roster->all.items[roster->all.count - 1]->index = member->index;
    array__swap_remove(&roster->all, member->index);
    subject__free(member->subject);
    free(member);
}

void roster__free(struct roster *roster)
{
    array__each (member, &roster->all) {
        subject__free((*member)->subject);
        free(*member);
    }
    array__free(&roster->all);
    array__free(&roster->listed);
    map__free(&roster->latest);
}

void roster__list(struct roster *roster, struct member *member)
{
    if (!member->listed)
        array__push(&roster->listed, member);
    member->listed = true;
}

void roster__stop(struct roster *roster, struct member *member, uint64_t time_ns)
{
    if (member->ended_ns)
        return;
    member->ended_ns = time_ns;
    subject__end(member->subject, time_ns);
    roster->wiring->tally.processes_now--;
    roster__list(roster, member);
}

void roster__bury(struct roster *roster, struct member *member, uint64_t time_ns)
{
    target__end(subject__target(member->subject), time_ns);
    roster__stop(roster, member, time_ns);
}

struct member *roster__enter(struct roster *roster, struct target *target, const struct terms *terms, uint64_t since_ns)
{
    struct member *member = mem_new(struct member);
    member->pid = target__view(target)->pid;
    member->since_ns = since_ns;
    member->earlier = map__get(&roster->latest, member->pid);
    if (member->earlier) {
        member->earlier->later = member;
        roster__bury(roster, member->earlier, since_ns ? since_ns : clock_now_ns());
    }
    member->subject = subject__new(roster->wiring, target, terms);
    member->index = roster->all.count;
    array__push(&roster->all, member);
    map__put(&roster->latest, member->pid, member);
    roster->wiring->tally.processes_now++;
    roster__list(roster, member);
    return member;
}

struct member *roster__living(const struct roster *roster, pid_t pid)
{
    struct member *member = map__get(&roster->latest, pid);
    return member && !member->ended_ns ? member : NULL;
}

struct member *roster__holder_at(const struct roster *roster, uint32_t pid, uint64_t time_ns)
{
    struct member *member = map__get(&roster->latest, pid);
    while (member && time_ns < member->since_ns)
        member = member->earlier;
    return member;
}

enum attention roster__work(struct roster *roster, enum retry retry, uint64_t now_ns)
{
    enum attention most = ATTENTION_NONE;
    size_t kept = 0;
    array__each (entry, &roster->listed) {
        struct member *member = *entry;
        enum attention attention = subject__work(member->subject, retry, now_ns);
        most = attention > most ? attention : most;
        if (attention == ATTENTION_NONE && member->ended_ns && now_ns > member->ended_ns + LINGER_NS)
            remove_member(roster, member);
        else if (attention != ATTENTION_NONE || member->ended_ns)
            roster->listed.items[kept++] = member;
        else
            member->listed = false;
    }
    roster->listed.count = kept;
    return most;
}

bool roster__is_busy(const struct roster *roster)
{
    array__each (member, &roster->listed) {
        if (subject__is_busy((*member)->subject))
            return true;
    }
    return false;
}
