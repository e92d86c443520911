// The memory that the JVM keeps, for the rest of its life, for the jmethodIDs that the agent's stacks brought about.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/jvmti_call.h"

// Before any stack of a session is taken. What earlier sessions counted still counts.
void jmethodid_budget__start(void);
// Any thread may call these two.
void jmethodid_budget__note(const jvmtiFrameInfo *frames, jint count);
bool jmethodid_budget__exceed(uint64_t bytes);
