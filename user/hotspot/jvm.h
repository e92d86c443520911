// One HotSpot whose insides weft knows, as the walk sees it.
#pragma once

#include "frame/unwind_state.h"
#include "hotspot/analyze.h"

// The words that BPF copies from a JavaThread.
enum thread_word {
    WORD_ANCHOR_SP,
    WORD_ANCHOR_PC,
    WORD_ANCHOR_FP,
    WORD_SAVED_PC,
    WORD_EXCEPTION_PC,
    WORD_REBUILDING, // the record of a deoptimisation, until its interpreted frames have been filled in
    WORD_CONTINUATION
};

struct jvm {
    struct vm vm;
    struct code_reader code;
    struct vmstructs structs; // until it has started
    struct jvm_offsets jvm_offsets;
    const struct frame *enter_special; // held
};

// What stops a walk.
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

// Takes over `structs`. Borrows the rest.
struct jvm *jvm__new(struct vm vm, const struct memory *memory, struct vmstructs *structs);
void jvm__free(struct jvm *jvm);
// Makes the probe. False while the JVM is still starting; its frames can be walked meanwhile.
bool jvm__start(struct jvm *jvm);

// The thread's own anchor, as BPF saw it.
struct anchor jvm__anchor(const struct snapshot *snapshot);
// A word of the JavaThread, as BPF saw it.
bool jvm__thread_word(const struct jvm *jvm, const struct snapshot *snapshot, uint64_t address, uint64_t *word);
// The pc of the compiled frame that the thread is replacing with interpreted ones, or 0 once it has filled those in.
// False if that is not known.
bool jvm__replaced_pc(const struct jvm *jvm, const struct snapshot *snapshot, uint64_t *pc);

// Names the method that the interpreter is about to build a frame for.
void jvm__name_callee(struct jvm *jvm, struct unwind_state *state, const struct epoch_stamp *stamp);
// Steps over a frame of one of the kinds that only a JVM has, and adds what the site could not say.
enum unwind_error jvm__step(struct jvm *jvm, const struct pc_info *pc_info, struct unwind_state *state,
                            const struct snapshot *snapshot, const struct epoch_stamp *stamp);
