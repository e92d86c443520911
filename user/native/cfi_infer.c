// In compiled code, the frame at an instruction is the same whichever path led there. So any one path from the
// instruction to a return, or from the function's entry to the instruction, reveals the frame.
//
// The risk is a path that cannot really run: after a call that never returns comes unrelated code, with another frame.
// So paths without calls are tried first, a call is skipped only if a path through its callee is found too, and the
// stack must turn out to have been aligned at the call as the ABI requires.
#include "native/cfi_infer.h"

#include <sys/param.h>

#include "base/mem.h"
#include "elf/arch.h"
#include "insn/symexec.h"
#include "native/insn_patterns.h"

#define MAX_INSTRUCTIONS 8000 // for each of a query's two searches
#define MAX_CALLEE_DEPTH 5
#define MAX_ENTRY_CODE_BYTES 256
#define MAX_SAVE_AREA_SLOTS 48
#define TO_RETURN 0

enum callee_kind { CALLEE_NORETURN = 1, CALLEE_UNKNOWN, CALLEE_RETURNS };

struct cfi_infer {
    const struct file_range *code;
    struct memory memory;
    struct remote_mem *remote;
    struct symexec *symexecs[MAX_CALLEE_DEPTH + 1]; // one for each depth of callee; created on first use
    struct map callees;                             // callee's address -> enum callee_kind
    size_t instructions_left;
};

struct search {
    struct cfi_infer *infer;
    size_t depth;
    uint64_t goal;
    bool from_entry;
    bool stops_at_calls;
    struct rule_builder *builder; // where to put the rule, or NULL

    bool skips_calls;
    struct sym_value aligned_sp; // sp at the first skipped call, where the ABI says it is aligned
    uint64_t previous, current;  // the addresses of the last two instructions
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
    struct cfi_infer *infer = mem_new(struct cfi_infer);
    infer->memory = (struct memory){ .read = read_code, .context = infer };
    infer->remote = remote_mem__new();
    return infer;
}

void cfi_infer__free(struct cfi_infer *infer)
{
    if (!infer)
        return;
    for (size_t i = 0; i < COUNT_OF(infer->symexecs); i++)
        symexec__free(infer->symexecs[i]);
    remote_mem__free(infer->remote);
    map__free(&infer->callees);
    free(infer);
}

static bool is_sum(struct sym_value value, int number)
{
    return sym_value__starts_from(&value, number) && !value.op_count;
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
    return aligned.base != sp.base || aligned.op_count || sp.op_count ||
           (sp.add - (int64_t)aligned.add) % CALL_ALIGNMENT == 0;
}

// Searches `slots` stack slots from `lowest` upwards for the register's initial value. Returns how many bytes below the
// initial sp it is, or 0.
static int32_t stored_among(const struct symexec *symexec, int number, struct sym_value lowest, int slots)
{
    for (int slot = slots - 1; is_sum(lowest, REGISTER_SP) && slot >= 0; slot--) {
        struct sym_value address = sym_value__plus(lowest, slot * (int64_t)sizeof(uint64_t));
        if (address.add < 0 && address.add > INT32_MIN / 2 && is_untouched(symexec__load(symexec, address), number))
            return -address.add;
    }
    return 0;
}

// How many bytes below the initial sp the register's initial value was saved, or 0. Pushes put it at the top of the
// frame. With a link register the frame is allocated first, and GCC saves at its low end, above any outgoing arguments.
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

// Whether the path has stored the register's initial value, in a frame that the path allocated or in an existing one.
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

// Builds the rule from a path that has reached a return. The registers there hold the caller's values, and their
// symbolic values say where those are at the starting pc.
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
        builder->rule.preserved &= ~(1U << number);
        // A prologue may save relative to sp what the epilogue loads relative to fp. Then the slot is not yet filled.
        if (base == REGISTER_SP || !has_stored(symexec, number))
            rule_builder__save_loaded(builder, number, value);
    }
    return true;
}

// Whether fp points to a frame record: its own initial value, stored just below the return address.
static bool has_frame_record(const struct symexec *symexec)
{
    struct sym_value fp = symexec__register(symexec, REGISTER_FP);
    if (HAS_LINK_REGISTER)
        return is_sum(fp, REGISTER_SP) && is_untouched(symexec__load(symexec, fp), REGISTER_FP);
    return is_sum(fp, REGISTER_SP) && fp.add == CALL_PUSHES_BYTES - FRAME_RECORD_BYTES;
}

// Builds the rule from a path that started at the function's entry. The initial registers are the caller's, and any
// that were saved are in the frame.
static bool build_from_entry(const struct symexec *symexec, struct rule_builder *builder)
{
    // Prefer the frame pointer: code that has one may push in a loop, as V8's interpreter does.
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
        // Once a register is saved, use the slot: other paths may have changed the register even if this one has not.
        int32_t below = pushed_at(symexec, number);
        bool untouched = is_untouched(symexec__register(symexec, number), number);
        struct location location = { .number = is_link ? REGISTER_PC : number, .offset = -below - CALL_PUSHES_BYTES };
        // On arm64, other paths may also not have saved it.
        bool unsure = below && untouched && HAS_LINK_REGISTER && !is_link && number != REGISTER_FP;
        if (below && !unsure && (!untouched || framed || below <= -now.add))
            rule_builder__save(builder, location);
        else if (is_link && !(untouched && rule_builder__return_in(builder, number)))
            return false;
        else if (!untouched || unsure)
            builder->rule.preserved &= ~(1U << number);
    }
    return true;
}

static bool visit(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct search *search = context;
    if (!search->infer->instructions_left)
        return true;
    search->infer->instructions_left--;

    if (search->goal != TO_RETURN) {
        if (point->address == search->goal)
            search->arrived = !search->builder || build_from_entry(symexec, search->builder);
        return point->address == search->goal;
    }
    if (point->event == SYMEXEC_INSTRUCTION) {
        search->previous = search->current;
        search->current = point->address;
    }
    bool jumps_out = point->event == SYMEXEC_JUMP_INDIRECT &&
                     (search->from_entry || insn_jumps_out(search->infer->code, search->previous, point->address));
    if (point->event != SYMEXEC_RETURN && !jumps_out)
        return false;
    search->jumped_out = jumps_out;
    search->arrived = search->from_entry ? is_untouched(symexec__register(symexec, REGISTER_SP), REGISTER_SP)
                                         : build_at_return(search, symexec, search->builder);
    return search->arrived;
}

static bool find_path(struct search *search, uint64_t start);

static enum callee_kind classify_callee(struct cfi_infer *infer, uint64_t callee, size_t depth)
{
    if (!callee || !file_range__has(infer->code, callee) || depth > MAX_CALLEE_DEPTH)
        return CALLEE_UNKNOWN;
    if (!map__number(&infer->callees, callee)) {
        map__put_number(&infer->callees, callee, CALLEE_UNKNOWN); // the answer for a recursive call
        struct search search = { .infer = infer, .depth = depth, .from_entry = true };
        enum callee_kind kind = CALLEE_NORETURN;
        if (find_path(&search, callee))
            kind = search.jumped_out || search.aligned_sp.base ? CALLEE_UNKNOWN : CALLEE_RETURNS;
        map__put_number(&infer->callees, callee, kind);
    }
    return map__number(&infer->callees, callee);
}

static enum symexec_call_action on_call(void *context, const struct symexec *symexec, uint64_t callee)
{
    struct search *search = context;
    enum callee_kind kind =
        search->skips_calls ? classify_callee(search->infer, callee, search->depth + 1) : CALLEE_NORETURN;
    // A callee that can return may still not return for some arguments. That is harmless only in a search from the
    // entry; elsewhere, check the stack's alignment too.
    if (kind == CALLEE_NORETURN || (kind == CALLEE_RETURNS && search->from_entry))
        return kind == CALLEE_RETURNS ? SYMEXEC_CALL_SKIP : SYMEXEC_CALL_STOP;
    struct sym_value sp = symexec__register(symexec, REGISTER_SP);
    if (!search->aligned_sp.base)
        search->aligned_sp = sp;
    return is_aligned(search, sp) ? SYMEXEC_CALL_SKIP : SYMEXEC_CALL_STOP;
}

static struct symexec *symexec_at(struct cfi_infer *infer, size_t depth)
{
    if (!infer->symexecs[depth])
        infer->symexecs[depth] = symexec__new();
    return infer->symexecs[depth];
}

static bool find_path(struct search *search, uint64_t start)
{
    struct cfi_infer *infer = search->infer;
    struct symexec_search all_paths = { .start = start,
                                        .low = infer->code->address,
                                        .high = infer->code->address + infer->code->size,
                                        .visit = visit,
                                        .on_call = on_call,
                                        .context = search };
    for (int round = 0; round < (search->stops_at_calls ? 1 : 2) && !search->arrived; round++) {
        search->skips_calls = round;
        symexec__search(symexec_at(infer, search->depth), infer->remote, &all_paths);
    }
    return search->arrived;
}

static bool leads_from_entry(struct cfi_infer *infer, uint64_t entry, uint64_t goal, struct rule_builder *builder,
                             bool *by_calls)
{
    struct search search = { .infer = infer, .goal = goal, .from_entry = true, .builder = builder };
    bool leads = entry && find_path(&search, entry);
    *by_calls = search.skips_calls;
    return leads;
}

// Whether the pc is in _start. Some linkers set a library's entry point to the start of its code, which is an ordinary
// function, so the instructions are checked too.
static bool is_program_start(struct cfi_infer *infer, uint64_t entry, uint64_t pc)
{
    enum start_code kind = pc - entry < MAX_ENTRY_CODE_BYTES ? insn_start_code(infer->code, entry) : START_NONE;
    struct search search = { .infer = infer, .goal = pc, .stops_at_calls = kind == START_OF_PROGRAM };
    return kind != START_NONE && find_path(&search, entry);
}

// The return address's offset from the CFA, or 0 if it is in a register.
static int32_t return_slot(const struct rule_builder *builder)
{
    const struct location *location = rule_builder__location(builder, REGISTER_PC);
    return location ? location->offset : 0;
}

static bool disagree(const struct rule_builder *one, const struct rule_builder *other)
{
    return (one->rule.cfa.number == other->rule.cfa.number && one->rule.cfa.offset != other->rule.cfa.offset) ||
           (return_slot(one) && return_slot(other) && return_slot(one) != return_slot(other));
}

static void renew_budget(struct cfi_infer *infer)
{
    map__clear(&infer->callees);
    infer->instructions_left = MAX_INSTRUCTIONS;
}

bool cfi_infer__rule(struct cfi_infer *infer, struct cfi_infer_query *query, struct rule_builder *builder)
{
    const struct file_range *code = infer->code = query->code;
    if (insn_build_rule(code, query->address, builder))
        return true;
    uint64_t pc = insn_instruction_at(code, query->function, query->address);
    if (!pc)
        return false;

    remote_mem__begin(infer->remote, &infer->memory);
    renew_budget(infer);
    if (is_program_start(infer, query->program_entry, pc)) {
        query->function = query->program_entry;
        rule_builder__root(builder);
        return true;
    }

    struct rule_builder forward, backward;
    bool returns = find_path(&(struct search){ .infer = infer, .builder = &forward }, pc);
    uint64_t function = query->function ? query->function : insn_nearest_callee(code, pc);
    // In a function that never returns, the search for a return may have used up the budget.
    if (!infer->instructions_left)
        renew_budget(infer);
    bool by_calls, entered = leads_from_entry(infer, function, pc, &backward, &by_calls);
    bool agree = entered && returns && !disagree(&forward, &backward);
    // With a link register the stack is always aligned, so nothing reveals that a path has run on into a leaf function.
    bool may_be_leaf = returns ? !return_slot(&forward) : pc == query->address;
    // Trust an entry known from a symbol first, then a path to a return, and a guessed entry last.
    if (!query->function && ((returns && !agree) || (HAS_LINK_REGISTER && by_calls && may_be_leaf)))
        entered = false;
    if (entered)
        query->function = function;
    // With a link register, a register may be saved on some paths only, so prefer the path to the return.
    if (HAS_LINK_REGISTER && agree)
        entered = false;
    if (entered || returns)
        *builder = entered ? backward : forward;
    return entered || returns;
}

bool cfi_infer__refine(struct cfi_infer *infer, struct sync_cfi_function *function, uint64_t address,
                       struct rule_builder *builder)
{
    infer->code = function->code;
    remote_mem__begin(infer->remote, &infer->memory);
    function->remote = infer->remote;
    return sync_cfi_function__rule(function, symexec_at(infer, 0), address, builder);
}
