// Probes on functions of user space. A probe is a breakpoint in the code, so it is put only into the targets, as each
// of them maps the library. Workers put probes in and take them out.
#pragma once

#include "capture/event_name.h"
#include "host/target.h"

struct bpf_program;
struct uprobes;

// Is told why a probe is missing from some target, once for each reason.
struct probe_listener {
    void (*on_missing)(void *context, uint32_t record_type, const char *reason);
    void *context;
};

struct uprobes *uprobes__new(const struct bpf_program *program);
void uprobes__free(struct uprobes *uprobes);

// `event` is borrowed.
void uprobes__add(struct uprobes *uprobes, const struct named_event *event, uint32_t record_type);
// Starts to put in the probes that the target lacks. With `everywhere` they go into all processes that map the same
// file. One that has failed is not tried again for this process, unless the file changes.
void uprobes__place(struct uprobes *uprobes, const struct target_view *target, bool everywhere);
// Waits for that, and returns the first failure.
int uprobes__wait(struct uprobes *uprobes, struct error *error);
void uprobes__remove(struct uprobes *uprobes, pid_t pid);

// Call it at every step, since a writer to a probed file waits for it. With `last`, the listener also hears of probes
// whose library no target ever mapped.
void uprobes__poll(struct uprobes *uprobes, struct probe_listener listener, bool last);
// How often since the last call a probe has made way for a writer.
uint64_t uprobes__take_interruptions(struct uprobes *uprobes);
