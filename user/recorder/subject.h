// One target while it is recorded, with all that serves it: its feed, unwinder, agent and records.
#pragma once

#include "host/program.h"
#include "recorder/batch.h"

// What a subject is known by and how it is recorded. A fork or an exec passes it on.
struct terms {
    struct program_name name;
    struct placement placement;
    struct agent_request agent;
    uint64_t start_ns;   // when weft first knew of the process
    bool follow;         // its children are recorded too
    bool name_in_stacks; // they get an outermost frame that names it
    bool asked_for;      // the user named this very process
    bool before_command; // it is still weft's own child
    bool is_lone_fork;   // it has started no thread since, so a libjvm that it has is only its parent's
    bool needs_entry;    // BPF samples it only with an entry in its map
};

struct subject;

// Takes over `target`.
struct subject *subject__new(struct wiring *wiring, struct target *target, const struct terms *terms);
void subject__free(struct subject *subject);

struct target *subject__target(const struct subject *subject);
const struct terms *subject__terms(const struct subject *subject);
bool subject__is_jvm(const struct subject *subject);
// Borrowed. NULL if it has ended, or has no memory controller.
struct cgroup_memory *subject__cgroup(struct subject *subject);
// For a selector's new answer.
void subject__revise(struct subject *subject, const struct placement *placement, const struct agent_request *agent);

// Whether the record is from this very program in this very process. The first one decides.
bool subject__owns(struct subject *subject, const struct record *record);
void subject__take(struct subject *subject, const struct record *record, const struct thread *waker);
const struct thread *subject__thread(struct subject *subject, uint32_t tid, const char *os_name);
void subject__thread_began(struct subject *subject, uint32_t tid);
void subject__thread_ended(struct subject *subject, uint32_t tid, uint64_t time_ns);

enum attention {
    ATTENTION_NONE, // until something happens to it
    ATTENTION_SOON,
    ATTENTION_HASTE,
};

// Acts on new mappings, walks the records that it has taken and polls the agent.
enum attention subject__work(struct subject *subject, enum retry retry, uint64_t now_ns);
// Whether it is getting ready for samples, has some that wait, or has an agent that is connecting or being stopped.
bool subject__is_busy(const struct subject *subject);

// What is due before each flush, and what after a new chunk has begun.
void subject__settle(struct subject *subject, uint64_t now_ns, bool end_of_chunk);
void subject__begin_chunk(struct subject *subject, uint64_t now_ns);
// For when the end of some wait was lost.
void subject__forget_sleepers(struct subject *subject, uint64_t now_ns);
// It has exited, run another program, or is no longer wanted. Work on it until it is not busy.
void subject__end(struct subject *subject, uint64_t time_ns);
