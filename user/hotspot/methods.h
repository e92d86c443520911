// Symbolizes Method* pointers: reads a Java method's class, name, signature and line table from the JVM, and caches
// them. Class unloading and redefinition free methods, and their addresses are reused. So a name is given only if the
// epochs (epochs.h) or an earlier read show that the same class was at the address when the sample was taken.
#pragma once

#include "hotspot/vm.h"

struct line_start {
    uint32_t bci, line;
};

struct java_method {
    const struct method *method; // holds a reference
    uint64_t code;               // the address of the bytecodes
    uint32_t code_size;
    bool is_native;

    uint64_t class_address;
    bool permanent; // its class is never unloaded
    bool archived;  // it is in the CDS archive, so not even redefinition frees it
    bool used;      // used since the last trim
    uint64_t epoch; // the class epoch of a sample for which it was validated
    struct guard guard;
    struct guard far_lines;   // guards a line table that is out of reach of `guard`; otherwise empty
    bool has_unguarded_lines; // the line table is too long for any guard, so each batch rereads it
    ARRAY(struct line_start) lines;
    struct map interpreted; // bci -> interpreted frame; holds references
};

struct methods;

struct methods *methods__new(struct vm *vm);
void methods__free(struct methods *methods);
void methods__trim(struct methods *methods);

enum method_use {
    METHOD_FOR_SAMPLE, // may be validated optimistically: see guard.h
    METHOD_FOR_CACHE,  // optimistic only while the guard set has `caches_optimistically`
    METHOD_RELOAD,     // bypass the cache, because the cached method does not fit the frame
};

// Finds the method that was at `address` at the time of the sample. The result is valid until the next call.
enum lookup_result methods__find(struct methods *methods, uint64_t address, const struct epoch_stamp *stamp,
                                 enum method_use use, struct java_method **found);

// As methods__find, for a method that an nmethod refers to. `code_batch` is the batch in which that nmethod was first
// read.
enum lookup_result methods__find_for_code(struct methods *methods, uint64_t address, const struct epoch_stamp *stamp,
                                          uint64_t code_batch, struct java_method **found);
// Call this when an nmethod used in this batch turns out to have been freed. The methods that were read for it may have
// been freed too: their memory still looks valid, and new methods can take their addresses without any counter
// changing.
void methods__invalidate_code(struct methods *methods);

const struct frame *methods__frame(const struct methods *methods, const struct java_method *method,
                                   enum frame_kind kind, uint32_t bci);
// As methods__frame with FRAME_INTERPRETED, but cached by bci.
const struct frame *methods__interpreted_frame(const struct methods *methods, struct java_method *method, uint32_t bci);
