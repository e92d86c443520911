// At a call, the frame is as the CFI says; at a return or a tail call, it is gone. So the code is executed symbolically
// to the next such point, and the rule there is rewritten in terms of the registers at the starting pc. No path passes
// a call that might not return, so every path is real. The end of the prologue is not such a point: LLVM moves stores
// past it, to pair them with later ones.
#include "native/sync_cfi.h"

#include "elf/arch.h"
#include "elf/code_arm64.h"
#include "native/insn_patterns.h"

#define MAX_INSTRUCTIONS 4000
#define MAX_OUTSIDE 32 // instructions outside the function: enough for a PLT entry or a shared epilogue
#define MAX_RUN 64     // instructions without a branch

#define PUSH_LR 0xf81f0ffeU
#define POP_LR 0xf84107feU

struct search {
    const struct sync_cfi_function *function;
    uint64_t start;
    uint64_t goal; // the pc to reach, in a search from the entry; else 0
    struct rule_builder *builder;
    int executed, executed_outside;
    bool found, ended_outside;
};

static bool is_sum(struct sym_value value, int number)
{
    return sym_value__starts_from(&value, number) && !value.op_count;
}

static bool is_branch(uint32_t word)
{
    return a64_is(word, 0x1c000000, 0x14000000) && !a64_is(word, 0xfe000000, 0xd4000000); // except system instructions
}

// Whether a backward scan from `from` may go as far as `address`.
static bool is_near(const struct sync_cfi_function *function, uint64_t from, uint64_t address)
{
    return span__has(function->span, address) && from - address <= MAX_RUN * INSTRUCTION_BYTES;
}

static bool loads_link_register(uint32_t word)
{
    bool is_pair = a64_is(word, 0xfe4003e0, 0xa84003e0), is_single = a64_is(word, 0xfec003e0, 0xf84003e0);
    return ((is_pair || is_single) && (word & 31) == REGISTER_LR) || (is_pair && (word >> 10 & 31) == REGISTER_LR);
}

// With -Oz, LLVM outlines common instruction sequences into functions, even from the middle of a prologue or an
// epilogue.
static bool may_be_outlined(struct remote_mem *remote, uint64_t callee)
{
    for (uint64_t at = callee; at - callee <= MAX_RUN * INSTRUCTION_BYTES; at += A64_BYTES) {
        uint32_t word = a64_at(remote, at);
        if (!word || is_branch(word))
            return word == RET;
    }
    return false;
}

// Whether this is an ordinary call, at which the frame is complete. Frameless code calls outlined functions too, and
// then saves its return address in a register or on the stack around the call.
static bool is_call_from_frame(struct remote_mem *remote, uint64_t address)
{
    uint32_t word = a64_at(remote, address);
    if (!a64_is_direct_call(word))
        return a64_is_call(word);
    uint32_t before = a64_at(remote, address - A64_BYTES), after = a64_at(remote, address + A64_BYTES);
    return !(before == PUSH_LR && after == POP_LR) &&
           !(a64_is(before, 0xffffffe0, 0xaa1e03e0) && a64_is(after, 0xffe0ffff, 0xaa0003fe)) &&
           !may_be_outlined(remote, address + a64_signed(word, 25, 0) * A64_BYTES);
}

// Records that the caller's register `number` has `value`. Returns false if no rule can express that.
static bool build_value(struct rule_builder *builder, int number, struct sym_value value)
{
    if (number == REGISTER_PC && value.base && !value.op_count && !value.add)
        return rule_builder__return_in(builder, value.base - 1);
    return (is_sum(value, number) && !value.add) || rule_builder__save_loaded(builder, number, value);
}

static bool follows_frame_pointer_setup(const struct sync_cfi_function *function, uint64_t pc)
{
    for (uint64_t at = pc - A64_BYTES; is_near(function, pc, at); at -= A64_BYTES) {
        uint32_t word = a64_at(function->remote, at);
        if (is_branch(word) || a64_is(word, 0xffc003ff, 0x910003fd)) // add x29, sp, number
            return !is_branch(word);
    }
    return false;
}

// Builds the rule for the starting pc, given that `then` holds at the point that execution has reached.
static bool build_from(const struct search *search, const struct rule_builder *then, const struct symexec *symexec)
{
    struct rule_builder *builder = search->builder;
    struct sym_value cfa = sym_value__plus(symexec__register(symexec, then->rule.cfa.number), then->rule.cfa.offset);
    int base = is_sum(cfa, REGISTER_SP) ? REGISTER_SP : REGISTER_FP;
    if (!is_sum(cfa, base))
        return false;
    rule_builder__start(builder, base, cfa.add);
    bool may_still_save = base == REGISTER_FP && follows_frame_pointer_setup(search->function, search->start);
    for (int number = 0; number < REGISTER_COUNT; number++) {
        if (number != REGISTER_PC && !(CALLEE_SAVED_REGISTERS >> number & 1))
            continue;
        const struct location *location = rule_builder__location(then, number);
        struct sym_value value = location && !location->operation_count
                                     ? symexec__load(symexec, sym_value__plus(cfa, location->offset))
                                     : symexec__register(symexec, number == REGISTER_PC ? REGISTER_LR : number);
        // A prologue may set fp first and then save relative to sp, and symbolic execution cannot see that both name
        // the same slot. After the prologue, such a store may also be of a new value.
        bool is_pending = may_still_save && number < REGISTER_FP && symexec__has_pushed(symexec, number);
        if (is_pending ? search->start < search->function->prologue_end : build_value(builder, number, value))
            continue;
        if (number == REGISTER_PC)
            return false;
        builder->rule.preserved &= ~(1U << number);
    }
    return true;
}

static bool arrives_framed(struct search *search, const struct symexec *symexec)
{
    return search->found = build_from(search, &search->function->framed, symexec);
}

static bool arrives_frameless(struct search *search, const struct symexec *symexec)
{
    struct rule_builder called;
    rule_builder__start_called(&called, REGISTER_SP, 0);
    return search->found = build_from(search, &called, symexec);
}

// Whether no branch precedes the end of the prologue. If so, only the epilogues run without the frame.
static bool starts_with_prologue(const struct sync_cfi_function *function)
{
    for (uint64_t at = function->span.start; at < function->prologue_end; at += A64_BYTES) {
        if (is_branch(a64_at(function->remote, at)) || at - function->span.start > MAX_RUN * INSTRUCTION_BYTES)
            return false;
    }
    return true;
}

// Whether an indirect jump is a tail call rather than a switch. It must follow both a release of stack and a reload of
// the link register, since code with a frame pointer also moves sp for other reasons, and any code may use lr as a
// temporary.
static bool follows_epilogue(const struct sync_cfi_function *function, const struct symexec *symexec, uint64_t jump)
{
    struct sym_value sp = symexec__register(symexec, REGISTER_SP);
    bool released = is_sum(sp, REGISTER_SP) && sp.add > 0;
    bool restored = function->framed.rule.cfa.number == REGISTER_SP || symexec__register(symexec, REGISTER_LR).op_count;
    for (uint64_t at = jump - A64_BYTES; is_near(function, jump, at); at -= A64_BYTES) {
        uint32_t word = a64_at(function->remote, at);
        if (is_branch(word))
            break;
        released |= stack_release(word) || pops(word);
        restored |= loads_link_register(word);
    }
    return released && restored;
}

// A jump out of the function is usually a tail call. But the function may also continue there, with a shared epilogue
// or an instruction that the linker has moved. Both show themselves before the other code makes a frame.
static bool visit_outside(struct search *search, const struct symexec *symexec, const struct symexec_point *point)
{
    uint32_t word = a64_at(search->function->remote, point->address);
    if (point->event == SYMEXEC_INSTRUCTION && is_call_from_frame(search->function->remote, point->address))
        return true;
    bool has_left = point->event != SYMEXEC_INSTRUCTION || ++search->executed_outside > MAX_OUTSIDE ||
                    (makes_frame(word) && !insn_veneer_origin(search->function->code, point->address));
    if (has_left)
        arrives_frameless(search, symexec);
    return has_left;
}

static bool visit(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct search *search = context;
    const struct sync_cfi_function *function = search->function;
    if (++search->executed > MAX_INSTRUCTIONS)
        return true;
    if (!span__has(function->span, point->address))
        return search->ended_outside = visit_outside(search, symexec, point);
    search->executed_outside = 0;

    switch (point->event) {
    case SYMEXEC_INSTRUCTION:
        return is_call_from_frame(function->remote, point->address) && arrives_framed(search, symexec);
    case SYMEXEC_JUMP_INDIRECT:
        if (follows_epilogue(function, symexec, point->address))
            return arrives_frameless(search, symexec);
        return starts_with_prologue(function) && arrives_framed(search, symexec);
    case SYMEXEC_RETURN:
    case SYMEXEC_JUMP_OUT:
        return arrives_frameless(search, symexec);
    default:
        return false;
    }
}

static enum symexec_call_action on_call(void *context, const struct symexec *symexec, uint64_t callee)
{
    struct remote_mem *remote = ((const struct search *)context)->function->remote;
    if (is_call_from_frame(remote, symexec__address(symexec)))
        return SYMEXEC_CALL_STOP;
    return may_be_outlined(remote, callee) ? SYMEXEC_CALL_INLINE : SYMEXEC_CALL_SKIP;
}

static bool visit_from_entry(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct search *search = context;
    uint32_t needed = CALLEE_SAVED_REGISTERS | 1U << REGISTER_LR | 1U << REGISTER_SP;
    if (point->address != search->goal)
        return ++search->executed > MAX_INSTRUCTIONS;
    if ((search->found = (symexec__unchanged(symexec) & needed) == needed))
        rule_builder__start_called(search->builder, REGISTER_SP, 0);
    return true;
}

static bool follow(struct search *search, struct symexec *symexec)
{
    const struct file_range *code = search->function->code;
    struct span bounds = search->goal ? search->function->span : (struct span){ code->address, code->size };
    symexec__search(symexec, search->function->remote,
                    &(struct symexec_search){ .start = search->start,
                                              .low = bounds.start,
                                              .high = bounds.start + bounds.size,
                                              .visit = search->goal ? visit_from_entry : visit,
                                              .on_call = on_call,
                                              .context = search });
    return search->found;
}

// The conditional branch, such as a switch's range check, that falls through to `pc` with the frame unchanged; or 0.
static uint64_t branch_before(const struct sync_cfi_function *function, uint64_t pc)
{
    for (uint64_t at = pc - A64_BYTES; is_near(function, pc, at); at -= A64_BYTES) {
        uint32_t word = a64_at(function->remote, at);
        if (is_branch(word))
            return a64_is(word, 0xff000000, 0x54000000) || a64_is(word, 0x7c000000, 0x34000000) ? at : 0;
        if (makes_frame(word) || stack_release(word) || pops(word) || loads_link_register(word))
            break;
    }
    return 0;
}

// A cold part of a function is entered with the frame already made, and its CFI is correct from its first instruction.
// But LLVM also describes a frame at the entry when it has merged the allocation into a later store, so check for that.
static bool inherits_frame(const struct sync_cfi_function *function)
{
    const struct location *cfa = &function->framed.rule.cfa;
    uint64_t start = function->span.start;
    if (function->prologue_end != start || (cfa->number == REGISTER_SP && !cfa->offset))
        return false;
    for (uint64_t at = start; cfa->number == REGISTER_SP && at - start <= MAX_RUN * INSTRUCTION_BYTES;
         at += A64_BYTES) {
        uint32_t word = a64_at(function->remote, at);
        if (is_branch(word) || makes_frame(word))
            return is_branch(word);
    }
    return true;
}

static bool build_framed(const struct sync_cfi_function *function, struct rule_builder *builder)
{
    *builder = function->framed;
    return true;
}

static bool build_at(const struct sync_cfi_function *function, struct symexec *symexec, uint64_t pc,
                     struct rule_builder *builder)
{
    struct search onward = { .function = function, .start = pc, .builder = builder };
    if (follow(&onward, symexec))
        return true;
    if (onward.ended_outside && function->framed.rule.cfa.offset)
        return false;

    // Every path from the pc ends in a switch, a trap or a loop.
    if (pc >= function->prologue_end && starts_with_prologue(function))
        return build_framed(function, builder);
    struct search from_entry = { .function = function, .start = function->span.start, .goal = pc, .builder = builder };
    if (follow(&from_entry, symexec))
        return true;
    struct search from_branch = { .function = function, .start = branch_before(function, pc), .builder = builder };
    return from_branch.start && follow(&from_branch, symexec) &&
           (!builder->rule.cfa.offset || build_framed(function, builder));
}

// The rule for a frame whose callee is an outlined function. The callee's rule gives sp as it will be on return, even
// if the callee is part of this function's prologue or epilogue. But the callee may not have saved its registers yet.
static bool build_for_outlined_callee(const struct sync_cfi_function *function, struct symexec *symexec, uint64_t call,
                                      struct rule_builder *builder)
{
    struct rule_builder after;
    if (!build_at(function, symexec, call + A64_BYTES, &after))
        return false;
    *builder = after;
    const struct location *pc = rule_builder__location(&after, REGISTER_PC);
    if (call < function->prologue_end && !pc->operation_count) {
        rule_builder__start(builder, after.rule.cfa.number, after.rule.cfa.offset);
        builder->rule.preserved = after.rule.preserved;
        rule_builder__save(builder, *pc);
    }
    return true;
}

bool sync_cfi_function__rule(const struct sync_cfi_function *function, struct symexec *symexec, uint64_t address,
                             struct rule_builder *builder)
{
    uint64_t pc = instruction_start(address);
    if (is_call_from_frame(function->remote, pc) || inherits_frame(function))
        return build_framed(function, builder);
    bool in_callee = address != pc && a64_is_call(a64_at(function->remote, pc));
    // A negative offset means that sp would go down on return, so this is an outlined prologue.
    return (in_callee ? build_for_outlined_callee : build_at)(function, symexec, pc, builder) &&
           builder->rule.cfa.offset >= 0;
}
