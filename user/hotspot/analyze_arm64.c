// The arm64 part of the analysis of a pc (pc_analysis.h): recognizes where the interpreter builds and removes its
// frame, and unwinds the deoptimization blob.
#include "hotspot/pc_analysis.h"
#include "insn/a64.h"

#define MAX_CODELET_BYTES (64 << 10)

// The last instruction of HotSpot's enter(), and the two of its leave().
#define MOV_FP_SP 0x910003fd
#define MOV_SP_FP 0x910003bf
#define POP_FRAME_RECORD 0xa8c17bfd

static bool visit_until_call(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct pc_analysis *analysis = context;
    if (point->event == SYMEXEC_RETURN)
        pc_analysis__add_candidate(analysis, symexec__returning(symexec));
    else if (point->after_call)
        pc_analysis__add_candidate(analysis, symexec__framed(symexec, analysis->blob->frame_bytes));
    return point->after_call || point->event != SYMEXEC_INSTRUCTION;
}

// The frame is complete at each of the blob's two calls. Between them sp moves by amounts that are known only at run
// time, so no candidate is found there.
void pc_analysis__deopt_blob(struct pc_analysis *analysis, bool at_call)
{
    if (at_call)
        pc_analysis__add_candidate(analysis, candidate_framed(analysis->blob->frame_bytes));
    else
        pc_analysis__search(analysis, analysis->blob->code, analysis->blob->code_end, visit_until_call);
}

// Also adds a candidate with the current sp. An interpreted caller needs no exact sp, and the one that it gets back can
// lie below the current one, which the walker would reject.
static bool add_for_any_caller(struct pc_analysis *analysis, struct unwind_candidate candidate)
{
    pc_analysis__add_candidate(analysis, candidate);
    candidate.sp = sym_value__of(REGISTER_SP);
    return pc_analysis__add_candidate(analysis, candidate);
}

// The return address is in lr on every path into and out of a method, including those to an exception handler and to
// OSR code.
static bool visit_interpreter(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct pc_analysis *analysis = context;
    if (point->address == analysis->stop || point->event == SYMEXEC_JUMP_OUT)
        return add_for_any_caller(analysis, pc_analysis__entering_interpreter(analysis, symexec));
    if (point->event == SYMEXEC_INSTRUCTION || point->event == SYMEXEC_DEAD_END)
        return false;
    add_for_any_caller(analysis, symexec__returning(symexec));
    // An intrinsic that makes a call keeps the return address in another register.
    return add_for_any_caller(analysis, candidate_resuming(symexec, point->target));
}

// The address of the first instruction in [from, to) that matches, or 0.
static uint64_t find(struct remote_mem *remote, uint64_t from, uint64_t to, uint32_t mask, uint32_t bits)
{
    for (uint64_t address = from; address < to && address - from < MAX_CODELET_BYTES; address += A64_BYTES) {
        if (a64_is(a64_at(remote, address), mask, bits))
            return address;
    }
    return 0;
}

// A method entry codelet fills in the frame relative to sp, then sets fp, and then stores the sender's sp. Returns
// whether the pc comes before the end of that sequence, and if so adds the candidates.
static bool is_entering(struct pc_analysis *analysis, const struct stub *codelet)
{
    const struct vm *vm = analysis->reader->vm;
    int caller_sp = caller_sp_register(&vm->offsets);
    // add fp, sp, #64 to #127; stp xzr, CALLER_SP, [sp, #any]
    uint64_t set_fp = find(vm->remote, codelet->start, codelet->end, 0xffff03ff, MOV_FP_SP | 64 << 10);
    uint64_t last = set_fp ? find(vm->remote, set_fp, codelet->end, 0xffc07fff, 0xa90003ff | caller_sp << 10) : 0;
    if (set_fp && analysis->pc > (last ? last : set_fp))
        return false;

    if (set_fp)
        analysis->builder->pc_info.flags |= PC_ENTERING;
    else
        pc_analysis__add_stub_frame(analysis, codelet->name); // an intrinsic, which needs no frame
    if (!set_fp || analysis->pc <= set_fp) {
        analysis->stop = set_fp;
        pc_analysis__search(analysis, codelet->start, codelet->end, visit_interpreter);
    } else {
        struct unwind_candidate candidate = candidate_by_frame_pointer();
        candidate.sp = sym_value__of(caller_sp);
        add_for_any_caller(analysis, candidate);
    }
    return true;
}

// A leave() without a matching enter() removes the interpreted frame. Matched pairs surround calls, such as to a GC
// barrier, and appear in address order.
void pc_analysis__interpreter_frame(struct pc_analysis *analysis, const struct stub *codelet)
{
    struct remote_mem *remote = analysis->reader->vm->remote;
    if (strstr(codelet->name, "method entry") && is_entering(analysis, codelet))
        return;
    uint64_t left = 0;
    int entered = 0;
    uint32_t previous = 0;
    for (uint64_t address = codelet->start; address <= analysis->pc && address - codelet->start < MAX_CODELET_BYTES;
         address += A64_BYTES) {
        uint32_t code = a64_at(remote, address);
        bool leaves = previous == MOV_SP_FP && code == POP_FRAME_RECORD;
        if (leaves && !entered)
            left = address; // the frame's slots are already below sp
        else if (address < analysis->pc)
            entered += (code == MOV_FP_SP) - leaves;
        previous = code;
    }
    if (left && pc_analysis__is_reached_from(analysis, left)) {
        pc_analysis__add_stub_frame(analysis, analysis->blob->name);
        pc_analysis__search(analysis, codelet->start, codelet->end, visit_interpreter);
    } else if (entered) {
        analysis->builder->pc_info.flags |= PC_SUBFRAME;
    }
}

int64_t code_loads_sp_from_thread(struct remote_mem *remote, uint64_t address)
{
    // ldr REGISTER, [THREAD, #offset]; mov sp, REGISTER
    uint32_t load = address % A64_BYTES ? 0 : a64_at(remote, address);
    bool matches = a64_is(load, 0xffc003e0, 0xf9400000 | REGISTER_THREAD << 5) &&
                   a64_at(remote, address + A64_BYTES) == (0x9100001f | a64_field(load, 4, 0) << 5);
    return matches ? a64_field(load, 21, 10) * (int64_t)sizeof(uint64_t) : -1;
}
