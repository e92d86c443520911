// Loads those of the BPF programs that a recording needs, set up for it.
#pragma once

#include "capture/event_name.h"
#include "capture/rings.h"
#include "capture/sampling.h"

#include "programs.skeleton.h"

// `events` are the sampling's, parsed. The caller frees both results, even after a failure.
int programs_load(const struct sampling *sampling, const struct named_event *events, int poller,
                  struct programs **programs, struct rings **rings, struct error *error);
