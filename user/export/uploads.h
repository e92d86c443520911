// Splits a chunk into what Pyroscope wants: self-contained profiles of one container each, or of the rest of the host,
// that are small enough for its default limits.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct upload {
    char *service;
    struct buffer labels; // key=value, each followed by a comma
    const char *format;   // "jfr" or "pprof"
    uint64_t start_ns, end_ns;
    unsigned hz; // Pyroscope turns samples into time by this alone
    struct buffer body;
    struct buffer label_table; // goes with JFR whose events have labels; otherwise empty
};

struct uploads {
    ARRAY(struct upload) all; // in the same order whenever the same chunk is split
};

// The caller frees `uploads`, also after a failure.
int uploads__split(struct uploads *uploads, int dir, uint64_t start_ns, struct error *error);
void uploads__free(struct uploads *uploads);

// Appends key=value and a comma. The value's characters that have a meaning in Pyroscope's syntax become _.
void upload_put_label(struct buffer *labels, const char *key, const char *value);
