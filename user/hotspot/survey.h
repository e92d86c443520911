// The work on one address of generated code, as describe.c shares it with the file for each CPU.
#pragma once

#include "hotspot/conventions.h"
#include "hotspot/describe.h"

struct survey {
    const struct code_reader *reader;
    struct blob *blob;
    struct site_draft *draft;
    uint64_t pc;
    const char *name; // of the stub or codelet
    uint64_t stop;    // the interpreter: where the frame is about to be built
    // What to try if no path comes to a sure end.
    struct route guesses[SITE_MOST_ROUTES];
    size_t guess_count;
    // Compiled code: the first record on the way.
    struct pc_desc desc;
    bool jumped_back, guessed_whole;
    struct pc_desc next; // the first record above `searched_from`
    uint64_t searched_from;
};

typedef bool survey_visit(void *survey, const struct flow *flow, const struct flow_point *point);

// Follows the code from the pc. Unless `visit` ends that, the guesses become the site's routes.
bool survey__search(struct survey *survey, uint64_t low, uint64_t high, survey_visit *visit);
void survey__guess(struct survey *survey, struct route route);
// Adds a route to the site, and returns whether it now has any.
bool survey__conclude(struct survey *survey, struct route route);
void survey__add_stub_frame(const struct survey *survey, const char *name);
// Whether some way leads from `start` to the pc without going past it.
bool survey__is_reached_from(const struct survey *survey, uint64_t start);

// The route for code that is about to call the interpreter, or to build an interpreted frame.
struct route survey__entering_interpreter(const struct survey *survey, const struct flow *flow);
// For code that leaves by a jump with its caller's frame on top of the stack, and the caller's pc in a register.
struct route route_resuming(const struct flow *flow, struct value pc);

// Each CPU has these. The first changes an interpreter's site for the places where its frame is not whole.
void survey__find_unframed(struct survey *survey, const struct routine *codelet);
void survey__plan_deoptimisation(struct survey *survey, bool at_call);
// If the code at `address` loads sp from a field of the thread, as it does to leave a continuation, the field's
// offset. Else -1.
int64_t code_loads_sp_from_thread(struct pages *pages, uint64_t address);
