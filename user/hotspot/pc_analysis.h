// The state of the analysis of one pc in generated code. Private to analyze.c and to analyze_CPU.c, which has the parts
// that depend on the CPU.
#pragma once

#include "hotspot/analyze.h"
#include "hotspot/conventions.h"

struct pc_analysis {
    const struct code_reader *reader;
    struct blob *blob;
    struct pc_info_builder *builder;
    uint64_t pc;
    const char *name; // the name of the stub or interpreter codelet
    uint64_t stop;    // in the interpreter: the instruction that starts to build the frame
    // Candidates to use if symbolic execution finds no certain one.
    struct unwind_candidate fallbacks[PC_MAX_CANDIDATES];
    size_t fallback_count;
    // In an nmethod: the first PcDesc that execution reaches from the pc.
    struct pc_desc desc;
    bool jumped_back, has_framed_fallback;
    struct pc_desc next; // the first PcDesc above `searched_from`, cached between instructions
    uint64_t searched_from;
};

typedef bool analysis_visit(void *analysis, const struct symexec *symexec, const struct symexec_point *point);

// Runs symbolic execution from the pc. Returns true if `visit` ended it; otherwise the fallbacks become the candidates.
bool pc_analysis__search(struct pc_analysis *analysis, uint64_t low, uint64_t high, analysis_visit *visit);
void pc_analysis__add_fallback(struct pc_analysis *analysis, struct unwind_candidate candidate);
// Adds a candidate to the pc_info, and returns whether the pc_info now has any.
bool pc_analysis__add_candidate(struct pc_analysis *analysis, struct unwind_candidate candidate);
void pc_analysis__add_stub_frame(const struct pc_analysis *analysis, const char *name);
// Whether some path leads from `start` to the pc without going past it.
bool pc_analysis__is_reached_from(const struct pc_analysis *analysis, uint64_t start);

// The candidate for code that is about to enter the interpreter, or to build an interpreted frame.
struct unwind_candidate pc_analysis__entering_interpreter(const struct pc_analysis *analysis,
                                                          const struct symexec *symexec);
// The candidate for code that leaves by a jump, with the caller's frame on top of the stack and its pc in a register.
struct unwind_candidate candidate_resuming(const struct symexec *symexec, struct sym_value pc);

// The functions below are implemented for each CPU.
//
// Adjusts an interpreter pc_info where the frame is incomplete: on the way into or out of a method.
void pc_analysis__interpreter_frame(struct pc_analysis *analysis, const struct stub *codelet);
// Adds the candidates for a pc in the deoptimization blob or the uncommon trap blob.
void pc_analysis__deopt_blob(struct pc_analysis *analysis, bool at_call);
// If the code at `address` loads sp from a JavaThread field, as it does to leave a continuation, returns the field's
// offset. Otherwise -1.
int64_t code_loads_sp_from_thread(struct remote_mem *remote, uint64_t address);
