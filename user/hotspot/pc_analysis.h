// The work on one address of generated code, as analyze.c shares it with the file for each CPU.
#pragma once

#include "hotspot/analyze.h"
#include "hotspot/conventions.h"

struct pc_analysis {
    const struct code_reader *reader;
    struct blob *blob;
    struct pc_info_builder *builder;
    uint64_t pc;
    const char *name; // of the stub or codelet
    uint64_t stop;    // the interpreter: where the frame is about to be built
    // What to try if no path comes to a sure end.
    struct unwind_candidate guesses[PC_MAX_CANDIDATES];
    size_t guess_count;
    // Compiled code: the first record on the way.
    struct pc_desc desc;
    bool jumped_back, guessed_whole;
    struct pc_desc next; // the first record above `searched_from`
    uint64_t searched_from;
};

typedef bool analysis_visit(void *analysis, const struct symexec *symexec, const struct symexec_point *point);

// Follows the code from the pc. Unless `visit` ends that, the guesses become the site's routes.
bool pc_analysis__search(struct pc_analysis *analysis, uint64_t low, uint64_t high, analysis_visit *visit);
void pc_analysis__guess(struct pc_analysis *analysis, struct unwind_candidate candidate);
// Adds a route to the site, and returns whether it now has any.
bool pc_analysis__conclude(struct pc_analysis *analysis, struct unwind_candidate candidate);
void pc_analysis__add_stub_frame(const struct pc_analysis *analysis, const char *name);
// Whether some way leads from `start` to the pc without going past it.
bool pc_analysis__is_reached_from(const struct pc_analysis *analysis, uint64_t start);

// The route for code that is about to call the interpreter, or to build an interpreted frame.
struct unwind_candidate pc_analysis__entering_interpreter(const struct pc_analysis *analysis,
                                                          const struct symexec *symexec);
// For code that leaves by a jump with its caller's frame on top of the stack, and the caller's pc in a register.
struct unwind_candidate candidate_resuming(const struct symexec *symexec, struct sym_value pc);

// Each CPU has these. The first changes an interpreter's site for the places where its frame is not whole.
void pc_analysis__find_unframed(struct pc_analysis *analysis, const struct stub *codelet);
void pc_analysis__plan_deoptimisation(struct pc_analysis *analysis, bool at_call);
// If the code at `address` loads sp from a field of the thread, as it does to leave a continuation, the field's
// offset. Else -1.
int64_t code_loads_sp_from_thread(struct remote_mem *remote, uint64_t address);
