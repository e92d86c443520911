// Compiled code has the same frame at an instruction however it got there, so any one way from there to a return, or
// from the function's entry to there, shows the frame. The danger is a way that does not exist: past a call that never
// returns lies other code, with another frame. So ways without calls are tried first, a call is passed only if a way
// through its callee is found too, and the stack must turn out to have been aligned for it as the ABI asks.
#include "native/cfi_infer.h"

#include <sys/param.h>

#include "base/mem.h"
#include "elf/arch.h"
#include "insn/symexec.h"
#include "native/insn_patterns.h"

#define MAX_INSTRUCTIONS 8000 // for each direction of one question
#define MAX_CALLEE_DEPTH 5
#define MAX_ENTRY_CODE_BYTES 256
#define MAX_SAVE_AREA_SLOTS 48
#define TO_RETURN 0

enum ending { ENDING_NEVER = 1, ENDING_UNSEEN, ENDING_RETURNS };

struct cfi_infer {
    const struct file_range *code;
    struct memory memory;
    struct remote_mem *remote;
    struct symexec *flows[MAX_CALLEE_DEPTH + 1]; // made when first needed
    struct map endings;                          // of callees
    size_t instructions_left;
};

struct search {
    struct cfi_infer *infer_scratch;
    size_t depth;
    uint64_t goal;
    bool from_entry;
    bool stops_at_calls;
    struct rule_builder *builder; // or NULL

    bool passes_calls;
    struct sym_value aligned_sp; // at a call
    uint64_t previous, current;  // instructions
    bool arrived, jumped_out;
};

static void read_code(void *context, struct memory_range *ranges, size_t count)
{
    const struct file_range *code = ((struct cfi_infer *)context)->code;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        size_t before = range->address < code->address ? MIN(code->address - range->address, range->size) : 0;
        memset(range->into, 0, range->size);
        range->ok = file_range__read_some(code, range->address + before - code->address, (char *)range->into + before,
                                          range->size - before);
    }
}

struct cfi_infer *cfi_infer__new(void)
{
    struct cfi_infer *infer_scratch = mem_new(struct cfi_infer);
    infer_scratch->memory = (struct memory){ .read = read_code, .context = infer_scratch };
    infer_scratch->remote = remote_mem__new();
    return infer_scratch;
}

void cfi_infer__free(struct cfi_infer *infer_scratch)
{
    if (!infer_scratch)
        return;
    for (size_t i = 0; i < COUNT_OF(infer_scratch->flows); i++)
        symexec__free(infer_scratch->flows[i]);
    remote_mem__free(infer_scratch->remote);
    map__free(&infer_scratch->endings);
    free(infer_scratch);
}

static bool is_sum(struct sym_value value, int number)
{
    return sym_value__starts_from(&value, number) && !value.step_count;
}

static bool is_untouched(struct sym_value value, int number)
{
    return is_sum(value, number) && !value.add;
}

static bool is_aligned(const struct search *search, struct sym_value sp)
{
    if (search->from_entry)
        return !is_sum(sp, REGISTER_SP) || (sp.add - (int64_t)CALL_PUSHES_BYTES) % CALL_ALIGNMENT == 0;
    struct sym_value aligned = search->aligned_sp;
    return aligned.base != sp.base || aligned.step_count || sp.step_count ||
           (sp.add - (int64_t)aligned.add) % CALL_ALIGNMENT == 0;
}

// Where a register's first value is among so many slots from `lowest` up, counted down from where the stack pointer
// began; or 0.
static int32_t stored_among(const struct symexec *symexec, int number, struct sym_value lowest, int slots)
{
    for (int slot = slots - 1; is_sum(lowest, REGISTER_SP) && slot >= 0; slot--) {
        struct sym_value address = sym_value__plus(lowest, slot * (int64_t)sizeof(uint64_t));
        if (address.add < 0 && address.add > INT32_MIN / 2 && is_untouched(symexec__load(symexec, address), number))
            return -address.add;
    }
    return 0;
}

// How many bytes below where the stack pointer began a register's first value has been saved, or 0. Pushes put it at
// the top of the frame. With a link register the frame is made first, and GCC saves at its foot, above any arguments.
static int32_t pushed_at(const struct symexec *symexec, int number)
{
    const int slots = HAS_LINK_REGISTER ? MAX_SAVE_AREA_SLOTS : __builtin_popcount(CALLEE_SAVED_REGISTERS);
    struct sym_value top = sym_value__plus(sym_value__of(REGISTER_SP), -slots * (int64_t)sizeof(uint64_t));
    int32_t below = stored_among(symexec, number, top, slots);
    if (!below && HAS_LINK_REGISTER)
        below = stored_among(symexec, number, symexec__register(symexec, REGISTER_FP), slots);
    if (!below && HAS_LINK_REGISTER)
        below = stored_among(symexec, number, symexec__register(symexec, REGISTER_SP), slots);
    return below;
}

// Whether the way has stored a register's first value, in a frame that it made or in one that was there already.
static bool has_stored(const struct symexec *symexec, int number)
{
    for (int slot = 0; HAS_LINK_REGISTER && slot < MAX_SAVE_AREA_SLOTS; slot++) {
        if (is_untouched(
                symexec__load(symexec, sym_value__plus(sym_value__of(REGISTER_SP), slot * (int64_t)sizeof(uint64_t))),
                number))
            return true;
    }
    return pushed_at(symexec, number);
}

// What is in the registers at the return is the caller's, and the flow says where that is now.
static bool build_at_return(const struct search *search, const struct symexec *symexec, struct rule_builder *builder)
{
    struct sym_value cfa = sym_value__plus(symexec__register(symexec, REGISTER_SP), CALL_PUSHES_BYTES);
    int base = is_sum(cfa, REGISTER_SP) ? REGISTER_SP : REGISTER_FP;
    if (!is_sum(cfa, base) || cfa.add < CALL_PUSHES_BYTES || !is_aligned(search, cfa))
        return false;
    if (!HAS_LINK_REGISTER || is_untouched(symexec__register(symexec, REGISTER_RETURN), REGISTER_RETURN)) {
        rule_builder__start_called(builder, base, cfa.add);
    } else {
        rule_builder__start(builder, base, cfa.add);
        if (!rule_builder__save_loaded(builder, REGISTER_PC, symexec__register(symexec, REGISTER_RETURN)))
            return false;
    }
    for (int number = 0; number < REGISTER_PC; number++) {
        struct sym_value value = symexec__register(symexec, number);
        if (!(CALLEE_SAVED_REGISTERS >> number & 1) || is_untouched(value, number))
            continue;
        builder->rule.kept &= ~(1U << number);
        // A prologue pushes by the stack pointer what the epilogue may load by the frame pointer.
        if (base == REGISTER_SP || !has_stored(symexec, number))
            rule_builder__save_loaded(builder, number, value);
    }
    return true;
}

// Whether the frame pointer points to its first value, and that lies below the return address.
static bool has_frame_record(const struct symexec *symexec)
{
    struct sym_value fp = symexec__register(symexec, REGISTER_FP);
    if (HAS_LINK_REGISTER)
        return is_sum(fp, REGISTER_SP) && is_untouched(symexec__load(symexec, fp), REGISTER_FP);
    return is_sum(fp, REGISTER_SP) && fp.add == CALL_PUSHES_BYTES - FRAME_RECORD_BYTES;
}

// What was in the registers on entry is the caller's, and has been saved in the frame if at all.
static bool build_from_entry(const struct symexec *symexec, struct rule_builder *builder)
{
    // Code with a frame pointer is free to push in a loop, as V8's interpreter does.
    bool framed = has_frame_record(symexec) || !is_sum(symexec__register(symexec, REGISTER_SP), REGISTER_SP);
    struct sym_value now = symexec__register(symexec, framed ? REGISTER_FP : REGISTER_SP);
    if (!is_sum(now, REGISTER_SP) || now.add > 0 || now.add < INT32_MIN / 2)
        return false;
    (HAS_LINK_REGISTER ? rule_builder__start : rule_builder__start_called)(builder, framed ? REGISTER_FP : REGISTER_SP,
                                                                           CALL_PUSHES_BYTES - now.add);
    for (int number = 0; number < REGISTER_PC; number++) {
        bool is_link = number == REGISTER_RETURN;
        if (!is_link && !(CALLEE_SAVED_REGISTERS >> number & 1))
            continue;
        // Once it is saved, other ways may have changed it even if this one has not.
        int32_t below = pushed_at(symexec, number);
        bool untouched = is_untouched(symexec__register(symexec, number), number);
        struct place place = { .number = is_link ? REGISTER_PC : number, .offset = -below - CALL_PUSHES_BYTES };
        // On arm64 they may also not have saved it.
        bool unsure = below && untouched && HAS_LINK_REGISTER && !is_link && number != REGISTER_FP;
        if (below && !unsure && (!untouched || framed || below <= -now.add))
            rule_builder__save(builder, place);
        else if (is_link && !(untouched && rule_builder__return_by(builder, number)))
            return false;
        else if (!untouched || unsure)
            builder->rule.kept &= ~(1U << number);
    }
    return true;
}

static bool visit(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct search *search = context;
    if (!search->infer_scratch->instructions_left)
        return true;
    search->infer_scratch->instructions_left--;

    if (search->goal != TO_RETURN) {
        if (point->address == search->goal)
            search->arrived = !search->builder || build_from_entry(symexec, search->builder);
        return point->address == search->goal;
    }
    if (point->event == SYMEXEC_INSTRUCTION) {
        search->previous = search->current;
        search->current = point->address;
    }
    bool jumps_out =
        point->event == SYMEXEC_JUMP_INDIRECT &&
        (search->from_entry || insn_jumps_out(search->infer_scratch->code, search->previous, point->address));
    if (point->event != SYMEXEC_RETURN && !jumps_out)
        return false;
    search->jumped_out = jumps_out;
    search->arrived = search->from_entry ? is_untouched(symexec__register(symexec, REGISTER_SP), REGISTER_SP)
                                         : build_at_return(search, symexec, search->builder);
    return search->arrived;
}

static bool find_way(struct search *search, uint64_t start);

static enum ending ending_of(struct cfi_infer *infer_scratch, uint64_t callee, size_t depth)
{
    if (!callee || !file_range__has(infer_scratch->code, callee) || depth > MAX_CALLEE_DEPTH)
        return ENDING_UNSEEN;
    if (!map__number(&infer_scratch->endings, callee)) {
        map__put_number(&infer_scratch->endings, callee, ENDING_UNSEEN); // while it calls itself
        struct search search = { .infer_scratch = infer_scratch, .depth = depth, .from_entry = true };
        enum ending ending = ENDING_NEVER;
        if (find_way(&search, callee))
            ending = search.jumped_out || search.aligned_sp.base ? ENDING_UNSEEN : ENDING_RETURNS;
        map__put_number(&infer_scratch->endings, callee, ending);
    }
    return map__number(&infer_scratch->endings, callee);
}

static enum symexec_passage passes_call(void *context, const struct symexec *symexec, uint64_t callee)
{
    struct search *search = context;
    enum ending ending =
        search->passes_calls ? ending_of(search->infer_scratch, callee, search->depth + 1) : ENDING_NEVER;
    // A callee that can return may still not, given certain arguments, and only from an entry does that do no harm.
    if (ending == ENDING_NEVER || (ending == ENDING_RETURNS && search->from_entry))
        return ending == ENDING_RETURNS ? SYMEXEC_PASSES : SYMEXEC_STOPS;
    struct sym_value sp = symexec__register(symexec, REGISTER_SP);
    if (!search->aligned_sp.base)
        search->aligned_sp = sp;
    return is_aligned(search, sp) ? SYMEXEC_PASSES : SYMEXEC_STOPS;
}

static struct symexec *symexec_at(struct cfi_infer *infer_scratch, size_t depth)
{
    if (!infer_scratch->flows[depth])
        infer_scratch->flows[depth] = symexec__new();
    return infer_scratch->flows[depth];
}

static bool find_way(struct search *search, uint64_t start)
{
    struct cfi_infer *infer_scratch = search->infer_scratch;
    struct symexec_search all_ways = { .start = start,
                                       .low = infer_scratch->code->address,
                                       .high = infer_scratch->code->address + infer_scratch->code->size,
                                       .visit = visit,
                                       .passes_call = passes_call,
                                       .context = search };
    for (int round = 0; round < (search->stops_at_calls ? 1 : 2) && !search->arrived; round++) {
        search->passes_calls = round;
        symexec__search(symexec_at(infer_scratch, search->depth), infer_scratch->remote, &all_ways);
    }
    return search->arrived;
}

static bool leads_from_entry(struct cfi_infer *infer_scratch, uint64_t entry, uint64_t goal,
                             struct rule_builder *builder, bool *by_calls)
{
    struct search search = { .infer_scratch = infer_scratch, .goal = goal, .from_entry = true, .builder = builder };
    bool leads = entry && find_way(&search, entry);
    *by_calls = search.passes_calls;
    return leads;
}

// Some linkers give a library the start of its code as an entry point, but that code is an ordinary function.
static bool is_program_start(struct cfi_infer *infer_scratch, uint64_t entry, uint64_t pc)
{
    enum start_code kind = pc - entry < MAX_ENTRY_CODE_BYTES ? insn_start_code(infer_scratch->code, entry) : START_NONE;
    struct search search = { .infer_scratch = infer_scratch, .goal = pc, .stops_at_calls = kind == START_OF_PROGRAM };
    return kind != START_NONE && find_way(&search, entry);
}

// Counted from the CFA; 0 if it is in a register.
static int32_t return_slot(const struct rule_builder *builder)
{
    const struct place *place = rule_builder__place(builder, REGISTER_PC);
    return place ? place->offset : 0;
}

static bool disagree(const struct rule_builder *one, const struct rule_builder *other)
{
    return (one->rule.cfa.number == other->rule.cfa.number && one->rule.cfa.offset != other->rule.cfa.offset) ||
           (return_slot(one) && return_slot(other) && return_slot(one) != return_slot(other));
}

static void renew_budget(struct cfi_infer *infer_scratch)
{
    map__clear(&infer_scratch->endings);
    infer_scratch->instructions_left = MAX_INSTRUCTIONS;
}

bool cfi_infer__rule(struct cfi_infer *infer_scratch, struct cfi_infer_query *query, struct rule_builder *builder)
{
    const struct file_range *code = infer_scratch->code = query->code;
    if (insn_build_rule(code, query->address, builder))
        return true;
    uint64_t pc = insn_instruction_at(code, query->function, query->address);
    if (!pc)
        return false;

    remote_mem__begin(infer_scratch->remote, &infer_scratch->memory);
    renew_budget(infer_scratch);
    if (is_program_start(infer_scratch, query->program_entry, pc)) {
        query->function = query->program_entry;
        rule_builder__root(builder);
        return true;
    }

    struct rule_builder forward, backward;
    bool returns = find_way(&(struct search){ .infer_scratch = infer_scratch, .builder = &forward }, pc);
    uint64_t function = query->function ? query->function : insn_nearest_callee(code, pc);
    // In a function that never returns, that search may have used it all up.
    if (!infer_scratch->instructions_left)
        renew_budget(infer_scratch);
    bool by_calls, entered = leads_from_entry(infer_scratch, function, pc, &backward, &by_calls);
    bool agree = entered && returns && !disagree(&forward, &backward);
    // With a link register the stack is always aligned, so nothing shows that a way has run on into a leaf.
    bool may_be_leaf = returns ? !return_slot(&forward) : pc == query->address;
    // A symbol is surer than a way to a return, and that is surer than a guess at where the function starts.
    if (!query->function && ((returns && !agree) || (HAS_LINK_REGISTER && by_calls && may_be_leaf)))
        entered = false;
    if (entered)
        query->function = function;
    // There, too, a register may be saved on some ways only. Those that lead on are the ones to tell.
    if (HAS_LINK_REGISTER && agree)
        entered = false;
    if (entered || returns)
        *builder = entered ? backward : forward;
    return entered || returns;
}

bool cfi_infer__refine(struct cfi_infer *infer_scratch, struct sync_cfi_function *function, uint64_t address,
                       struct rule_builder *builder)
{
    infer_scratch->code = function->code;
    remote_mem__begin(infer_scratch->remote, &infer_scratch->memory);
    function->remote = infer_scratch->remote;
    return sync_cfi_function__rule(function, symexec_at(infer_scratch, 0), address, builder);
}
