// weft's client for the agent in one JVM. It finds or loads the agent, and turns the agent's records into events.
#pragma once

#include "attach/request.h"
#include "base/workers.h"
#include "bpf/records.h"
#include "host/target.h"
#include "model/process_sink.h"

struct agent_client;
struct unwinder;

enum agent_state {
    CLIENT_CONNECTING, // waiting for the JVM to start, or attaching
    CLIENT_RUNNING,
    CLIENT_STOPPING,
    CLIENT_STOPPED, // also while another recording has taken the agent over
    // The client has reported the cause once, as a warning and as the process's setting "agent". If the cause may pass,
    // it tries again.
    CLIENT_FAILED,
};

// Borrows `target`, which has libjvm mapped, `emitter` and `attachers`. Nothing here blocks: attach runs on a worker.
struct agent_client *agent_client__new(struct target *target, struct process_sink *emitter,
                                       const struct agent_request *request, struct workers *attachers);
// May be called in any state. An agent that is still running is told to stop.
void agent_client__free(struct agent_client *client);

// Advances the connection, sends the agent a heartbeat, and drains the ring. Call it at least ten times a second, and
// once more after the target has ended.
enum agent_state agent_client__poll(struct agent_client *client, uint64_t now_ns);
// Whether the agent ever began to record. A short JVM can be over within one poll.
bool agent_client__has_run(const struct agent_client *client);
// Whether a garbage collection has begun lately, after which classes and code may vanish.
bool agent_client__needs_fast_poll(const struct agent_client *client);
// Whether the agent writes so fast that it should be polled more often.
bool agent_client__is_filling(const struct agent_client *client);
// Lets the agent send copies of stacks, which `unwinder` walks. It must outlive the client's last poll.
void agent_client__use_unwinder(struct agent_client *client, struct unwinder *unwinder);
// Bytes of Java heap as last heard, or 0.
void agent_client__heap(const struct agent_client *client, uint64_t *used, uint64_t *committed);

// Emits a heap snapshot: every live object, all at `now_ns`. `last` marks the end of a file or upload. Works after the
// JVM has died.
void agent_client__emit_live_objects(struct agent_client *client, uint64_t now_ns, bool last);
// Asks for the final snapshot (a collection and root paths, if requested) and for the agent to go idle. Poll until it
// is no longer CLIENT_STOPPING, which has a time limit.
void agent_client__stop(struct agent_client *client);

// For `java_stacks`: takes over a sample whose stack ends at the first Java frame, and gives it to `sink` now or
// later, with the Java frames if the agent can give them.
void agent_client__complete_sample(struct agent_client *client, const struct event *sample,
                                   const struct snapshot *snapshot, struct event_sink sink);
