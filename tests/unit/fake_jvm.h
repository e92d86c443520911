// A HotSpot in miniature, in a block of the test's own memory, and stacks to go with it.
#pragma once

#include "unwind/walk.h"

#define FAKE_STACK_WORDS 256

struct fake_scope {
    uint32_t pc_offset;
    uint64_t methods[3]; // outermost first, up to the first 0. Each stands at the bci that is its position plus 1
};

struct fake_jvm {
    uint8_t *memory;
    size_t used, code_used;
    size_t reads;
    bool exited;

    uint64_t interpreter; // the address that its calls return to
    uint64_t *last_codelet;
    uint64_t *unloaded, *collections; // the JVM's counters

    struct dictionary *dict;
    struct workers *loaders;
    struct target_view target;
    struct pc_info_builder builder;
    struct pc_cache cache;

    // The thread, whose stack is built from the root.
    struct {
        struct snapshot head;
        uint64_t words[FAKE_STACK_WORDS];
    } snapshot;
    __u64 *registers;
};

struct fake_jvm *fake_jvm__new(void);
void fake_jvm__free(struct fake_jvm *jvm);

// "pkg/Class.name", in a class and a loader of its own, with 16 bytecodes that are lines 100 to 115.
uint64_t fake_jvm__method(struct fake_jvm *jvm, const char *name);
// Gives it a line table of that many bytes, each a step of one line. Only the last, which is returned, leaves bci 0.
uint8_t *fake_jvm__lengthen_lines(struct fake_jvm *jvm, uint64_t address, size_t bytes);
// Unloads its class, and loads another at the same addresses.
void fake_jvm__replace_class(struct fake_jvm *jvm, uint64_t address, const char *class_name);
// Returns where the code starts. `scopes` ends at one without methods, and may be NULL.
uint64_t fake_jvm__blob(struct fake_jvm *jvm, const char *name, const char *hex, int frame_words, uint64_t method,
                        const struct fake_scope *scopes);
// Adds a piece to the interpreter, before the first walk. Returns where its code starts.
uint64_t fake_jvm__codelet(struct fake_jvm *jvm, const char *name, const char *hex);
// Frees the blob that was made last, so that the next takes its address.
void fake_jvm__free_blob(struct fake_jvm *jvm, uint64_t code);

// Starts a stack, as far as the first call from native code into Java, at this moment of the JVM's history.
void fake_jvm__start_thread(struct fake_jvm *jvm);
void fake_jvm__push(struct fake_jvm *jvm, uint64_t word);
// Leaves the return address where this CPU's call does.
void fake_jvm__call(struct fake_jvm *jvm, uint64_t return_address);
// An interpreted frame that has made a call.
void fake_jvm__interpret(struct fake_jvm *jvm, uint64_t method, uint32_t bci);
// The names of the frames above the thread's start, outermost first: "A.a:101 B.b:100".
const char *fake_jvm__walk(struct fake_jvm *jvm, uint64_t pc);
