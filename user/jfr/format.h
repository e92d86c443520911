// The fixed parts of the JFR file format, which no metadata describes: the chunk header, record types and string tags.
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>

#define JFR_MAGIC "FLR" // with its NUL

// The header of a chunk. Every number in it is big-endian.
struct __attribute__((packed)) jfr_header {
    char magic[4];
    uint16_t major, minor;
    uint64_t size;                      // of the chunk, with this header
    uint64_t last_checkpoint, metadata; // from the chunk's start
    uint64_t start_ns, duration_ns;
    uint64_t start_ticks, ticks_per_second;
    uint8_t state;
    uint8_t unused[2];
    uint8_t flags;
};

// The states between these two count the flushes of a chunk that is still growing.
enum { JFR_STATE_FINISHED = 0, JFR_STATE_UPDATING = 255 };
enum { JFR_FLAG_VARINTS = 1, JFR_FLAG_LAST_CHUNK = 2 };

enum { JFR_RECORD_METADATA, JFR_RECORD_CHECKPOINT };
enum { JFR_CHECKPOINT_FLUSH = 1 };

enum jfr_string_tag { JFR_TAG_NULL, JFR_TAG_EMPTY, JFR_TAG_POOL, JFR_TAG_UTF8, JFR_TAG_UTF16, JFR_TAG_LATIN1 };

// "Not available", in a long and in an int.
#define JFR_NO_LONG ((uint64_t)INT64_MIN)
#define JFR_NO_INT ((uint32_t)INT32_MIN)
