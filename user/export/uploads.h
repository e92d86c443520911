// Splits a chunk into what Pyroscope wants: a self-contained recording for each container, and one for the host.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct upload {
    char *service;
    struct buffer labels; // key=value, each followed by a comma
    unsigned hz;          // Pyroscope turns samples into time by this alone
    struct buffer body;
};

struct uploads {
    uint64_t start_ns, end_ns;
    ARRAY(struct upload) all; // in the same order whenever the same chunk is split
};

// The caller frees `uploads`, also after a failure.
int uploads__split(struct uploads *uploads, int dir, uint64_t start_ns, struct error *error);
void uploads__free(struct uploads *uploads);

// Appends key=value and a comma. The value's characters that have a meaning in Pyroscope's syntax become _.
void upload_put_label(struct buffer *labels, const char *key, const char *value);
