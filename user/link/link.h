// The collector's side of the agent in one JVM: finds or loads it, and turns what it sends into events.
#pragma once

#include "base/workers.h"
#include "bpf/records.h"
#include "host/target.h"
#include "link/request.h"
#include "profile/feed.h"

struct link;

enum link_state {
    LINK_CONNECTING, // waiting for the JVM to start, or attaching
    LINK_RUNNING,
    LINK_STOPPING,
    LINK_STOPPED, // also while another recording has taken the agent over
    // It has said why, once, as a warning and as the process's setting "agent". If the cause may pass, it tries again.
    LINK_FAILED,
};

// Borrows `target`, which has libjvm mapped, `feed` and `attachers`. Nothing here blocks: attach runs on a worker.
struct link *link__new(struct target *target, struct feed *feed, const struct agent_request *request,
                       struct workers *attachers);
// May be called in any state. An agent that is still running is told to stop.
void link__free(struct link *link);

// Moves the connection on, shows the agent that the collector lives, and drains its ring. Call it at least ten
// times a second, and once more after the target has ended.
enum link_state link__poll(struct link *link, uint64_t now_ns);
// Whether the agent ever began to record. A short JVM can be over within one poll.
bool link__has_run(const struct link *link);
// Whether a garbage collection has begun lately, after which classes and code may vanish.
bool link__in_haste(const struct link *link);
// Bytes of Java heap as last heard, or 0.
void link__heap(const struct link *link, uint64_t *used, uint64_t *committed);

// Emits every survivor, all at `now_ns`. `last` is for the end of a file or upload. Works after the JVM has died.
void link__emit_survivors(struct link *link, uint64_t now_ns, bool last);
// Asks for the last look (a collection and root paths, if requested) and for the agent to go idle. Poll until it is
// no longer LINK_STOPPING, which has a time limit.
void link__stop(struct link *link);

// For `java_stacks`: takes over a sample whose stack ends at the first Java frame, and gives it to `sink` now or
// later, with the Java frames if the agent can give them.
void link__complete_sample(struct link *link, const struct event *sample, const struct snapshot *snapshot,
                           struct event_sink sink);
