// weft's mirror of the agent's method cache. It turns a slot and a bytecode index into a frame.
#pragma once

#include "agent/protocol.h"
#include "agent_client/record_reader.h"

#define MARKER_UNNAMED MARKER_BROKEN("unnamed method")

struct method_slots;

struct method_slots *method_slots__new(struct dictionary *dict);
void method_slots__free(struct method_slots *slots);

// Reads a WIRE_METHOD. False if it is malformed.
bool method_slots__define(struct method_slots *slots, struct record_reader *reader);
// Returns a marker frame if the slot is empty.
const struct frame *method_slots__frame(struct method_slots *slots, struct wire_frame wire);
