// The stack walker's interface to one HotSpot JVM whose VMStructs weft can read. jvm.c creates the caches and tells BPF
// which fields to copy with each sample; frames.c steps over the frames that only a JVM has.
#pragma once

#include "frame/unwind_state.h"
#include "hotspot/analyze.h"
#include "hotspot/java_heap.h"

// The fields of a JavaThread that BPF copies with each sample.
enum thread_word {
    WORD_ANCHOR_SP,
    WORD_ANCHOR_PC,
    WORD_ANCHOR_FP,
    WORD_SAVED_PC,
    WORD_EXCEPTION_PC,
    WORD_VFRAME_ARRAY, // the vframeArray of a deoptimization, until its interpreted frames are filled in
    WORD_CONTINUATION
};

struct jvm {
    struct vm vm;
    struct code_reader code;
    struct vmstructs structs; // kept only until jvm__start has succeeded
    struct jvm_offsets jvm_offsets;
    struct java_heap *heap;            // NULL until jvm__start has succeeded, and if this JVM's objects cannot be read
    char *heap_obstacle;               // why they cannot, as a phrase to follow "pid 4121: "; otherwise NULL
    bool uses_tlabs;                   // valid once jvm__start has succeeded
    const struct frame *enter_special; // the frame for Continuation.enterSpecial; holds a reference
};

// Why a step failed. walk.c turns each error into a marker frame, except UNWIND_ERR_LOADING, which means "retry later".
enum unwind_error {
    UNWIND_OK,
    UNWIND_ERR_LOADING,
    UNWIND_ERR_NOT_LOADED,
    UNWIND_ERR_OFF_STACK,
    UNWIND_ERR_UNLOADED,
    UNWIND_ERR_UNSUPPORTED_JVM,
    UNWIND_ERR_NO_CODE,
    UNWIND_ERR_NO_RULE,
    UNWIND_ERR_BAD_RULE,
    UNWIND_ERR_NO_REGISTER,
    UNWIND_ERR_NO_CALLER,
    UNWIND_ERR_BAD_FRAME,
    UNWIND_ERR_NO_CARRIER,
    UNWIND_ERR_TOO_COSTLY,
    UNWIND_ERR_COUNT,
};

// Takes ownership of `structs`, and borrows the rest.
struct jvm *jvm__new(struct vm vm, const struct memory *memory, struct vmstructs *structs);
void jvm__free(struct jvm *jvm);
// Fills in `jvm_offsets` for BPF. Returns false while the JVM is still starting; its frames can be walked meanwhile.
bool jvm__start(struct jvm *jvm);

// The thread's JavaFrameAnchor at the time of the sample.
struct anchor jvm__anchor(const struct snapshot *snapshot);
// If `address` is a JavaThread field that BPF copied, gives its value at the time of the sample.
bool jvm__thread_word(const struct jvm *jvm, const struct snapshot *snapshot, uint64_t address, uint64_t *word);
// During deoptimization, gives the pc of the compiled frame that is being replaced, or 0 once the interpreted frames
// are filled in. Returns false if the sample does not show this.
bool jvm__replaced_pc(const struct jvm *jvm, const struct snapshot *snapshot, uint64_t *pc);

// Adds a frame for the method that the interpreter is entering, whose frame is not built yet.
void jvm__name_callee(struct jvm *jvm, struct unwind_state *state, const struct epoch_stamp *stamp);
// Adds the frame of the interpreted method whose frame pointer is in the cursor.
enum unwind_error jvm__name_interpreted(struct jvm *jvm, struct unwind_state *state, const struct epoch_stamp *stamp);
// Steps over a PC_INTERPRETER, PC_ENTRY, PC_DEOPTIMIZED or PC_FROZEN frame, and adds the frames that depend on the
// stack's contents rather than on the pc.
enum unwind_error jvm__step(struct jvm *jvm, const struct pc_info *pc_info, struct unwind_state *state,
                            const struct snapshot *snapshot, const struct epoch_stamp *stamp);
