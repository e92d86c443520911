// Builds the constant pools of the JFR chunk that is being written. Events refer to stacks, threads and strings by id,
// and each chunk must define every id that it uses. The functions that take an object return its id, or 0 for NULL. The
// first time in a chunk, they also define the object and all that it refers to.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "jfr/schema.h"

struct tick_shift {
    uint64_t from_ns;
    int64_t ns;
};

struct constants {
    struct pending_pool {
        struct buffer entries; // since the last checkpoint
        uint64_t count;
        struct map defined; // the ids that the chunk has defined
    } pools[JFR_POOLS_END];
    struct map packages;   // the hash of a name -> its id
    struct map path_nodes; // the hash of a part of a root path -> its id
    uint32_t last_node_id;
    size_t pending_bytes;
    uint32_t pool_offset; // see jfr_schema__file_id
    // The offsets that turn a time into a tick, oldest first. A time from before a jump of the clock keeps its old
    // offset, because readers identify a process or an object by the time at which it began.
    ARRAY(struct tick_shift) tick_shifts;
};

// The nodes of paths to GC roots are not interned, so they get their ids here, counting from `first_node_id`.
void constants__init(struct constants *constants, uint32_t first_node_id);
void constants__free(struct constants *constants);
void constants__begin_chunk(struct constants *constants);

uint64_t constants__ticks(const struct constants *constants, uint64_t time_ns);

uint64_t constants__symbol(struct constants *constants, const struct symbol *symbol);
uint64_t constants__type(struct constants *constants, const struct type *type);
uint64_t constants__stack(struct constants *constants, const struct stack *stack);
uint64_t constants__process(struct constants *constants, const struct process *process);
uint64_t constants__thread(struct constants *constants, const struct thread *thread);
// The OldObject of an EVENT_LIVE, with the chain of its referrers.
uint64_t constants__object(struct constants *constants, const struct event *event);
uint64_t constants__root(struct constants *constants, const struct root_path *path);

// Moves what was defined since the last call to `out`, as the pools of a checkpoint.
void constants__put(struct constants *constants, struct buffer *out);
