// What a snapshot takes from the Java heap: the id and name of the sampled thread, and for a virtual thread also its
// own id and name and its frozen frames. weft cannot read these later, since by then the thread may have ended, been
// renamed or yielded again. These are global functions, so the verifier checks each of them once.
#pragma once

#include "sample_params.h"

// The sizes of a stack together with its chunks. The larger one is used only while the ring has plenty of room.
#define USUAL_CHUNK_ROOM (32 << 10)
#define MAX_CHUNK_ROOM (192 << 10)

// When a virtual thread yields, HotSpot copies its frames into a StackChunk on the heap, and on resuming copies back
// only the newest few. The rest stay in a list of chunks, which this walks.
struct chunk_cursor {
    __u64 next;        // a StackChunk, or 0
    __u64 address;     // of the frames in the present chunk
    __u32 size, total; // of those, and of all chunks with their headers
    __u32 pid, exec_count;
};

// Without global functions, the verifier would give up on the many paths through a load barrier.
static __always_inline bool reads_java_objects(void)
{
    return has_task_helpers;
}

// Fills in `platform` and `mounted`. Call it after copy_jvm_state.
int copy_java_threads(struct snapshot *snapshot);
// Puts the cursor before the current task's first chunk. Returns 0 if there are no frozen frames, or no room for them
// in a ring that has `used` bytes in it.
int find_chunks(const struct sample_params *params, struct chunk_cursor *cursor, __u64 used);
// Returns 0 at the end of the list, or if the chunk cannot be read.
int next_chunk(struct chunk_cursor *cursor);
