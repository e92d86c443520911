// The frames that only a JVM has: the interpreter's, the way in from native code, and a virtual thread's foot.
#include <sys/param.h>

#include "hotspot/conventions.h"
#include "hotspot/jvm.h"
#include "profile/frames.h"

#define MOST_NESTED_CONTINUATIONS 16
#define CONTINUATION_BYTES 64 // where VMStructs does not say
#define STACK_ALIGNMENT 16

static bool slot(const struct trail *trail, int index, uint64_t *word)
{
    return stack_bytes__word(&trail->stack, trail->cursor.registers[REGISTER_FP] + (int64_t)index * WORD, word);
}

static void add_marker(const struct jvm *jvm, struct trail *trail, const char *marker)
{
    trail__add(trail, profile__marker(jvm->vm.profile, marker));
    trail->unnamed = true;
}

static void add_lost_frame(const struct jvm *jvm, struct trail *trail)
{
    add_marker(jvm, trail, jvm->vm.history.gone ? MARKER_EXITED : MARKER_UNLOADED);
}

static void name_at_start(struct jvm *jvm, struct trail *trail, const struct moment *moment, uint64_t address)
{
    struct java_method *method;
    enum finding finding = methods__find(jvm->code.methods, address, moment, METHOD_FOR_SAMPLE, &method);
    if (finding == FINDING_PROVEN)
        trail__add(trail, methods__interpreted_frame(jvm->code.methods, method, 0));
    else if (finding == FINDING_UNPROVEN)
        add_lost_frame(jvm, trail);
    else
        trail__add(trail, profile__native_frame(jvm->vm.profile, LIBRARY_JVM, "Interpreter", FRAME_NATIVE));
}

void jvm__name_callee(struct jvm *jvm, struct trail *trail, const struct moment *moment)
{
    const struct cursor *cursor = &trail->cursor;
    name_at_start(jvm, trail, moment, cursor__knows(cursor, REGISTER_METHOD) ? cursor->registers[REGISTER_METHOD] : 0);
}

// -1 if the frame cannot be this method's.
static int64_t bytecode_index(const struct jvm *jvm, const struct java_method *method, const struct cursor *cursor,
                              uint64_t saved)
{
    // While the method runs, the frame's copy is only as new as its last call.
    uint64_t live = cursor->registers[REGISTER_BYTECODE] - method->code;
    if (cursor__knows(cursor, REGISTER_BYTECODE) && live < method->code_size)
        return (int64_t)live;
    if (saved - method->code <= method->code_size)
        return (int64_t)(saved - method->code);
    // On the way into a loop's compiled code, JDK 8 saves that code's address instead.
    bool may_be_other = jvm->vm.layout.release < JDK_BYTECODE_POINTER;
    if (may_be_other && blobs__contain(jvm->code.blobs, saved))
        return 0;
    // JDK 8 keeps the index itself for the length of a collection, and some releases 0 for a native method.
    if ((may_be_other && saved < method->code_size) || (method->is_native && saved == 0))
        return (int64_t)saved;
    return -1;
}

static enum trouble name_interpreted(struct jvm *jvm, struct trail *trail, const struct moment *moment,
                                     int bytecode_slot)
{
    uint64_t address, saved;
    if (!slot(trail, SLOT_METHOD, &address) || !slot(trail, bytecode_slot, &saved))
        return TROUBLE_OFF_STACK;
    for (enum method_use use = METHOD_FOR_SAMPLE;; use = METHOD_AFRESH) {
        struct java_method *method;
        enum finding finding = methods__find(jvm->code.methods, address, moment, use, &method);
        if (finding == FINDING_UNPROVEN) {
            add_lost_frame(jvm, trail);
            return TROUBLE_NONE;
        }
        int64_t bci = finding == FINDING_PROVEN ? bytecode_index(jvm, method, &trail->cursor, saved) : -1;
        if (bci >= 0) {
            trail__add(trail, methods__interpreted_frame(jvm->code.methods, method, bci));
            return TROUBLE_NONE;
        }
        if (finding == FINDING_NOTHING || use == METHOD_AFRESH)
            return TROUBLE_BAD_FRAME;
    }
}

static enum trouble step_interpreted(struct jvm *jvm, const struct site *site, struct trail *trail,
                                     const struct moment *moment)
{
    struct cursor *cursor = &trail->cursor;
    if (site->flags & SITE_SUBFRAME && !slot(trail, 0, &cursor->registers[REGISTER_FP]))
        return TROUBLE_OFF_STACK;
    uint64_t fp = cursor->registers[REGISTER_FP], sp = cursor->registers[REGISTER_SP], caller_sp;
    if (!cursor__knows(cursor, REGISTER_FP) || fp < sp || fp % WORD)
        return TROUBLE_BAD_FRAME;
    if (!slot(trail, SLOT_CALLER_SP, &caller_sp))
        return TROUBLE_OFF_STACK;

    int bytecode_slot = jvm->vm.layout.release < JDK_BYTECODE_POINTER ? SLOT_BYTECODE_IN_8 : SLOT_BYTECODE;
    int64_t lowest_slot = -(int64_t)((fp - sp) / WORD);
    if (trail->named_ahead) {
        trail->named_ahead--;
    } else if (trail->rebuilding) {
        // Its slots may still hold what an earlier frame left there.
        const struct frame *last = trail->frames[trail->depth - 1];
        if (!frame__is_marker(last))
            add_marker(jvm, trail, MARKER_BROKEN("frame being rebuilt"));
    } else if (site->flags & SITE_ENTERING && lowest_slot > bytecode_slot) {
        uint64_t method = cursor->registers[REGISTER_METHOD];
        if (lowest_slot > SLOT_CALLER_SP)
            caller_sp = cursor->registers[caller_sp_register(&jvm->vm.layout)];
        if (lowest_slot <= SLOT_METHOD)
            slot(trail, SLOT_METHOD, &method);
        name_at_start(jvm, trail, moment, method);
    } else {
        enum trouble trouble = name_interpreted(jvm, trail, moment, bytecode_slot);
        if (trouble)
            return trouble;
    }

    // The locals lie between this frame and the caller's, so its sp is not simply where this frame ends.
    if (caller_sp <= fp && !FRAMES_OVERLAP)
        return TROUBLE_BAD_FRAME;
    if (!trail__leave_frame(trail, fp + 2 * WORD))
        return TROUBLE_OFF_STACK;
    if (caller_sp > fp)
        cursor->registers[REGISTER_SP] = caller_sp;
    return TROUBLE_NONE;
}

// The frame has a JavaCallWrapper, on the stack above it, with the anchor that the thread had before the call.
static enum trouble step_entry(const struct jvm *jvm, struct trail *trail)
{
    const struct layout *layout = &jvm->vm.layout;
    uint64_t fp = trail->cursor.registers[REGISTER_FP], wrapper;
    if (!cursor__knows(&trail->cursor, REGISTER_FP) || fp < trail->cursor.registers[REGISTER_SP])
        return TROUBLE_BAD_FRAME;
    if (!slot(trail, SLOT_CALL_WRAPPER, &wrapper))
        return TROUBLE_OFF_STACK;
    if (wrapper <= fp)
        return TROUBLE_BAD_FRAME;

    if (!layout__has(layout, FEATURE_ENTRY_ANCHORS) || !layout__has(layout, FEATURE_ANCHORS)) {
        trail->anchor.sp = 0;
        return trail__leave_frame(trail, fp + 2 * WORD) ? TROUBLE_NONE : TROUBLE_OFF_STACK;
    }
    uint64_t saved = wrapper + layout->wrapper_anchor;
    if (!stack_bytes__word(&trail->stack, saved + layout->anchor_sp, &trail->anchor.sp) ||
        !stack_bytes__word(&trail->stack, saved + layout->anchor_pc, &trail->anchor.pc) ||
        !stack_bytes__word(&trail->stack, saved + layout->anchor_fp, &trail->anchor.fp) ||
        !trail__leave_frame(trail, fp + 2 * WORD))
        return TROUBLE_OFF_STACK;
    if (!trail->anchor.sp)
        trail->java_depth = trail->depth - 1;
    return TROUBLE_NONE;
}

// The carrier's frames start at the ContinuationEntry, which is the body of enterSpecial's frame.
static enum trouble step_frozen(const struct jvm *jvm, struct trail *trail, const struct snapshot *snapshot)
{
    add_marker(jvm, trail, MARKER_FROZEN);
    uint64_t entry = snapshot->flags & SNAPSHOT_JVM_WORDS ? snapshot->jvm.of_thread[WORD_CONTINUATION] : 0;
    uint64_t sp = trail->cursor.registers[REGISTER_SP];
    const struct layout *layout = &jvm->vm.layout;
    int64_t parent = layout->continuation_parent; // the link to the entry that this one is nested in
    if (parent < 0)
        parent = layout->release >= JDK_CONTINUATION_PARENT_SECOND ? WORD : 0;
    for (int i = 0; entry && entry + 2 * WORD < sp && i < MOST_NESTED_CONTINUATIONS; i++) {
        if (!stack_bytes__word(&trail->stack, entry + parent, &entry))
            return TROUBLE_NO_CARRIER;
    }
    if (!entry)
        return TROUBLE_NO_CARRIER;
    int64_t size =
        layout->continuation_bytes > 0 ? roundup(layout->continuation_bytes, STACK_ALIGNMENT) : CONTINUATION_BYTES;
    trail__add(trail, jvm->enter_special);
    return trail__leave_frame(trail, entry + size + 2 * WORD) ? TROUBLE_NONE : TROUBLE_OFF_STACK;
}

enum trouble jvm__step(struct jvm *jvm, const struct site *site, struct trail *trail, const struct snapshot *snapshot,
                       const struct moment *moment)
{
    struct cursor *cursor = &trail->cursor;
    switch (site->kind) {
    case SITE_INTERPRETER:
        return step_interpreted(jvm, site, trail, moment);
    case SITE_ENTRY:
        return step_entry(jvm, trail);
    case SITE_FROZEN:
        return step_frozen(jvm, trail, snapshot);
    default: {
        uint64_t pc;
        if (!stack_bytes__word(&trail->stack, cursor->registers[REGISTER_SP] + site->blob->original_pc_offset, &pc))
            return TROUBLE_OFF_STACK;
        if (pc <= site->blob->code || pc >= site->blob->code_end || pc == cursor->registers[REGISTER_PC])
            return TROUBLE_BAD_FRAME;
        cursor->registers[REGISTER_PC] = pc;
        cursor->interrupted = false;
        return TROUBLE_NONE;
    }
    }
}
