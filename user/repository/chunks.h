// Names, lists and opens a repository's files. Each holds one JFR chunk and is named after its start time. Other files
// in the directory are ignored.
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "jfr/format.h"
#include "jfr/reader.h"

#define DEFAULT_REPOSITORY "/var/lib/weft"
#define MAX_SEAM_NS (100 * MILLISECOND) // between two chunks that count as adjoining

// 20260102T030405.000000006Z.jfr
struct chunk_name {
    char text[48];
};

struct chunk_name chunk_name(uint64_t start_ns);

typedef ARRAY(uint64_t) chunk_starts;

// Replaces `starts` with the start times of the directory's chunks, oldest first.
int chunks_list(int dir, chunk_starts *starts);
// Returns a descriptor or -errno: -EBADMSG if the header is invalid or the file is shorter than the header says.
int chunk_open(int dir, uint64_t start_ns, int flags, struct jfr_header *header);

static inline uint64_t chunk_end_ns(const struct jfr_header *header)
{
    return be64toh(header->start_ns) + be64toh(header->duration_ns);
}

// Passes the events that have been written to the chunk so far to `sink`.
int chunk_read(int fd, uint64_t start_ns, struct dictionary *dict, struct event_sink sink, struct error *error);
