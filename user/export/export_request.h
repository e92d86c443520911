// One HTTP request that an exporter has encoded.
#pragma once

#include "base/buffer.h"

struct export_request {
    char *subject;          // what it holds, for messages: "shop.cart"
    char *path;             // with its query, after the server's URL
    const char *headers[2]; // borrowed from the encoder
    unsigned timeout_s;     // 0 for none
    struct buffer body;
};

typedef ARRAY(struct export_request) export_request_array;

static inline void export_request__free(struct export_request *request)
{
    free(request->subject);
    free(request->path);
    buffer__free(&request->body);
}
