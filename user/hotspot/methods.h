// Names for Method pointers, each only if it provably stood there when the sample was taken.
#pragma once

#include "hotspot/vm.h"

struct line_start {
    uint32_t bci, line;
};

struct java_method {
    const struct method *method; // held
    uint64_t code;               // where its bytecodes start
    uint32_t code_size;
    bool is_native;

    uint64_t class_address;
    bool lasting;   // its class is never unloaded
    bool archived;  // nor is it ever freed for redefinition
    bool used;      // since the last trim
    uint64_t epoch; // of a sample for which it was proven
    struct guard guard;
    struct guard far_lines;   // for a line table that is beyond the reach of `guard`; else it spans nothing
    bool has_unwatched_lines; // the table is too long even for that, so it is read again in each batch
    ARRAY(struct line_start) lines;
    struct map interpreted; // bci -> frame, held
};

struct methods;

struct methods *methods__new(struct vm *vm);
void methods__free(struct methods *methods);
void methods__trim(struct methods *methods);

enum method_use {
    METHOD_FOR_SAMPLE, // may be on trust: see guard.h
    METHOD_FOR_CACHE,  // on trust only while the watchlist allows that for caching
    METHOD_AFRESH,     // read again, because the cached one does not fit the frame
};

// The method is borrowed until the next call.
enum lookup_result methods__find(struct methods *methods, uint64_t address, const struct epoch_stamp *stamp,
                                 enum method_use use, struct java_method **found);

// The same, to be cached, for a method of compiled code that was first seen in that batch.
enum lookup_result methods__find_for_code(struct methods *methods, uint64_t address, const struct epoch_stamp *stamp,
                                          uint64_t code_batch, struct java_method **found);
// For when some code of this batch turns out to have been freed. It pointed to methods that may have gone with it,
// whose remains still read well, and whose addresses new methods can take without any counter moving.
void methods__invalidate_code(struct methods *methods);

const struct frame *methods__frame(const struct methods *methods, const struct java_method *method,
                                   enum frame_kind kind, uint32_t bci);
// The same for FRAME_INTERPRETED, remembered.
const struct frame *methods__interpreted_frame(const struct methods *methods, struct java_method *method, uint32_t bci);
