// Most steps to a caller are certain, because they use CFI or a frame of known size. The others try an unwind
// candidate, which is accepted only after two more steps have succeeded: the caller's and that of its caller. Until
// then, an error makes the walk backtrack and try the pc's next candidate.
#include "unwind/walk.h"

#include <inttypes.h>

#include "model/frames.h"
#include "unwind/frozen.h"

#define STEPS_TO_CONFIRM 2
#define MAX_STEPS_WITHOUT_FRAMES 64
#define MAX_ERRORS_LOGGED 200

static const char *const markers[UNWIND_ERR_COUNT] = {
    [UNWIND_ERR_NOT_LOADED] = MARKER_BROKEN("library not read in time"),
    [UNWIND_ERR_OFF_STACK] = MARKER_BROKEN("frame outside the stack"),
    [UNWIND_ERR_UNLOADED] = MARKER_UNLOADED,
    [UNWIND_ERR_UNSUPPORTED_JVM] = MARKER_BROKEN("Java frames not read"),
    [UNWIND_ERR_NO_CODE] = MARKER_BROKEN("no code at this address"),
    [UNWIND_ERR_NO_RULE] = MARKER_BROKEN("no unwind information"),
    [UNWIND_ERR_BAD_RULE] = MARKER_BROKEN("bad unwind information"),
    [UNWIND_ERR_NO_REGISTER] = MARKER_BROKEN("register not saved"),
    [UNWIND_ERR_NO_CALLER] = MARKER_BROKEN("caller not found"),
    [UNWIND_ERR_BAD_FRAME] = MARKER_BROKEN("bad interpreted frame"),
    [UNWIND_ERR_NO_CARRIER] = MARKER_BROKEN("carrier not found"),
    [UNWIND_ERR_TOO_COSTLY] = MARKER_BROKEN("too costly to read"),
};

struct walker {
    struct pc_cache *cache;
    struct jvm *jvm;
    const struct snapshot *snapshot;
    bool last_chance;
    struct epoch_stamp stamp;
    struct unwind_state state;
    uint16_t required; // the PC_* flags that the next pc must have, given the step that led to it
    bool in_syscall;
    bool at_root, at_java_root;
    bool pending;

    // The backtracking point: the last pc that had candidates, kept until the chosen candidate is confirmed.
    struct backtrack {
        const struct pc_info *pc_info;
        struct unwind_state state;
        int next_candidate, steps_since;
        enum unwind_error err;
    } backtrack;
};

// Computes a symbolic value from the cursor's registers, the stack bytes and the JavaThread fields that BPF copied.
static bool evaluate(const struct walker *walker, const struct sym_value *value, uint64_t *result)
{
    const struct unwind_state *state = &walker->state;
    if (!value->base || !cursor__knows(&state->cursor, value->base - 1))
        return false;
    uint64_t word = state->cursor.registers[value->base - 1];
    for (const struct sym_op *op = value->ops; op < value->ops + value->op_count; op++) {
        word += op->add;
        if (op->mask)
            word &= (uint64_t)(int64_t)op->mask;
        else if (!stack_bytes__word(&state->stack, word, &word) &&
                 !(walker->jvm && jvm__thread_word(walker->jvm, walker->snapshot, word, &word)))
            return false;
    }
    *result = word + value->add;
    return true;
}

static uint16_t required_of_caller(const struct pc_info *pc_info)
{
    return PC_AFTER_CALL | (pc_info->flags & PC_JAVA ? PC_CALLS_JAVA : 0);
}

static bool take_next_candidate(struct walker *walker)
{
    struct backtrack *backtrack = &walker->backtrack;
    while (backtrack->pc_info && backtrack->next_candidate < backtrack->pc_info->candidate_count) {
        const struct unwind_candidate *candidate = &backtrack->pc_info->candidates[backtrack->next_candidate++];
        walker->state = backtrack->state;
        const struct cursor *cursor = &walker->state.cursor;
        uint64_t pc, sp, fp = 0, own_sp = cursor->registers[REGISTER_SP];
        // The caller's sp normally lies above the callee's. But interrupted code may have popped its return address and
        // a method handle's last argument, and code that keeps the return address in a register needs no stack at all.
        uint64_t min_sp = cursor->interrupted ? own_sp - WORD : own_sp + (candidate->pc.op_count > 0);
        if (!evaluate(walker, &candidate->sp, &sp) || sp < min_sp)
            continue;
        if (sp - walker->state.stack.address > walker->state.stack.size) {
            if (walker->snapshot->flags & SNAPSHOT_TRUNCATED)
                backtrack->err = UNWIND_ERR_OFF_STACK;
            continue;
        }
        if (!evaluate(walker, &candidate->pc, &pc))
            continue;
        bool knows_fp = evaluate(walker, &candidate->fp, &fp);
        uint64_t kept = cursor->known & candidate->preserved;
        unwind_state__move(&walker->state, pc, sp, fp, knows_fp);
        walker->state.cursor.known |= kept;
        walker->state.cursor.interrupted = candidate->resumes;
        walker->required = candidate->resumes ? PC_JAVA : required_of_caller(backtrack->pc_info);
        backtrack->steps_since = 0;
        return true;
    }
    return false;
}

static enum unwind_error step_by_candidates(struct walker *walker, const struct pc_info *pc_info)
{
    const struct cursor *cursor = &walker->state.cursor;
    if (pc_info->flags & PC_MAYBE_ROOT && cursor__knows(cursor, REGISTER_FP) && !cursor->registers[REGISTER_FP] &&
        !cursor->interrupted) {
        walker->at_root = true;
        return UNWIND_OK;
    }
    if (pc_info->flags & PC_ENTERING)
        jvm__name_callee(walker->jvm, &walker->state, &walker->stamp);
    enum unwind_error native = pc_info->flags & PC_NOT_LOADED ? UNWIND_ERR_NOT_LOADED : UNWIND_ERR_NO_RULE;
    walker->backtrack =
        (struct backtrack){ pc_info, walker->state, .err = pc_info->blob ? UNWIND_ERR_NO_CALLER : native };
    return take_next_candidate(walker) ? UNWIND_OK : walker->backtrack.err;
}

static enum unwind_error step_by_rule(struct walker *walker, const struct pc_info *pc_info)
{
    struct unwind_state *state = &walker->state;
    walker->required = 0;
    switch (rule__step(pc_info->rule, &state->cursor, &state->stack)) {
    case STEP_CALLER:
        walker->at_root = !state->cursor.registers[REGISTER_PC] && !state->cursor.interrupted;
        return UNWIND_OK;
    case STEP_ROOT:
        walker->at_root = true;
        return UNWIND_OK;
    case STEP_OFF_STACK:
        return UNWIND_ERR_OFF_STACK;
    case STEP_NO_REGISTER:
        return UNWIND_ERR_NO_REGISTER;
    default:
        return UNWIND_ERR_BAD_RULE;
    }
}

static bool has_required_flags(struct walker *walker, struct pc_info *pc_info)
{
    // For native code, PC_AFTER_CALL is computed only on demand, because it takes a read of the target.
    if (walker->required & ~pc_info->flags & PC_AFTER_CALL && !pc_info->blob &&
        code_follows_call(walker->cache->sources.remote, walker->state.cursor.registers[REGISTER_PC]))
        pc_info->flags |= PC_AFTER_CALL;
    return !(walker->required & ~pc_info->flags);
}

static enum unwind_error find_pc_info(struct walker *walker, struct pc_info **pc_info)
{
    const struct cursor *cursor = &walker->state.cursor;
    uint64_t pc = cursor->registers[REGISTER_PC];
    // A system call can be the last instruction of its function, so the pc is first looked up as a return address. That
    // fails if the kernel has already moved the pc: to a signal handler, or back to restart the call.
    if (walker->in_syscall) {
        walker->in_syscall = false;
        if (!pc_cache__find(walker->cache, pc, false, &walker->stamp, walker->last_chance, pc_info) &&
            (*pc_info)->kind == PC_RULE && (*pc_info)->flags & PC_AFTER_SYSCALL)
            return UNWIND_OK;
    }
    return pc_cache__find(walker->cache, pc, cursor->interrupted, &walker->stamp, walker->last_chance, pc_info);
}

static void add_frames(struct unwind_state *state, const struct pc_info *pc_info)
{
    if (pc_info->locking_frame && !state->locking_frame)
        state->locking_frame = state->depth + pc_info->locking_frame;
    for (uint32_t i = 0; i < pc_info->depth; i++)
        unwind_state__add(state, pc_info->frames[i]);
    state->unnamed |= (pc_info->flags & PC_UNNAMED) != 0;
}

// The interpreted frames that deoptimization pushes are blank at first. The compiled frame that they replace had the
// same methods at the same bytecodes, so its debug information names them. Returns false if they need a marker frame
// instead.
static bool name_rebuilt_frames(struct walker *walker)
{
    uint64_t pc;
    struct pc_info *replaced;
    if (!jvm__replaced_pc(walker->jvm, walker->snapshot, &pc))
        return false;
    if (!pc)
        return true;
    if (pc_cache__find(walker->cache, code_address(pc), false, &walker->stamp, walker->last_chance, &replaced) ||
        replaced->kind != PC_FRAMED || !(replaced->flags & PC_CALLS_JAVA))
        return false;
    add_frames(&walker->state, replaced);
    walker->state.named_ahead = replaced->depth;
    return true;
}

static void track_deoptimization(struct walker *walker, const struct pc_info *pc_info)
{
    struct unwind_state *state = &walker->state;
    if (pc_info->flags & PC_REBUILT) {
        state->rebuilding = state->rebuilding && !name_rebuilt_frames(walker);
        return;
    }
    // The deoptimization stub pushes all the frames first. The JVM then fills them in, with ordinary return addresses.
    if (state->may_be_pushing || pc_info->kind != PC_INTERPRETER)
        state->named_ahead = 0;
    state->rebuilding = pc_info->flags & PC_REBUILDS;
    if (state->rebuilding)
        state->may_be_pushing = state->cursor.interrupted;
}

// Moves the cursor up to the Java frame that the anchor records, and uses up the anchor.
static bool move_to_anchor(struct unwind_state *state)
{
    struct anchor anchor = state->anchor;
    state->anchor.sp = 0;
    if (!anchor.sp || anchor.sp < state->cursor.registers[REGISTER_SP] ||
        anchor.sp - state->stack.address > state->stack.size ||
        (!anchor.pc && !stack_bytes__word(&state->stack, anchor.sp - WORD, &anchor.pc)))
        return false;
    unwind_state__move(state, anchor.pc, anchor.sp, anchor.fp, anchor.fp);
    state->cursor.interrupted = true; // an anchor's pc is not always a return address
    return true;
}

// After an entry frame, in a walk that wants only Java frames.
static enum unwind_error skip_native_frames(struct walker *walker)
{
    walker->at_java_root = walker->state.java_depth != 0;
    return walker->at_java_root || move_to_anchor(&walker->state) ? UNWIND_OK : UNWIND_ERR_NO_CALLER;
}

// Adds the frames of the cursor's pc, and moves the cursor to its caller.
static enum unwind_error step(struct walker *walker)
{
    struct unwind_state *state = &walker->state;
    struct pc_info *pc_info;
    enum unwind_error err = find_pc_info(walker, &pc_info);
    if (err)
        return err;
    if (pc_info->kind == PC_UNSUPPORTED_JVM)
        return UNWIND_ERR_UNSUPPORTED_JVM;
    if (!has_required_flags(walker, pc_info))
        return UNWIND_ERR_NO_CALLER;

    add_frames(state, pc_info);
    track_deoptimization(walker, pc_info);
    if (!(pc_info->flags & PC_THREAD_START))
        state->java_depth = 0;

    switch (pc_info->kind) {
    case PC_RULE:
        return step_by_rule(walker, pc_info);
    case PC_CANDIDATES:
        return step_by_candidates(walker, pc_info);
    case PC_FRAMED:
        walker->required = required_of_caller(pc_info);
        return unwind_state__leave_frame(state, state->cursor.registers[REGISTER_SP] + pc_info->frame_bytes)
                   ? UNWIND_OK
                   : UNWIND_ERR_OFF_STACK;
    case PC_FROZEN:
        frozen_add_callers(walker->cache, walker->snapshot, &walker->stamp, pc_info->flags & PC_CALLS_JAVA, state);
        __attribute__((fallthrough));
    default:
        walker->required = pc_info->kind == PC_ENTRY ? 0 : required_of_caller(pc_info);
        err = jvm__step(walker->jvm, pc_info, state, walker->snapshot, &walker->stamp);
        bool skips = pc_info->kind == PC_ENTRY && walker->snapshot->flags & SNAPSHOT_AT_ANCHOR;
        return !err && skips ? skip_native_frames(walker) : err;
    }
}

static bool has_exited(const struct walker *walker)
{
    const struct target_view *target = walker->cache->sources.target;
    return target->ended_ns || (walker->jvm && walker->jvm->vm.epochs.gone);
}

// Chooses the marker frame that tells the user why the walk failed.
static const char *marker_for(const struct walker *walker, enum unwind_error err)
{
    if (err == UNWIND_ERR_OFF_STACK && walker->snapshot->flags & SNAPSHOT_TRUNCATED)
        return MARKER_TRUNCATED;
    bool needed_memory = err == UNWIND_ERR_UNLOADED || err == UNWIND_ERR_NO_RULE ||
                         (err == UNWIND_ERR_UNSUPPORTED_JVM && !walker->cache->sources.is_unsupported_jvm);
    if (needed_memory && stalls__is_paused(walker->cache->sources.target->memory_stalls))
        return MARKER_BROKEN("memory too slow to read");
    if (needed_memory && has_exited(walker))
        return MARKER_EXITED;
    // A copy of a stack whose end is unknown, such as a fiber's, can have holes that are merely past that end.
    bool has_holes = (walker->snapshot->flags & (SNAPSHOT_HOLES | SNAPSHOT_TRUNCATED)) == SNAPSHOT_HOLES;
    if (err != UNWIND_ERR_UNSUPPORTED_JVM && has_holes && !needed_memory)
        return MARKER_BROKEN("stack not in memory");
    return markers[err];
}

// If native code cannot be unwound, the walk can still resume at the last Java frame, which the anchor records.
static bool resume_at_anchor(const struct jvm *jvm, struct unwind_state *state)
{
    struct anchor anchor = state->anchor;
    const uint64_t *registers = state->cursor.registers;
    // Do not resume at the very frame that failed. Only JVM code can be that frame: native code can share the anchor's
    // fp, and also its sp on a CPU where a call pushes nothing.
    bool is_failed_frame = blobs__contain(jvm->code.blobs, registers[REGISTER_PC]) &&
                           (anchor.sp == registers[REGISTER_SP] || (anchor.fp && anchor.fp == registers[REGISTER_FP]));
    if (is_failed_frame)
        state->anchor.sp = 0;
    return move_to_anchor(state);
}

// Handles an unwind error: backtracks to the next candidate, or else adds a marker frame and resumes at the anchor.
// Returns whether the walk continues.
static bool recover(struct walker *walker, enum unwind_error *err)
{
    struct unwind_state *state = &walker->state;
    struct backtrack *backtrack = &walker->backtrack;
    if (backtrack->pc_info) {
        // These errors can also follow a correct candidate, so they are more informative than the default one.
        if (*err == UNWIND_ERR_UNLOADED ||
            (*err == UNWIND_ERR_OFF_STACK && walker->snapshot->flags & SNAPSHOT_TRUNCATED))
            backtrack->err = *err;
        if (take_next_candidate(walker))
            return true;
        *state = backtrack->state;
        *err = backtrack->err;
        backtrack->pc_info = NULL;
    }
    const char *marker = marker_for(walker, *err);
    // Under -a, writing the log is itself sampled, so without a limit errors could cause more errors for ever.
    if (log_enabled(LOG_LEVEL_DEBUG) && walker->cache->errors_logged++ < MAX_ERRORS_LOGGED)
        log_debug("thread %u: %s at %#" PRIx64, walker->snapshot->record.tid, marker,
                  state->cursor.registers[REGISTER_PC]);
    unwind_state__add(state, dictionary__marker(walker->cache->sources.dict, marker));
    state->unnamed = true;
    walker->required = 0;
    return walker->jvm && resume_at_anchor(walker->jvm, state);
}

// While classes are being unloaded, a complete Java stack does not wait for the libraries that started its thread.
static bool can_skip_thread_start(const struct walker *walker)
{
    const struct unwind_state *state = &walker->state;
    if (!state->java_depth || !walker->jvm || !epochs__is_unloading(&walker->jvm->vm.epochs))
        return false;
    const struct mapping *mapping = address_space__find(walker->cache->sources.target->space,
                                                        state->cursor.registers[REGISTER_PC], walker->stamp.time_ns);
    return mapping && mapping__starts_threads(mapping);
}

static enum unwind_error run(struct walker *walker)
{
    struct unwind_state *state = &walker->state;
    size_t max_steps = 2 * state->max_depth + MAX_STEPS_WITHOUT_FRAMES;
    for (size_t steps = 0;
         !walker->at_root && !walker->at_java_root && state->depth <= state->max_depth && steps < max_steps; steps++) {
        enum unwind_error err = step(walker);
        if (err == UNWIND_ERR_LOADING && can_skip_thread_start(walker)) {
            walker->at_java_root = true;
            break;
        }
        if (err == UNWIND_ERR_LOADING) {
            // The sample will be walked again later. Cache its Java frames now, while their code and classes still
            // exist.
            walker->pending = true;
            walker->backtrack.pc_info = NULL;
            walker->required = 0;
            if (!walker->jvm || !resume_at_anchor(walker->jvm, state))
                return err;
            continue;
        }
        if (err == UNWIND_ERR_UNSUPPORTED_JVM)
            walker->backtrack.pc_info = NULL;
        if (err && !recover(walker, &err))
            return err;
        if (!err && walker->backtrack.pc_info && walker->backtrack.steps_since++ == STEPS_TO_CONFIRM)
            walker->backtrack.pc_info = NULL;
    }
    return UNWIND_OK;
}

static enum unwind_error run_from_anchor(struct walker *walker)
{
    struct unwind_state *state = &walker->state;
    const uint64_t *registers = state->cursor.registers;
    state->anchor = (struct anchor){ registers[REGISTER_SP], registers[REGISTER_PC], registers[REGISTER_FP] };
    enum unwind_error err = UNWIND_ERR_UNSUPPORTED_JVM;
    if (walker->jvm && move_to_anchor(state))
        return run(walker);
    recover(walker, &err);
    return err;
}

// Leaves what JVMTI reports, so that a site has one stack whichever way its samples came. Returns the new depth.
static size_t keep_java_frames(struct dictionary *dict, const struct frame **frames, size_t depth)
{
    size_t kept = 0;
    for (size_t i = 0; i < depth; i++) {
        const struct frame *frame = frames[i];
        bool is_java = frame__is_java(frame);
        if (is_java && frame->kind != FRAME_COMPILED && frame->kind != FRAME_NATIVE)
            frame = dictionary__frame(dict, frame->method, FRAME_COMPILED, frame->line, frame->bci);
        if (is_java || frame__is_marker(frame))
            frames[kept++] = frame;
    }
    return kept;
}

size_t walk_user_stack(struct pc_cache *cache, struct walk *walk, const struct frame **frames, size_t max_frames)
{
    const struct snapshot *snapshot = walk->snapshot;
    struct jvm *jvm = cache->sources.jvm;
    struct walker walker = {
        .cache = cache,
        .jvm = jvm,
        .snapshot = snapshot,
        .last_chance = walk->last_chance,
.in_syscall = snapshot->flags & SNAPSHOT_IN_SYSCALL,
        .stamp = jvm ? epochs__of_sample(&jvm->vm.epochs, snapshot) : (struct epoch_stamp){ .time_ns = snapshot->record.time_ns },
        .state = {
            .cursor = { .known = (1ULL << REGISTER_COUNT) - 1, .interrupted = true },
            .stack = { snapshot->stack_address, snapshot__stack(snapshot), snapshot->stack_size },
            .frames = frames,
            .max_depth = max_frames + THREAD_START_FRAMES,
            .anchor = jvm__anchor(snapshot),
        },
    };
    struct unwind_state *state = &walker.state;
    memcpy(state->cursor.registers, snapshot->registers, sizeof(state->cursor.registers));

    enum unwind_error err = UNWIND_OK;
    if (snapshot->flags & SNAPSHOT_UNMOUNTED) {
        frozen_add_all(cache, snapshot, &walker.stamp, state);
        walker.at_java_root = true;
    } else {
        err = snapshot->flags & SNAPSHOT_AT_ANCHOR ? run_from_anchor(&walker) : run(&walker);
    }
    walk->locking_frame = state->locking_frame;
    walk->stack_end = walker.at_root ? state->cursor.registers[REGISTER_SP] + 2 * WORD : 0;
    // Drop the native frames that start a Java thread. They are the same for every thread, and no Java stack trace has
    // them.
    bool rooted = walker.at_java_root || (walker.at_root && !(snapshot->flags & SNAPSHOT_AT_ANCHOR));
    size_t depth = rooted && state->java_depth ? state->java_depth : state->depth;
    if (snapshot->flags & SNAPSHOT_JVM_STATE && snapshot->jvm.of_thread[WORD_CONTINUATION] && depth <= state->max_depth)
        depth = depth_without_carrier(frames, depth);
    bool overflows = depth > state->max_depth;
    if (snapshot->flags & SNAPSHOT_AT_ANCHOR)
        depth = keep_java_frames(cache->sources.dict, frames, overflows ? state->max_depth : depth);
    if (walker.pending) {
        walk->stack_end = 0;
        walk->outcome = WALK_PENDING;
    } else if (overflows || depth > max_frames || (!err && !rooted)) {
        depth = depth < max_frames ? depth : max_frames;
        frames[depth++] = dictionary__marker(cache->sources.dict, MARKER_TRUNCATED);
        walk->outcome = WALK_INCOMPLETE;
    } else if (err == UNWIND_ERR_UNSUPPORTED_JVM && cache->sources.is_unsupported_jvm) {
        walk->outcome = WALK_AT_JAVA;
    } else {
        walk->outcome = state->unnamed ? WALK_INCOMPLETE : WALK_WHOLE;
    }
    return depth;
}
