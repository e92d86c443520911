// Reads HotSpot's CompressedStream format, in which ScopeDescs and line number tables are stored.
#pragma once

#include "hotspot/vm_offsets.h"

struct compressed_stream {
    struct remote_mem *remote;
    uint64_t address;
    uint32_t excluded; // how many low byte values the encoding avoids: 1 from JDK 20 on, else 0
    bool failed;
};

static inline struct compressed_stream compressed_stream__at(struct remote_mem *remote,
                                                             const struct vm_offsets *offsets, uint64_t address)
{
    return (struct compressed_stream){ remote, address, offsets->release >= JDK_STREAMS_WITHOUT_ZERO, false };
}

static inline uint8_t compressed_stream__byte(struct compressed_stream *stream)
{
    uint8_t byte = 0;
    stream->failed |= !remote_mem__read(stream->remote, stream->address++, &byte, 1);
    return byte;
}

// Reads an UNSIGNED5 number: up to five bytes, each worth 64 times the one before. A byte below 192 is the last.
static inline uint32_t compressed_stream__number(struct compressed_stream *stream)
{
    uint32_t number = 0;
    for (int i = 0; i < 5; i++) {
        uint32_t byte = compressed_stream__byte(stream);
        number += (byte - stream->excluded) << 6 * i;
        if (byte < 192)
            break;
    }
    return number;
}

static inline int32_t compressed_stream__signed(struct compressed_stream *stream)
{
    uint32_t zigzag = compressed_stream__number(stream);
    return (int32_t)(zigzag >> 1 ^ -(zigzag & 1));
}
