// A fake HotSpot for the unwinder's tests: a code cache, methods and counters in a block of the test's own memory, with
// helpers to build a thread's stack and to walk it.
#pragma once

#include "unwind/walk.h"

#define FAKE_STACK_WORDS 256

struct fake_scope {
    uint32_t pc_offset;
    uint64_t methods[3]; // outermost first, ended by a 0; the bci of each is its index plus 1
};

struct fake_jvm {
    uint8_t *memory;
    size_t used, code_used;
    size_t reads;
    bool exited;

    uint64_t interpreter; // the return address of the interpreter's calls
    uint64_t *last_codelet;
    uint64_t *unloaded, *collections; // the JVM's counters

    struct dictionary *dict;
    struct workers *loaders;
    struct target_view target;
    struct pc_info_builder builder;
    struct pc_cache cache;

    // The thread's snapshot. Its stack is built from the root downwards.
    struct {
        struct snapshot head;
        uint64_t words[FAKE_STACK_WORDS];
    } snapshot;
    __u64 *registers;
};

struct fake_jvm *fake_jvm__new(void);
void fake_jvm__free(struct fake_jvm *jvm);

// Creates the method "pkg/Class.name", in a class and a loader of its own, with 16 bytecodes on lines 100 to 115.
uint64_t fake_jvm__method(struct fake_jvm *jvm, const char *name);
// Gives a method a line table of `bytes` entries, each one line further. Only the last entry, which is returned,
// advances the bci.
uint8_t *fake_jvm__lengthen_lines(struct fake_jvm *jvm, uint64_t address, size_t bytes);
// Unloads a method's class, and loads another at the same addresses.
void fake_jvm__replace_class(struct fake_jvm *jvm, uint64_t address, const char *class_name);
// Adds a code blob and returns the address of its code. `scopes` ends with an entry without methods, and may be NULL.
uint64_t fake_jvm__blob(struct fake_jvm *jvm, const char *name, const char *hex, int frame_words, uint64_t method,
                        const struct fake_scope *scopes);
// Adds a codelet to the interpreter, and returns the address of its code. Call it before the first walk.
uint64_t fake_jvm__codelet(struct fake_jvm *jvm, const char *name, const char *hex);
// Frees the newest blob, so that the next one reuses its address.
void fake_jvm__free_blob(struct fake_jvm *jvm, uint64_t code);

// Starts a new stack, up to the first call from native code into Java, and stamps it with the JVM's current counters.
void fake_jvm__start_thread(struct fake_jvm *jvm);
void fake_jvm__push(struct fake_jvm *jvm, uint64_t word);
// Leaves the return address where this CPU's call instruction would.
void fake_jvm__call(struct fake_jvm *jvm, uint64_t return_address);
// Pushes an interpreted frame that has made a call.
void fake_jvm__interpret(struct fake_jvm *jvm, uint64_t method, uint32_t bci);
// Walks the stack from `pc`. Returns the frames after the thread's start, outermost first: "A.a:101 B.b:100".
const char *fake_jvm__walk(struct fake_jvm *jvm, uint64_t pc);
