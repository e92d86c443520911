#include "unwind/frozen.h"

#include "hotspot/conventions.h"
#include "model/frames.h"

#define CONTINUATION "jdk/internal/vm/Continuation"
#define CHUNK_ADDRESS 4096 // where a chunk's copy is taken to lie; any address does

struct chunk_walk {
    struct pc_cache *cache;
    const struct epoch_stamp *stamp;
    struct unwind_state state; // its `stack` is the present chunk
    size_t first_depth;
    bool starts_at_call; // the first frame is a Java method that is calling another
};

// Reads a slot that holds an offset in words from `base`.
static bool relative(const struct stack_bytes *chunk, uint64_t base, int slot, uint64_t *address)
{
    uint64_t words = 0;
    bool is_read = stack_bytes__word(chunk, base + (int64_t)slot * WORD, &words);
    *address = base + words * WORD;
    return is_read;
}

// Finds the code of the frame whose return address is below `sp`. A compiled frame starts at `own_sp`.
static struct pc_info *code_at(struct chunk_walk *walk, uint64_t sp, uint64_t own_sp)
{
    const struct stack_bytes *chunk = &walk->state.stack;
    struct pc_info *pc_info;
    uint64_t pc;
    if (!stack_bytes__word(chunk, sp - WORD, &pc) ||
        !blobs__contain(walk->cache->sources.jvm->code.blobs, code_address(pc)) ||
        pc_cache__find(walk->cache, code_address(pc), false, walk->stamp, true, &pc_info))
        return NULL;
    if (pc_info->kind != PC_DEOPTIMIZED)
        return pc_info;
    const struct blob *blob = pc_info->blob;
    if (!stack_bytes__word(chunk, own_sp + blob->original_pc_offset, &pc) || pc <= blob->code || pc >= blob->code_end ||
        pc_cache__find(walk->cache, pc, false, walk->stamp, true, &pc_info))
        return NULL;
    return pc_info;
}

// Returns whether the frames end exactly at the chunk's bottom. The steps are those of StackChunkFrameStream.
static bool walk_chunk(struct chunk_walk *walk)
{
    struct unwind_state *state = &walk->state;
    const struct stack_bytes *chunk = &state->stack;
    // An interpreted callee moves its caller's sp, to make room for its locals. `own_sp` is from before that.
    uint64_t sp = chunk->address + 2 * WORD, own_sp = sp, bottom = chunk->address + chunk->size;
    while (state->depth <= state->max_depth) {
        const struct pc_info *pc_info = code_at(walk, sp, own_sp);
        if (!pc_info || !pc_info->blob)
            return false;
        bool is_at_call = (pc_info->flags & PC_CALLS_JAVA) && pc_info->blob->kind != BLOB_NATIVE_METHOD;
        if (state->depth == walk->first_depth)
            walk->starts_at_call = is_at_call;
        else if (!is_at_call)
            return false;

        if (pc_info->blob->kind == BLOB_INTERPRETER) {
            uint64_t fp, locals;
            if (!relative(chunk, sp - 2 * WORD, 0, &fp) || fp < sp || !relative(chunk, fp, SLOT_LOCALS, &locals) ||
                !relative(chunk, fp, SLOT_CALLER_SP, &own_sp))
                return false;
            unwind_state__move(state, 0, sp, fp, true);
            if (jvm__name_interpreted(walk->cache->sources.jvm, state, walk->stamp))
                return false;
            sp = fp + 2 * WORD;
            if (locals + WORD >= bottom)
                return sp <= bottom;
        } else {
            if (pc_info->blob->frame_bytes <= 0 || pc_info->depth == 0 || own_sp + pc_info->blob->frame_bytes <= sp)
                return false;
            for (uint32_t i = 0; i < pc_info->depth; i++)
                unwind_state__add(state, pc_info->frames[i]);
            state->unnamed |= (pc_info->flags & PC_UNNAMED) != 0;
            sp = own_sp += pc_info->blob->frame_bytes;
            if (sp + 2 * WORD >= bottom)
                return sp <= bottom;
        }
    }
    return true;
}

static void add_marker(const struct pc_cache *cache, struct unwind_state *state)
{
    unwind_state__add(state, dictionary__marker(cache->sources.dict, MARKER_FROZEN));
    state->unnamed = true;
}

// Walks the chunks after the frames that `state` has. A chunk that does not check out adds nothing but a marker, and so
// does a list that ends before the thread's first frame.
static struct chunk_walk walk_chunks(struct pc_cache *cache, const struct snapshot *snapshot,
                                     const struct epoch_stamp *stamp, const struct unwind_state *state)
{
    struct chunk_walk walk = { cache, stamp, *state, .first_depth = state->depth };
    const struct stack_bytes all = { 0, snapshot__frozen(snapshot), cache->sources.jvm ? snapshot->frozen_size : 0 };
    uint64_t size;
    for (uint64_t at = 0; stack_bytes__word(&all, at, &size) && size <= all.size - at - WORD; at += WORD + size) {
        size_t depth = walk.state.depth;
        walk.state.stack = (struct stack_bytes){ CHUNK_ADDRESS, all.bytes + at + WORD, size };
        if (size > 0 && !walk_chunk(&walk)) {
            walk.state.depth = depth;
            break;
        }
    }
    size_t depth = walk.state.depth;
    if (depth == state->depth ||
        (depth <= state->max_depth && !frame__is_method(state->frames[depth - 1], CONTINUATION, "enter")))
        add_marker(cache, &walk.state);
    return walk;
}

void frozen_add_all(struct pc_cache *cache, const struct snapshot *snapshot, const struct epoch_stamp *stamp,
                    struct unwind_state *state)
{
    struct chunk_walk walk = walk_chunks(cache, snapshot, stamp, state);
    state->depth = walk.state.depth;
    state->unnamed = walk.state.unnamed;
}

void frozen_add_callers(struct pc_cache *cache, const struct snapshot *snapshot, const struct epoch_stamp *stamp,
                        bool at_barrier, struct unwind_state *state)
{
    // While frames are being thawed, some may be neither in a chunk nor on the stack.
    if (!at_barrier)
        add_marker(cache, state);
    size_t first = state->depth;
    struct chunk_walk walk = walk_chunks(cache, snapshot, stamp, state);
    if (first >= state->max_depth || walk.state.depth > state->max_depth) {
        state->depth = walk.state.depth;
        return;
    }
    const struct frame **frames = state->frames;
    if (!at_barrier && frame__is_marker(frames[first]))
        return;

    // After a freeze, and until the thread has left the stack, its newest frames are in both places. The chunk then
    // starts at the yield, or at a monitor. Otherwise it starts at the call of the oldest frame on the stack.
    if (at_barrier && frame__is_method(frames[first], CONTINUATION, "yield0")) {
        size_t same = 0;
        while (same < first && frames[same]->method != frames[first]->method)
            same++;
        // If yield0 is not on the stack, it called the frames that are.
        memmove((void *)(frames + same), (const void *)(frames + first), (walk.state.depth - first) * sizeof(*frames));
        walk.state.depth -= first - same;
    } else if (at_barrier && !walk.starts_at_call) {
        add_marker(cache, state);
        return;
    }
    state->depth = walk.state.depth;
    state->unnamed = walk.state.unnamed;
}

size_t depth_without_carrier(const struct frame *const *frames, size_t depth)
{
    for (size_t i = depth; i-- > 2;) {
        if (frame__is_method(frames[i], "java/lang/VirtualThread", "runContinuation") &&
            frame__is_method(frames[i - 2], CONTINUATION, "enterSpecial"))
            return i > 2 && frame__is_method(frames[i - 3], CONTINUATION, "enter") ? i - 2 : i - 1;
    }
    return depth;
}
