// Chooses where lock events come from: BPF if this user and kernel allow it, and otherwise the agent.
#pragma once

#include "recorder/recorder.h"

// Call it once the options are parsed. With `by_annotation`, a pod may ask for locks even if the options do not.
void choose_lock_source(struct recorder_options *options, bool by_annotation);
