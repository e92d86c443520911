// Sends an allocation or lock event together with the calling thread's stack trace.
#pragma once

#include "agent/ring_writer.h"
#include "agent/spans.h"
#include "agent/threads.h"

struct sample {
    enum wire_type type;
    struct wire_sample head; // sample__send fills in the thread and the depth
    struct class_name class;
    bool may_copy;                   // the stack may be sent as a copy; `site` is then 0
    struct virtual_identity mounted; // sample__send fills in this and the next
    struct current_span span;
    // If set, it is called under the ring's lock once the sample is sure to be sent, and may still change `head`.
    // `site` is a hash of the stack and the class.
    void (*on_sending)(struct sample *sample, uint32_t site);
};

// Counts a loss if the sample cannot be sent. Frees the class's signature. `thread` is the calling one.
void sample__send(JNIEnv *jni, jthread thread, struct sample *sample);
