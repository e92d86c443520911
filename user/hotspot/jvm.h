// One HotSpot whose insides weft knows, as the walk sees it.
#pragma once

#include "hotspot/describe.h"
#include "machine/trail.h"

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
    struct jvm_probe probe;
    const struct frame *enter_special; // held
};

// What stops a walk.
enum trouble {
    TROUBLE_NONE,
    TROUBLE_LOADING,
    TROUBLE_NOT_LOADED,
    TROUBLE_OFF_STACK,
    TROUBLE_UNLOADED,
    TROUBLE_FOREIGN,
    TROUBLE_NO_CODE,
    TROUBLE_NO_RULE,
    TROUBLE_BAD_RULE,
    TROUBLE_NO_REGISTER,
    TROUBLE_NO_CALLER,
    TROUBLE_BAD_FRAME,
    TROUBLE_NO_CARRIER,
    TROUBLE_TOO_COSTLY,
    TROUBLE_COUNT,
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
void jvm__name_callee(struct jvm *jvm, struct trail *trail, const struct moment *moment);
// Steps over a frame of one of the kinds that only a JVM has, and adds what the site could not say.
enum trouble jvm__step(struct jvm *jvm, const struct site *site, struct trail *trail, const struct snapshot *snapshot,
                       const struct moment *moment);
