// Sends an event together with the calling thread's stack.
#pragma once

#include "agent/ring_writer.h"

struct sample {
    enum wire_type type;
    struct wire_sample head; // but for the thread and the depth
    struct class_name class;
    // If set, called under the channel's lock when the sample is sure to be sent. May still change `head`.
    // `site` is the same for samples with the same stack and class.
    void (*on_sending)(struct sample *sample, uint32_t site);
};

// Counts the loss if it cannot. Frees the class's signature.
void sample__send(JNIEnv *jni, struct sample *sample);
