// Steps over the frames that only a JVM has: interpreted frames, entry frames (calls from native code into Java),
// deoptimized frames, and the boundary between a virtual thread and its carrier. The interface is in jvm.h.
#include <sys/param.h>

#include "hotspot/conventions.h"
#include "hotspot/jvm.h"
#include "model/frames.h"

#define MAX_NESTED_CONTINUATIONS 16
#define CONTINUATION_BYTES 64 // the size of a ContinuationEntry, if VMStructs does not give it
#define STACK_ALIGNMENT 16

static bool slot(const struct unwind_state *state, int index, uint64_t *word)
{
    return stack_bytes__word(&state->stack, state->cursor.registers[REGISTER_FP] + (int64_t)index * WORD, word);
}

static void add_marker(const struct jvm *jvm, struct unwind_state *state, const char *marker)
{
    unwind_state__add(state, dictionary__marker(jvm->vm.dict, marker));
    state->unnamed = true;
}

static void add_unloaded_marker(const struct jvm *jvm, struct unwind_state *state)
{
    add_marker(jvm, state, jvm->vm.epochs.gone ? MARKER_EXITED : MARKER_UNLOADED);
}

static void name_at_start(struct jvm *jvm, struct unwind_state *state, const struct epoch_stamp *stamp,
                          uint64_t address)
{
    struct java_method *method;
    enum lookup_result result = methods__find(jvm->code.methods, address, stamp, METHOD_FOR_SAMPLE, &method);
    if (result == RESULT_VALID)
        unwind_state__add(state, methods__interpreted_frame(jvm->code.methods, method, 0));
    else if (result == RESULT_STALE)
        add_unloaded_marker(jvm, state);
    else
        unwind_state__add(state, dictionary__native_frame(jvm->vm.dict, LIBRARY_JVM, "Interpreter", FRAME_NATIVE));
}

void jvm__name_callee(struct jvm *jvm, struct unwind_state *state, const struct epoch_stamp *stamp)
{
    const struct cursor *cursor = &state->cursor;
    name_at_start(jvm, state, stamp, cursor__knows(cursor, REGISTER_METHOD) ? cursor->registers[REGISTER_METHOD] : 0);
}

// Returns the frame's bci, or -1 if the frame cannot belong to `method`. `saved` is the frame's bytecode pointer.
static int64_t bytecode_index(const struct jvm *jvm, const struct java_method *method, const struct cursor *cursor,
                              uint64_t saved)
{
    // Prefer the register: in a running method, the frame's slot is updated only at calls.
    uint64_t live = cursor->registers[REGISTER_BYTECODE] - method->code;
    if (cursor__knows(cursor, REGISTER_BYTECODE) && live < method->code_size)
        return (int64_t)live;
    if (saved - method->code <= method->code_size)
        return (int64_t)(saved - method->code);
    // On the way into OSR code, JDK 8 stores that code's address in the slot instead.
    bool may_be_other = jvm->vm.offsets.release < JDK_BYTECODE_POINTER;
    if (may_be_other && blobs__contain(jvm->code.blobs, saved))
        return 0;
    // During a GC, JDK 8 stores the bci itself. Some releases store 0 for a native method.
    if ((may_be_other && saved < method->code_size) || (method->is_native && saved == 0))
        return (int64_t)saved;
    return -1;
}

static enum unwind_error name_interpreted(struct jvm *jvm, struct unwind_state *state, const struct epoch_stamp *stamp,
                                          int bytecode_slot)
{
    uint64_t address, saved;
    if (!slot(state, SLOT_METHOD, &address) || !slot(state, bytecode_slot, &saved))
        return UNWIND_ERR_OFF_STACK;
    for (enum method_use use = METHOD_FOR_SAMPLE;; use = METHOD_RELOAD) {
        struct java_method *method;
        enum lookup_result result = methods__find(jvm->code.methods, address, stamp, use, &method);
        if (result == RESULT_STALE) {
            add_unloaded_marker(jvm, state);
            return UNWIND_OK;
        }
        int64_t bci = result == RESULT_VALID ? bytecode_index(jvm, method, &state->cursor, saved) : -1;
        if (bci >= 0) {
            unwind_state__add(state, methods__interpreted_frame(jvm->code.methods, method, bci));
            return UNWIND_OK;
        }
        if (result == RESULT_NONE || use == METHOD_RELOAD)
            return UNWIND_ERR_BAD_FRAME;
    }
}

enum unwind_error jvm__name_interpreted(struct jvm *jvm, struct unwind_state *state, const struct epoch_stamp *stamp)
{
    return name_interpreted(jvm, state, stamp, SLOT_BYTECODE);
}

// An interpreted frame's monitors lie below its fixed slots, and are two words each, of which the second is the object.
// The slot that points to the last of them is an address in JDK 21, and later an offset in words.
static bool holds_monitor(const struct unwind_state *state)
{
    enum { MAX_MONITORS = 16 };
    uint64_t last, object;
    if (!slot(state, SLOT_MONITORS, &last))
        return false;
    int64_t lowest = (int64_t)last < 0 ? (int64_t)last : (int64_t)(last - state->cursor.registers[REGISTER_FP]) / WORD;
    for (int index = SLOT_MONITORS - 1; index > lowest && index > SLOT_MONITORS - 2 * MAX_MONITORS; index -= 2) {
        if (slot(state, index, &object) && object)
            return true;
    }
    return false;
}

static enum unwind_error step_interpreted(struct jvm *jvm, const struct pc_info *pc_info, struct unwind_state *state,
                                          const struct epoch_stamp *stamp)
{
    struct cursor *cursor = &state->cursor;
    if (pc_info->flags & PC_SUBFRAME && !slot(state, 0, &cursor->registers[REGISTER_FP]))
        return UNWIND_ERR_OFF_STACK;
    uint64_t fp = cursor->registers[REGISTER_FP], sp = cursor->registers[REGISTER_SP], caller_sp;
    if (!cursor__knows(cursor, REGISTER_FP) || fp < sp || fp % WORD)
        return UNWIND_ERR_BAD_FRAME;
    if (!slot(state, SLOT_CALLER_SP, &caller_sp))
        return UNWIND_ERR_OFF_STACK;

    int bytecode_slot = jvm->vm.offsets.release < JDK_BYTECODE_POINTER ? SLOT_BYTECODE_IN_8 : SLOT_BYTECODE;
    int64_t lowest_slot = -(int64_t)((fp - sp) / WORD);
    if (state->named_ahead) {
        state->named_ahead--;
    } else if (state->rebuilding) {
        // Deoptimization has not filled in this frame, so its slots may hold stale values.
        const struct frame *last = state->frames[state->depth - 1];
        if (!frame__is_marker(last))
            add_marker(jvm, state, MARKER_BROKEN("frame being rebuilt"));
    } else if (pc_info->flags & PC_ENTERING && lowest_slot > bytecode_slot) {
        uint64_t method = cursor->registers[REGISTER_METHOD];
        if (lowest_slot > SLOT_CALLER_SP)
            caller_sp = cursor->registers[caller_sp_register(&jvm->vm.offsets)];
        if (lowest_slot <= SLOT_METHOD)
            slot(state, SLOT_METHOD, &method);
        name_at_start(jvm, state, stamp, method);
    } else {
        enum unwind_error err = name_interpreted(jvm, state, stamp, bytecode_slot);
        if (err)
            return err;
        if (vm_offsets__monitors_pin(&jvm->vm.offsets) && !state->locking_frame && holds_monitor(state))
            state->locking_frame = state->depth;
    }

    // The locals lie between this frame and the caller's, so the caller's sp comes from a slot, not from the frame's
    // end.
    if (caller_sp <= fp && !FRAMES_OVERLAP)
        return UNWIND_ERR_BAD_FRAME;
    if (!unwind_state__leave_frame(state, fp + 2 * WORD))
        return UNWIND_ERR_OFF_STACK;
    if (caller_sp > fp)
        cursor->registers[REGISTER_SP] = caller_sp;
    return UNWIND_OK;
}

// An entry frame points to a JavaCallWrapper further up the stack, which saved the thread's anchor from before the
// call.
static enum unwind_error step_entry(const struct jvm *jvm, struct unwind_state *state)
{
    const struct vm_offsets *offsets = &jvm->vm.offsets;
    uint64_t fp = state->cursor.registers[REGISTER_FP], wrapper;
    if (!cursor__knows(&state->cursor, REGISTER_FP) || fp < state->cursor.registers[REGISTER_SP])
        return UNWIND_ERR_BAD_FRAME;
    if (!slot(state, SLOT_CALL_WRAPPER, &wrapper))
        return UNWIND_ERR_OFF_STACK;
    if (wrapper <= fp)
        return UNWIND_ERR_BAD_FRAME;

    if (!vm_offsets__has(offsets, FEATURE_ENTRY_ANCHORS) || !vm_offsets__has(offsets, FEATURE_ANCHORS)) {
        state->anchor.sp = 0;
        return unwind_state__leave_frame(state, fp + 2 * WORD) ? UNWIND_OK : UNWIND_ERR_OFF_STACK;
    }
    uint64_t saved = wrapper + offsets->wrapper_anchor;
    if (!stack_bytes__word(&state->stack, saved + offsets->anchor_sp, &state->anchor.sp) ||
        !stack_bytes__word(&state->stack, saved + offsets->anchor_pc, &state->anchor.pc) ||
        !stack_bytes__word(&state->stack, saved + offsets->anchor_fp, &state->anchor.fp) ||
        !unwind_state__leave_frame(state, fp + 2 * WORD))
        return UNWIND_ERR_OFF_STACK;
    if (!state->anchor.sp)
        state->java_depth = state->depth - 1;
    return UNWIND_OK;
}

// Skips from a virtual thread to its carrier. The carrier's frames start at the ContinuationEntry, which is the body of
// enterSpecial's frame.
static enum unwind_error step_frozen(const struct jvm *jvm, struct unwind_state *state, const struct snapshot *snapshot)
{
    uint64_t entry = snapshot->flags & SNAPSHOT_JVM_STATE ? snapshot->jvm.of_thread[WORD_CONTINUATION] : 0;
    uint64_t sp = state->cursor.registers[REGISTER_SP];
    const struct vm_offsets *offsets = &jvm->vm.offsets;
    int64_t parent = offsets->continuation_parent; // the offset of the link to the enclosing entry
    if (parent < 0)
        parent = offsets->release >= JDK_CONTINUATION_PARENT_SECOND ? WORD : 0;
    for (int i = 0; entry && entry + 2 * WORD < sp && i < MAX_NESTED_CONTINUATIONS; i++) {
        if (!stack_bytes__word(&state->stack, entry + parent, &entry))
            return UNWIND_ERR_NO_CARRIER;
    }
    if (!entry)
        return UNWIND_ERR_NO_CARRIER;
    int64_t size =
        offsets->continuation_bytes > 0 ? roundup(offsets->continuation_bytes, STACK_ALIGNMENT) : CONTINUATION_BYTES;
    unwind_state__add(state, jvm->enter_special);
    return unwind_state__leave_frame(state, entry + size + 2 * WORD) ? UNWIND_OK : UNWIND_ERR_OFF_STACK;
}

enum unwind_error jvm__step(struct jvm *jvm, const struct pc_info *pc_info, struct unwind_state *state,
                            const struct snapshot *snapshot, const struct epoch_stamp *stamp)
{
    struct cursor *cursor = &state->cursor;
    switch (pc_info->kind) {
    case PC_INTERPRETER:
        return step_interpreted(jvm, pc_info, state, stamp);
    case PC_ENTRY:
        return step_entry(jvm, state);
    case PC_FROZEN:
        return step_frozen(jvm, state, snapshot);
    default: {
        uint64_t pc;
        if (!stack_bytes__word(&state->stack, cursor->registers[REGISTER_SP] + pc_info->blob->original_pc_offset, &pc))
            return UNWIND_ERR_OFF_STACK;
        if (pc <= pc_info->blob->code || pc >= pc_info->blob->code_end || pc == cursor->registers[REGISTER_PC])
            return UNWIND_ERR_BAD_FRAME;
        cursor->registers[REGISTER_PC] = pc;
        cursor->interrupted = false;
        return UNWIND_OK;
    }
    }
}
