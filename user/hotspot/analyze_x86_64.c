// The x86-64 part of the analysis of a pc (pc_analysis.h): recognizes where the interpreter builds and removes its
// frame, and unwinds the deoptimization blob.
#include "hotspot/pc_analysis.h"

static const uint8_t interpreter_prologue[] = { 0x50, 0x55, 0x48, 0x8b, 0xec, 0x41, 0x55 }; // push rax; enter; push r13

// The deoptimization blob's frame is complete whenever it calls the VM. Its code cannot be followed past the next call.
static bool visit_until_call(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct pc_analysis *analysis = context;
    struct unwind_candidate candidate = symexec__framed(symexec, analysis->blob->frame_bytes);
    if (point->event == SYMEXEC_INSTRUCTION && !point->after_call && candidate.sp.op_count == 0 && candidate.sp.base) {
        analysis->fallback_count = 0;
        pc_analysis__add_fallback(analysis, candidate);
    }
    if (point->after_call && analysis->fallback_count)
        pc_analysis__add_candidate(analysis, analysis->fallbacks[0]);
    return point->after_call || point->event != SYMEXEC_INSTRUCTION;
}

void pc_analysis__deopt_blob(struct pc_analysis *analysis, bool at_call)
{
    const struct vm_offsets *offsets = &analysis->reader->vm->offsets;
    if (!at_call)
        pc_analysis__search(analysis, analysis->blob->code, analysis->blob->code_end, visit_until_call);
    // The blob sets the anchor and then aligns the stack for the call, so the anchor's sp is the frame's.
    struct sym_value frame_sp =
        sym_value__loaded(sym_value__plus(sym_value__of(REGISTER_THREAD), offsets->thread_anchor + offsets->anchor_sp));
    if (vm_offsets__has(offsets, FEATURE_THREADS) && vm_offsets__has(offsets, FEATURE_ANCHORS))
        pc_analysis__add_candidate(analysis, candidate_framed_at(frame_sp, analysis->blob->frame_bytes));
    if (!at_call)
        return;
    pc_analysis__add_candidate(analysis, candidate_framed(analysis->blob->frame_bytes));
    pc_analysis__add_candidate(analysis, candidate_by_frame_pointer());
}

static uint64_t find_code(const struct vm *vm, uint64_t from, uint64_t to, const uint8_t *expected, size_t size)
{
    enum { MAX_DISTANCE = 4096 };
    uint8_t bytes[MAX_DISTANCE];
    size_t length = remote_mem__read_some(vm->remote, from, bytes, to - from < MAX_DISTANCE ? to - from : MAX_DISTANCE);
    const uint8_t *found = memmem(bytes, length, expected, size);
    return found ? from + (found - bytes) : 0;
}

static bool visit_interpreter(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct pc_analysis *analysis = context;
    if (point->address == analysis->stop || point->event == SYMEXEC_JUMP_OUT)
        return pc_analysis__add_candidate(analysis, pc_analysis__entering_interpreter(analysis, symexec));
    if (point->event == SYMEXEC_RETURN)
        return pc_analysis__add_candidate(analysis, symexec__returning(symexec));
    if (point->event != SYMEXEC_JUMP_INDIRECT)
        return false;
    // The jump is a return, or goes to the caller's exception handler, or enters OSR code.
    pc_analysis__add_candidate(analysis, candidate_resuming(symexec, point->target));
    if (strstr(analysis->name, "exception"))
        pc_analysis__add_candidate(analysis,
                                   candidate_resuming(symexec, symexec__register(symexec, REGISTER_THROWING_PC)));
    return pc_analysis__add_candidate(analysis, symexec__returning(symexec));
}

// Whether the interpreter has removed its frame: the pc follows a `leave` that has `pop REGISTER; mov rsp, REGISTER`
// shortly after it.
static bool has_left_frame(const struct pc_analysis *analysis, const struct stub *codelet)
{
    enum { LEAVE = 0xc9, POP = 0x58, REX_W = 0x48, MOV = 0x8b, TO_RSP = 0xe0, MAX_DISTANCE = 160, NEAR = 16 };
    uint8_t bytes[MAX_DISTANCE + NEAR + 4];
    uint64_t pc = analysis->pc, from = pc - codelet->start > MAX_DISTANCE ? pc - MAX_DISTANCE : codelet->start;
    if (!remote_mem__read(analysis->reader->vm->remote, from, bytes, sizeof(bytes)))
        return false;
    for (size_t i = pc - from; i-- > 0;) {
        bool pops = false;
        for (const uint8_t *pop = &bytes[i + 1]; bytes[i] == LEAVE && pop < &bytes[i + NEAR]; pop++)
            pops |= (pop[0] & ~7) == POP && (pop[1] & ~1) == REX_W && pop[2] == MOV && (pop[3] & ~7) == TO_RSP;
        if (pops)
            return pc_analysis__is_reached_from(analysis, from + i + 1);
    }
    return false;
}

void pc_analysis__interpreter_frame(struct pc_analysis *analysis, const struct stub *codelet)
{
    const struct vm *vm = analysis->reader->vm;
    struct pc_info *pc_info = &analysis->builder->pc_info;
    if (strstr(codelet->name, "method entry")) {
        uint64_t prologue =
            find_code(vm, codelet->start, codelet->end, interpreter_prologue, sizeof(interpreter_prologue));
        uint64_t push_fp = prologue + 1, set_fp = prologue + 2;
        if (prologue)
            pc_info->flags |= PC_ENTERING;
        else
            pc_analysis__add_stub_frame(analysis, codelet->name); // an intrinsic, which needs no frame
        if (!prologue || analysis->pc <= push_fp) {
            analysis->stop = prologue ? push_fp : 0;
            pc_analysis__search(analysis, codelet->start, codelet->end, visit_interpreter);
            return;
        }
        if (analysis->pc == set_fp) {
            struct unwind_candidate candidate = candidate_framed(2 * WORD);
            candidate.sp = sym_value__of(caller_sp_register(&vm->offsets));
            pc_analysis__add_candidate(analysis, candidate);
            return;
        }
    }
    if (has_left_frame(analysis, codelet)) {
        pc_info->flags &= ~PC_ENTERING;
        pc_analysis__add_stub_frame(analysis, analysis->blob->name);
        pc_analysis__search(analysis, codelet->start, codelet->end, visit_interpreter);
    }
}

int64_t code_loads_sp_from_thread(struct remote_mem *remote, uint64_t address)
{
    enum { OPCODE = 0xa78b49, OPCODE_BYTES = 3 }; // mov rsp, [r15 + disp32]
    return remote_mem__number(remote, address, OPCODE_BYTES) == OPCODE ? remote_mem__int(remote, address + OPCODE_BYTES)
                                                                       : -1;
}
