// Compiled code has the same frame at an instruction however it got there, so any one way from there to a return, or
// from the function's entry to there, shows the frame. The danger is a way that does not exist: past a call that never
// returns lies other code, with another frame. So ways without calls are tried first, a call is passed only if a way
// through its callee is found too, and the stack must turn out to have been aligned for it as the ABI asks.
#include "native/inference.h"

#include <sys/param.h>

#include "base/mem.h"
#include "machine/flow.h"
#include "native/idioms.h"
#include "native/machine.h"

#define INSTRUCTIONS_MOST 8000 // for each direction of one question
#define CALLEE_DEPTH_MOST 5
#define ENTRY_CODE_MOST_BYTES 256
#define SAVE_AREA_MOST_SLOTS 48
#define TO_RETURN 0

enum ending { ENDING_NEVER = 1, ENDING_UNSEEN, ENDING_RETURNS };

struct inference {
    const struct extent *code;
    struct memory memory;
    struct pages *pages;
    struct flow *flows[CALLEE_DEPTH_MOST + 1]; // made when first needed
    struct map endings;                        // of callees
    size_t instructions_left;
};

struct search {
    struct inference *inference;
    size_t depth;
    uint64_t goal;
    bool from_entry;
    bool stops_at_calls;
    struct rule_draft *draft; // or NULL

    bool passes_calls;
    struct value aligned_sp;    // at a call
    uint64_t previous, current; // instructions
    bool arrived, jumped_out;
};

static void read_code(void *context, struct memory_range *ranges, size_t count)
{
    const struct extent *code = ((struct inference *)context)->code;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        size_t before = range->address < code->address ? MIN(code->address - range->address, range->size) : 0;
        memset(range->into, 0, range->size);
        range->ok = extent__read_some(code, range->address + before - code->address, (char *)range->into + before,
                                      range->size - before);
    }
}

struct inference *inference__new(void)
{
    struct inference *inference = mem_new(struct inference);
    inference->memory = (struct memory){ .read = read_code, .context = inference };
    inference->pages = pages__new();
    return inference;
}

void inference__free(struct inference *inference)
{
    if (!inference)
        return;
    for (size_t i = 0; i < COUNT_OF(inference->flows); i++)
        flow__free(inference->flows[i]);
    pages__free(inference->pages);
    map__free(&inference->endings);
    free(inference);
}

static bool is_sum(struct value value, int number)
{
    return value__starts_from(&value, number) && !value.step_count;
}

static bool is_untouched(struct value value, int number)
{
    return is_sum(value, number) && !value.add;
}

static bool is_aligned(const struct search *search, struct value sp)
{
    if (search->from_entry)
        return !is_sum(sp, REGISTER_SP) || (sp.add - (int64_t)CALL_PUSHES_BYTES) % CALL_ALIGNMENT == 0;
    struct value aligned = search->aligned_sp;
    return aligned.base != sp.base || aligned.step_count || sp.step_count ||
           (sp.add - (int64_t)aligned.add) % CALL_ALIGNMENT == 0;
}

// Where a register's first value is among so many slots from `lowest` up, counted down from where the stack pointer
// began; or 0.
static int32_t stored_among(const struct flow *flow, int number, struct value lowest, int slots)
{
    for (int slot = slots - 1; is_sum(lowest, REGISTER_SP) && slot >= 0; slot--) {
        struct value address = value__plus(lowest, slot * (int64_t)sizeof(uint64_t));
        if (address.add < 0 && address.add > INT32_MIN / 2 && is_untouched(flow__load(flow, address), number))
            return -address.add;
    }
    return 0;
}

// How many bytes below where the stack pointer began a register's first value has been saved, or 0. Pushes put it at
// the top of the frame. With a link register the frame is made first, and GCC saves at its foot, above any arguments.
static int32_t pushed_at(const struct flow *flow, int number)
{
    const int slots = HAS_LINK_REGISTER ? SAVE_AREA_MOST_SLOTS : __builtin_popcount(CALLEE_SAVED_REGISTERS);
    struct value top = value__plus(value__of(REGISTER_SP), -slots * (int64_t)sizeof(uint64_t));
    int32_t below = stored_among(flow, number, top, slots);
    if (!below && HAS_LINK_REGISTER)
        below = stored_among(flow, number, flow__register(flow, REGISTER_FP), slots);
    if (!below && HAS_LINK_REGISTER)
        below = stored_among(flow, number, flow__register(flow, REGISTER_SP), slots);
    return below;
}

// Whether the way has stored a register's first value, in a frame that it made or in one that was there already.
static bool has_stored(const struct flow *flow, int number)
{
    for (int slot = 0; HAS_LINK_REGISTER && slot < SAVE_AREA_MOST_SLOTS; slot++) {
        if (is_untouched(flow__load(flow, value__plus(value__of(REGISTER_SP), slot * (int64_t)sizeof(uint64_t))),
                         number))
            return true;
    }
    return pushed_at(flow, number);
}

// What is in the registers at the return is the caller's, and the flow says where that is now.
static bool draft_at_return(const struct search *search, const struct flow *flow, struct rule_draft *draft)
{
    struct value cfa = value__plus(flow__register(flow, REGISTER_SP), CALL_PUSHES_BYTES);
    int base = is_sum(cfa, REGISTER_SP) ? REGISTER_SP : REGISTER_FP;
    if (!is_sum(cfa, base) || cfa.add < CALL_PUSHES_BYTES || !is_aligned(search, cfa))
        return false;
    if (!HAS_LINK_REGISTER || is_untouched(flow__register(flow, REGISTER_RETURN), REGISTER_RETURN)) {
        rule_draft__start_called(draft, base, cfa.add);
    } else {
        rule_draft__start(draft, base, cfa.add);
        if (!rule_draft__save_loaded(draft, REGISTER_PC, flow__register(flow, REGISTER_RETURN)))
            return false;
    }
    for (int number = 0; number < REGISTER_PC; number++) {
        struct value value = flow__register(flow, number);
        if (!(CALLEE_SAVED_REGISTERS >> number & 1) || is_untouched(value, number))
            continue;
        draft->rule.kept &= ~(1U << number);
        // A prologue pushes by the stack pointer what the epilogue may load by the frame pointer.
        if (base == REGISTER_SP || !has_stored(flow, number))
            rule_draft__save_loaded(draft, number, value);
    }
    return true;
}

// Whether the frame pointer points to its first value, and that lies below the return address.
static bool has_frame_record(const struct flow *flow)
{
    struct value fp = flow__register(flow, REGISTER_FP);
    if (HAS_LINK_REGISTER)
        return is_sum(fp, REGISTER_SP) && is_untouched(flow__load(flow, fp), REGISTER_FP);
    return is_sum(fp, REGISTER_SP) && fp.add == CALL_PUSHES_BYTES - FRAME_RECORD_BYTES;
}

// What was in the registers on entry is the caller's, and has been saved in the frame if at all.
static bool draft_from_entry(const struct flow *flow, struct rule_draft *draft)
{
    // Code with a frame pointer is free to push in a loop, as V8's interpreter does.
    bool framed = has_frame_record(flow) || !is_sum(flow__register(flow, REGISTER_SP), REGISTER_SP);
    struct value now = flow__register(flow, framed ? REGISTER_FP : REGISTER_SP);
    if (!is_sum(now, REGISTER_SP) || now.add > 0 || now.add < INT32_MIN / 2)
        return false;
    (HAS_LINK_REGISTER ? rule_draft__start : rule_draft__start_called)(draft, framed ? REGISTER_FP : REGISTER_SP,
                                                                       CALL_PUSHES_BYTES - now.add);
    for (int number = 0; number < REGISTER_PC; number++) {
        bool is_link = number == REGISTER_RETURN;
        if (!is_link && !(CALLEE_SAVED_REGISTERS >> number & 1))
            continue;
        // Once it is saved, other ways may have changed it even if this one has not.
        int32_t below = pushed_at(flow, number);
        bool untouched = is_untouched(flow__register(flow, number), number);
        struct place place = { .number = is_link ? REGISTER_PC : number, .offset = -below - CALL_PUSHES_BYTES };
        // On arm64 they may also not have saved it.
        bool unsure = below && untouched && HAS_LINK_REGISTER && !is_link && number != REGISTER_FP;
        if (below && !unsure && (!untouched || framed || below <= -now.add))
            rule_draft__save(draft, place);
        else if (is_link && !(untouched && rule_draft__return_by(draft, number)))
            return false;
        else if (!untouched || unsure)
            draft->rule.kept &= ~(1U << number);
    }
    return true;
}

static bool visit(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct search *search = context;
    if (!search->inference->instructions_left)
        return true;
    search->inference->instructions_left--;

    if (search->goal != TO_RETURN) {
        if (point->address == search->goal)
            search->arrived = !search->draft || draft_from_entry(flow, search->draft);
        return point->address == search->goal;
    }
    if (point->event == FLOW_INSTRUCTION) {
        search->previous = search->current;
        search->current = point->address;
    }
    bool jumps_out = point->event == FLOW_JUMP_INDIRECT &&
                     (search->from_entry || idiom_jumps_out(search->inference->code, search->previous, point->address));
    if (point->event != FLOW_RETURN && !jumps_out)
        return false;
    search->jumped_out = jumps_out;
    search->arrived = search->from_entry ? is_untouched(flow__register(flow, REGISTER_SP), REGISTER_SP)
                                         : draft_at_return(search, flow, search->draft);
    return search->arrived;
}

static bool find_way(struct search *search, uint64_t start);

static enum ending ending_of(struct inference *inference, uint64_t callee, size_t depth)
{
    if (!callee || !extent__has(inference->code, callee) || depth > CALLEE_DEPTH_MOST)
        return ENDING_UNSEEN;
    if (!map__number(&inference->endings, callee)) {
        map__put_number(&inference->endings, callee, ENDING_UNSEEN); // while it calls itself
        struct search search = { .inference = inference, .depth = depth, .from_entry = true };
        enum ending ending = ENDING_NEVER;
        if (find_way(&search, callee))
            ending = search.jumped_out || search.aligned_sp.base ? ENDING_UNSEEN : ENDING_RETURNS;
        map__put_number(&inference->endings, callee, ending);
    }
    return map__number(&inference->endings, callee);
}

static enum flow_passage passes_call(void *context, const struct flow *flow, uint64_t callee)
{
    struct search *search = context;
    enum ending ending = search->passes_calls ? ending_of(search->inference, callee, search->depth + 1) : ENDING_NEVER;
    // A callee that can return may still not, given certain arguments, and only from an entry does that do no harm.
    if (ending == ENDING_NEVER || (ending == ENDING_RETURNS && search->from_entry))
        return ending == ENDING_RETURNS ? FLOW_PASSES : FLOW_STOPS;
    struct value sp = flow__register(flow, REGISTER_SP);
    if (!search->aligned_sp.base)
        search->aligned_sp = sp;
    return is_aligned(search, sp) ? FLOW_PASSES : FLOW_STOPS;
}

static struct flow *flow_at(struct inference *inference, size_t depth)
{
    if (!inference->flows[depth])
        inference->flows[depth] = flow__new();
    return inference->flows[depth];
}

static bool find_way(struct search *search, uint64_t start)
{
    struct inference *inference = search->inference;
    struct flow_search all_ways = { .start = start,
                                    .low = inference->code->address,
                                    .high = inference->code->address + inference->code->size,
                                    .visit = visit,
                                    .passes_call = passes_call,
                                    .context = search };
    for (int round = 0; round < (search->stops_at_calls ? 1 : 2) && !search->arrived; round++) {
        search->passes_calls = round;
        flow__search(flow_at(inference, search->depth), inference->pages, &all_ways);
    }
    return search->arrived;
}

static bool leads_from_entry(struct inference *inference, uint64_t entry, uint64_t goal, struct rule_draft *draft,
                             bool *by_calls)
{
    struct search search = { .inference = inference, .goal = goal, .from_entry = true, .draft = draft };
    bool leads = entry && find_way(&search, entry);
    *by_calls = search.passes_calls;
    return leads;
}

// Some linkers give a library the start of its code as an entry point, but that code is an ordinary function.
static bool is_program_start(struct inference *inference, uint64_t entry, uint64_t pc)
{
    enum start_code kind = pc - entry < ENTRY_CODE_MOST_BYTES ? idiom_start_code(inference->code, entry) : START_NONE;
    struct search search = { .inference = inference, .goal = pc, .stops_at_calls = kind == START_OF_PROGRAM };
    return kind != START_NONE && find_way(&search, entry);
}

// Counted from the CFA; 0 if it is in a register.
static int32_t return_slot(const struct rule_draft *draft)
{
    const struct place *place = rule_draft__place(draft, REGISTER_PC);
    return place ? place->offset : 0;
}

static bool disagree(const struct rule_draft *one, const struct rule_draft *other)
{
    return (one->rule.cfa.number == other->rule.cfa.number && one->rule.cfa.offset != other->rule.cfa.offset) ||
           (return_slot(one) && return_slot(other) && return_slot(one) != return_slot(other));
}

static void renew_allowance(struct inference *inference)
{
    map__clear(&inference->endings);
    inference->instructions_left = INSTRUCTIONS_MOST;
}

bool inference__rule(struct inference *inference, struct inference_question *question, struct rule_draft *draft)
{
    const struct extent *code = inference->code = question->code;
    if (idiom_draft_rule(code, question->address, draft))
        return true;
    uint64_t pc = idiom_instruction_at(code, question->function, question->address);
    if (!pc)
        return false;

    pages__begin(inference->pages, &inference->memory);
    renew_allowance(inference);
    if (is_program_start(inference, question->program_entry, pc)) {
        question->function = question->program_entry;
        rule_draft__root(draft);
        return true;
    }

    struct rule_draft forward, backward;
    bool returns = find_way(&(struct search){ .inference = inference, .draft = &forward }, pc);
    uint64_t function = question->function ? question->function : idiom_nearest_callee(code, pc);
    // In a function that never returns, that search may have used it all up.
    if (!inference->instructions_left)
        renew_allowance(inference);
    bool by_calls, entered = leads_from_entry(inference, function, pc, &backward, &by_calls);
    bool agree = entered && returns && !disagree(&forward, &backward);
    // With a link register the stack is always aligned, so nothing shows that a way has run on into a leaf.
    bool may_be_leaf = returns ? !return_slot(&forward) : pc == question->address;
    // A symbol is surer than a way to a return, and that is surer than a guess at where the function starts.
    if (!question->function && ((returns && !agree) || (HAS_LINK_REGISTER && by_calls && may_be_leaf)))
        entered = false;
    if (entered)
        question->function = function;
    // There, too, a register may be saved on some ways only. Those that lead on are the ones to tell.
    if (HAS_LINK_REGISTER && agree)
        entered = false;
    if (entered || returns)
        *draft = entered ? backward : forward;
    return entered || returns;
}

bool inference__refine(struct inference *inference, struct coarse_function *function, uint64_t address,
                       struct rule_draft *draft)
{
    inference->code = function->code;
    pages__begin(inference->pages, &inference->memory);
    function->pages = inference->pages;
    return coarse_function__rule(function, flow_at(inference, 0), address, draft);
}
