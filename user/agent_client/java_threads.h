// The table of a JVM's threads, as its agent has reported them. The agent names a thread by its "inner" tid, the one in
// the JVM's PID namespace.
#pragma once

#include "agent_client/decoder_context.h"

struct java_threads;

// Borrows `decoding`.
struct java_threads *java_threads__new(const struct decoder_context *decoding);
void java_threads__free(struct java_threads *threads);

void java_threads__name(struct java_threads *threads, uint32_t inner_tid, const struct symbol *name, uint64_t java_id,
                        uint64_t address);
void java_threads__end(struct java_threads *threads, uint32_t inner_tid, uint64_t now_ns);
// Drops the threads that ended a while ago.
void java_threads__trim(struct java_threads *threads, uint64_t now_ns);

const struct thread *java_threads__get(struct java_threads *threads, uint32_t inner_tid);
// The thread that wire_wait's `holder` stands for, or NULL.
const struct thread *java_threads__holder(struct java_threads *threads, uint64_t holder);
// Returns 0 if the agent has not reported the thread.
uint32_t java_threads__inner_tid(const struct java_threads *threads, uint32_t tid);
