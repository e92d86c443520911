// Estimates the memory that the JVM keeps, for the rest of its life, for the jmethodIDs that the agent's stack traces
// have made it create.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/jvmti_call.h"

// Call it before a session takes any stack. The count carries over from this agent's earlier sessions.
void jmethodid_budget__start(void);
// Any thread may call these two.
void jmethodid_budget__note(const jvmtiFrameInfo *frames, jint count);
bool jmethodid_budget__exceed(uint64_t bytes);
