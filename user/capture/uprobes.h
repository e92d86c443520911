// Probes on functions of user space. A probe is a breakpoint in the code, so it is put only into the targets, as each
// of them maps the library.
#pragma once

#include "capture/event_name.h"
#include "host/target.h"

struct bpf_program;
struct uprobes;

struct uprobes *uprobes__new(const struct bpf_program *program);
// Warns of each probe whose library no target ever mapped.
void uprobes__free(struct uprobes *uprobes);

// `event` is borrowed.
void uprobes__add(struct uprobes *uprobes, const struct named_event *event, uint32_t record_type);
// Puts in the probes that the target lacks. With `everywhere` they go into all processes that map the same file.
// A probe that fails in one file is not tried there again.
int uprobes__place(struct uprobes *uprobes, const struct target_view *target, bool everywhere, struct error *error);
void uprobes__remove(struct uprobes *uprobes, pid_t pid);
