// Walks the stacks that the agent copies for allocation samples, and decides when it may send copies.
//
// A stack from JVMTI is named at once, and a copy only when weft gets to it. So copies are wanted only where they save
// much and risk little: from a warm JVM that sends many samples and has not unloaded classes lately. Some samples come
// both ways, and copies are trusted only as long as the two agree.
#pragma once

#include "agent/protocol.h"
#include "agent_client/decoder_context.h"
#include "agent_client/record_reader.h"

struct stack_copies;

// Borrows `decoding`.
struct stack_copies *stack_copies__new(const struct decoder_context *decoding);
void stack_copies__free(struct stack_copies *copies);

// Samples are cheaper to walk in a batch. So each wire_stack_copy is first added, then all are walked, and then each is
// taken, in the same order.
void stack_copies__add(struct stack_copies *copies, struct record_reader reader, uint64_t now_ns);
// Returns an upper bound on the bytes of stacks that are new to the dictionary.
size_t stack_copies__walk(struct stack_copies *copies);
// Returns false if the record is malformed.
bool stack_copies__take(struct stack_copies *copies, struct record_reader reader);

// Returns the stack of an allocation sample. `sent` is made of the sample's own frames.
const struct stack *stack_copies__resolve(struct stack_copies *copies, const struct wire_sample *sample,
                                          const struct stack *sent, uint64_t now_ns);

// What to ask of the agent from now on.
enum wire_copying stack_copies__wanted(struct stack_copies *copies, uint64_t now_ns);
