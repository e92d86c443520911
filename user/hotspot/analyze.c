#include "hotspot/analyze.h"

#include <sys/param.h>

#include "base/text.h"
#include "hotspot/pc_analysis.h"
#include "model/frames.h"

bool pc_analysis__search(struct pc_analysis *analysis, uint64_t low, uint64_t high, analysis_visit *visit)
{
    const struct vm *vm = analysis->reader->vm;
    struct remote_mem *remote = blob__memory(vm, analysis->blob);
    if (symexec__search(vm->symexec, remote,
                        &(struct symexec_search){ analysis->pc, low, high, visit, analysis, NULL }))
        return true;
    analysis->builder->pc_info.kind = PC_CANDIDATES;
    for (size_t i = 0; i < analysis->fallback_count; i++)
        pc_info_builder__add_candidate(analysis->builder, analysis->fallbacks[i]);
    return false;
}

void pc_analysis__add_fallback(struct pc_analysis *analysis, struct unwind_candidate candidate)
{
    if (candidate.pc.base && candidate.sp.base && analysis->fallback_count < PC_MAX_CANDIDATES - 1)
        analysis->fallbacks[analysis->fallback_count++] = candidate;
}

bool pc_analysis__add_candidate(struct pc_analysis *analysis, struct unwind_candidate candidate)
{
    pc_info_builder__add_candidate(analysis->builder, candidate);
    return analysis->builder->pc_info.candidate_count > 0;
}

struct unwind_candidate candidate_resuming(const struct symexec *symexec, struct sym_value pc)
{
    return (struct unwind_candidate){ .pc = pc,
                                      .sp = symexec__register(symexec, REGISTER_SP),
                                      .fp = symexec__register(symexec, REGISTER_FP) };
}

struct unwind_candidate pc_analysis__entering_interpreter(const struct pc_analysis *analysis,
                                                          const struct symexec *symexec)
{
    struct unwind_candidate candidate = symexec__returning(symexec);
    candidate.sp = symexec__register(symexec, caller_sp_register(&analysis->reader->vm->offsets));
    return candidate;
}

void pc_analysis__add_stub_frame(const struct pc_analysis *analysis, const char *name)
{
    array__push(&analysis->builder->frames,
                dictionary__native_frame(analysis->reader->vm->dict, LIBRARY_JVM, name, FRAME_NATIVE));
}

static bool visit_until_pc(void *context, __attribute__((unused)) const struct symexec *symexec,
                           const struct symexec_point *point)
{
    return point->address == *(const uint64_t *)context;
}

bool pc_analysis__is_reached_from(const struct pc_analysis *analysis, uint64_t start)
{
    const struct vm *vm = analysis->reader->vm;
    uint64_t pc = analysis->pc;
    return symexec__search(vm->symexec, vm->remote,
                           &(struct symexec_search){ start, start, pc + 1, visit_until_pc, &pc, NULL });
}

// For code without a frame that forwards a call: adapters, and vtable and inline cache stubs.
static bool visit_adapter(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct pc_analysis *analysis = context;
    if (point->event == SYMEXEC_JUMP_OUT || point->event == SYMEXEC_RETURN)
        pc_analysis__add_fallback(analysis, symexec__returning(symexec));
    if (point->event != SYMEXEC_JUMP_INDIRECT)
        return false;
    // Only a compiled caller needs its sp restored. An adapter that moves the stack has saved that sp in a register.
    if (strstr(analysis->blob->name, "adapters"))
        pc_analysis__add_candidate(analysis, pc_analysis__entering_interpreter(analysis, symexec));
    struct unwind_candidate candidate = symexec__returning(symexec);
    pc_analysis__add_candidate(analysis, candidate);
    // For an interpreted caller, before the adapter has extended the stack.
    candidate.sp = sym_value__of(REGISTER_SP);
    return pc_analysis__add_candidate(analysis, candidate);
}

// For an nmethod or a native wrapper. A path ends with a certain candidate at a return, or at a call that has a PcDesc.
static bool visit_method(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct pc_analysis *analysis = context;
    int32_t frame_bytes = analysis->blob->frame_bytes;
    switch (point->event) {
    case SYMEXEC_INSTRUCTION: {
        if (!analysis->next.pc || point->address > analysis->next.pc || point->address <= analysis->searched_from) {
            analysis->searched_from = point->address - 1;
            analysis->next = scopes__next(analysis->reader->vm, analysis->blob, point->address);
        }
        if (analysis->next.pc != point->address)
            return false;
        if (!analysis->desc.scope) {
            analysis->desc = analysis->next;
            analysis->jumped_back = point->jumped_back;
        }
        // The JVM itself can walk the stack from any call that has a PcDesc, so the frame is complete there.
        return point->after_call && pc_analysis__add_candidate(analysis, symexec__framed(symexec, frame_bytes));
    }
    case SYMEXEC_RETURN:
    case SYMEXEC_JUMP_OUT: { // to a stub: an inline cache miss, a safepoint poll on return, or a rethrow
        struct unwind_candidate candidate = symexec__returning(symexec);
        // Ignore the exits of Continuation.doYield that switch to the carrier, past all of its callers.
        if (sym_value__starts_from(&candidate.sp, REGISTER_THREAD))
            return false;
        if (point->event == SYMEXEC_RETURN)
            return pc_analysis__add_candidate(analysis, candidate);
        pc_analysis__add_fallback(analysis, candidate);
        return false;
    }
    default: { // an indirect jump, as for a switch, or an endless loop
        struct unwind_candidate framed = symexec__framed(symexec, frame_bytes);
        if (point->address >= analysis->blob->frame_complete && framed.sp.op_count == 0 &&
            !analysis->has_framed_fallback) {
            analysis->has_framed_fallback = true;
            pc_analysis__add_fallback(analysis, framed);
        }
        return false;
    }
    }
}

// Chooses the ScopeDesc for a pc that has no PcDesc of its own. With DebugNonSafepoints, each run of code ends in a
// PcDesc, so the next one in memory is right, except in slow paths, which lie out of line and jump back. Otherwise the
// PcDesc that execution reaches first is a better answer.
static uint32_t choose_scope(const struct pc_analysis *analysis)
{
    const struct vm *vm = analysis->reader->vm;
    if (analysis->pc < analysis->blob->frame_complete)
        return 0;
    uint32_t next = scopes__next(vm, analysis->blob, analysis->pc + 1).scope;
    if (vm->debug_non_safepoints && next && !analysis->jumped_back)
        return next;
    return analysis->desc.scope;
}

// Static call stubs lie before the exception handlers, except those that several calls share, which lie after them.
static bool is_in_call_stub(const struct pc_analysis *analysis)
{
    const struct blob *blob = analysis->blob;
    if (analysis->pc < blob->call_stubs || blob->handlers < blob->code)
        return false;
    uint64_t last_handler = MAX(blob->handlers, MAX(blob->deopt_handlers[0], blob->deopt_handlers[1]));
    return analysis->pc < blob->handlers ||
           (analysis->pc > last_handler && !pc_analysis__is_reached_from(analysis, last_handler));
}

// A call to a stub or into the VM can lack a PcDesc. The next PcDesc may belong to another inlined method, which would
// then seem to have made the call. So keep only the frames that the next and the previous PcDesc have in common.
static bool add_frames_around_call(struct pc_analysis *analysis, uint32_t scope, const struct epoch_stamp *stamp)
{
    const struct vm *vm = analysis->reader->vm;
    struct pc_info_builder *builder = analysis->builder;
    if (!scopes__add_frames(vm, analysis->reader->methods, analysis->blob, scope, stamp, builder))
        return false;
    size_t depth = builder->frames.count, shared = 1;
    uint32_t before = scopes__previous(vm, analysis->blob, analysis->pc).scope;
    if (!scopes__add_frames(vm, analysis->reader->methods, analysis->blob, before, stamp, builder))
        return false;

    const struct frame **frames = builder->frames.items, **end = frames + builder->frames.count;
    while (shared < MIN(depth, builder->frames.count - depth) && frames[depth - shared] == *(end - shared) &&
           frames[depth - shared - 1]->method == (*(end - shared - 1))->method)
        shared++;
    memmove((void *)frames, (const void *)(frames + depth - shared), shared * sizeof(*frames));
    builder->frames.count = shared;
    return true;
}

// Whether the pc is past the point where Continuation.doYield switches to the carrier, leaving its callers in the heap.
static bool has_yielded(const struct pc_analysis *analysis)
{
    enum { MAX_DISTANCE = 256 };
    const struct vm *vm = analysis->reader->vm;
    uint64_t start = analysis->blob->code;
    for (uint64_t load = start;
         vm->offsets.release >= JDK_CONTINUATIONS && load < analysis->pc && analysis->pc - start < MAX_DISTANCE;
         load++) {
        if (code_loads_sp_from_thread(vm->remote, load) >= 0)
            return pc_analysis__is_reached_from(analysis, load);
    }
    return false;
}

// For a pc in an nmethod or a native wrapper. Returns false if its debug information is malformed.
static bool analyze_method(struct pc_analysis *analysis, bool interrupted, const struct epoch_stamp *stamp)
{
    const struct vm *vm = analysis->reader->vm;
    struct blob *blob = analysis->blob;
    struct pc_info_builder *builder = analysis->builder;
    struct pc_info *pc_info = &builder->pc_info;
    bool compiled = blob->kind == BLOB_COMPILED;
    pc_info->kind = PC_FRAMED;
    pc_info->frame_bytes = blob->frame_bytes;
    pc_info->flags |= PC_JAVA;

    if (compiled && (analysis->pc == blob->deopt_handlers[0] || analysis->pc == blob->deopt_handlers[1])) {
        pc_info->kind = PC_DEOPTIMIZED;
        pc_info->flags |= PC_AFTER_CALL | PC_CALLS_JAVA;
        return true;
    }
    struct pc_desc exact = scopes__next(vm, blob, analysis->pc);
    if (!interrupted && exact.pc == analysis->pc) {
        pc_info->flags |= PC_AFTER_CALL | PC_CALLS_JAVA;
        return scopes__add_frames(vm, analysis->reader->methods, blob, exact.scope, stamp, builder);
    }
    bool has_records = compiled && vm_offsets__has(&vm->offsets, FEATURE_INLINING);
    if (!has_records)
        pc_info->flags |= PC_CALLS_JAVA; // this holds for native methods too: Continuation.enterSpecial calls Java
    if (compiled && interrupted && !exact.pc && !vm_offsets__has(&vm->offsets, FEATURE_CALL_STUBS)) {
        // No candidates: the pc may be in a static call stub, and the method would then seem to call itself.
        pc_info->kind = PC_CANDIDATES;
        return scopes__add_frames(vm, analysis->reader->methods, blob, 0, stamp, builder);
    }

    uint32_t scope = 0;
    if (compiled && is_in_call_stub(analysis)) {
        // The method has called one of its own static call stubs, to reach an interpreted or a distant callee.
        pc_info->flags &= ~PC_JAVA;
        pc_analysis__add_stub_frame(analysis, "static call stub");
        return pc_analysis__add_candidate(analysis, candidate_returning());
    }
    if (!blob->frame_bytes) {
        pc_analysis__search(analysis, blob->code, blob->code_end, visit_adapter);
    } else if (!compiled || analysis->pc < blob->handlers || blob->handlers < blob->code) {
        bool sure = pc_analysis__search(analysis, blob->code, blob->code_end, visit_method);
        struct unwind_candidate framed = candidate_framed(blob->frame_bytes);
        // A native wrapper returns through the frame pointer, which an anchor does not record, so also try the frame
        // size.
        if ((!sure || !has_records) && analysis->pc >= blob->frame_complete)
            pc_info_builder__add_candidate(builder, framed);
        if (pc_info->candidate_count == 1 && memcmp(&builder->candidates[0], &framed, sizeof(framed)) == 0) {
            pc_info->kind = PC_FRAMED;
            pc_info->candidate_count = 0;
        }
        scope = choose_scope(analysis);
    }
    if (!compiled && has_yielded(analysis)) {
        bool well_formed = scopes__add_frames(vm, analysis->reader->methods, blob, 0, stamp, builder);
        array__push(&builder->frames, dictionary__marker(vm->dict, MARKER_FROZEN));
        pc_info->flags |= PC_UNNAMED;
        return well_formed;
    }
    if (scope && !interrupted && !vm->debug_non_safepoints)
        return add_frames_around_call(analysis, scope, stamp);
    if (scope || analysis->pc < blob->frame_complete)
        return scopes__add_frames(vm, analysis->reader->methods, blob, scope, stamp, builder);

    // Past the last PcDesc, only the outermost method is certain. It gets the last known line.
    if (!scopes__add_frames(vm, analysis->reader->methods, blob, scopes__previous(vm, blob, analysis->pc).scope, stamp,
                            builder))
        return false;
    builder->frames.items[0] = builder->frames.items[builder->frames.count - 1];
    builder->frames.count = 1;
    return true;
}

// C1's exception stubs lose the throwing pc once they have asked the JVM for the handler's address.
static bool is_bound_for_handler(const struct pc_analysis *analysis, const struct symexec_point *point)
{
    return !point->has_called && strstr(analysis->name, "handle_exception");
}

// When a stub jumps to an exception handler, the caller's frame is on top of the stack.
static void add_throw_fallback(struct pc_analysis *analysis, const struct symexec *symexec,
                               const struct symexec_point *point)
{
    if (!is_bound_for_handler(analysis, point)) {
        pc_analysis__add_fallback(analysis,
                                  candidate_resuming(symexec, symexec__register(symexec, REGISTER_THROWING_PC)));
    } else {
        struct unwind_candidate to_handler = candidate_resuming(symexec, point->target);
        to_handler.resumes = true;
        pc_analysis__add_fallback(analysis, to_handler);
    }
}

// For a runtime stub. A return gives a certain candidate, and a jump out of the stub only a fallback.
static bool visit_stub(void *context, const struct symexec *symexec, const struct symexec_point *point)
{
    struct pc_analysis *analysis = context;
    if (point->after_call && !analysis->has_framed_fallback && analysis->blob->frame_bytes &&
        strstr(analysis->name, "handle_exception")) {
        // The frame is complete at this call, though the stub's destination is not known yet.
        analysis->has_framed_fallback = true;
        pc_analysis__add_fallback(analysis, symexec__framed(symexec, analysis->blob->frame_bytes));
    }
    if (point->event == SYMEXEC_RETURN) {
        // Some stubs do not return to their caller, so keep the other exits as further candidates.
        struct unwind_candidate candidate = symexec__returning(symexec);
        candidate.preserved = symexec__unchanged(symexec) & KEPT_BY_STUBS;
        candidate.resumes = is_bound_for_handler(analysis, point);
        bool sure = pc_analysis__add_candidate(analysis, candidate);
        for (size_t i = 0; sure && i < analysis->fallback_count; i++)
            pc_analysis__add_candidate(analysis, analysis->fallbacks[i]);
        candidate.resumes = true; // a safepoint poll in a loop resumes at a pc that follows no call
        if (sure && strcasestr(analysis->name, "safepoint"))
            pc_analysis__add_candidate(analysis, candidate);
        return sure;
    }
    if (point->event == SYMEXEC_JUMP_OUT || point->event == SYMEXEC_JUMP_INDIRECT) {
        if (point->event == SYMEXEC_JUMP_INDIRECT &&
            (strstr(analysis->name, "xception") || strstr(analysis->name, "throw")))
            add_throw_fallback(analysis, symexec, point);
        else
            pc_analysis__add_fallback(analysis, symexec__returning(symexec));
    }
    return false;
}

static void analyze_stub(struct pc_analysis *analysis, bool interrupted)
{
    const struct code_reader *reader = analysis->reader;
    struct blob *blob = analysis->blob;
    struct pc_info *pc_info = &analysis->builder->pc_info;
    bool shared = text_starts_with(blob->name, "StubRoutines") || text_starts_with(blob->name, "MethodHandles");
    // Every Java stack has the call stub, so name it without the expensive search for the list of stubs.
    bool is_entry = !interrupted && analysis->pc == reader->entry_return;
    const struct stub *stub = shared && !is_entry ? stubs__stub(reader->stubs, analysis->pc) : NULL;
    analysis->name = stub ? stub->name : is_entry ? "call_stub" : blob->name;

    if (blob->kind == BLOB_CONTINUATION) {
        pc_info->kind = PC_FROZEN;
        if (!interrupted && code_loads_sp_from_thread(reader->vm->remote, analysis->pc) >= 0)
            pc_info->flags |= PC_AFTER_CALL | PC_CALLS_JAVA; // the return barrier, which has not run yet
        else
            pc_analysis__add_stub_frame(analysis, analysis->name);
        return;
    }
    pc_analysis__add_stub_frame(analysis, analysis->name);
    if (is_entry) {
        pc_info->kind = PC_ENTRY;
        pc_info->flags |= PC_CALLS_JAVA;
        return;
    }
    if (strcasestr(blob->name, "upcall"))
        pc_info->flags |= PC_CALLS_JAVA;
    if (!vm_offsets__has(&reader->vm->offsets, FEATURE_ENTRY_FRAMES) && strcmp(analysis->name, "call_stub") == 0) {
        pc_info->flags |= PC_CALLS_JAVA; // it gets no candidates, so the walk ends here
        return;
    }

    if (strstr(blob->name, "Deoptimization") || strstr(blob->name, "UncommonTrap")) {
        pc_info->flags |= PC_REBUILDS;
        // An anchor's pc counts as interrupted, so also check whether it follows a call.
        pc_analysis__deopt_blob(analysis, !interrupted || code_follows_call(reader->vm->remote, analysis->pc));
        return;
    }
    pc_analysis__search(analysis, blob->code, blob->code_end, blob->kind == BLOB_ADAPTER ? visit_adapter : visit_stub);
    if (blob->frame_bytes)
        pc_analysis__add_candidate(analysis, candidate_framed(blob->frame_bytes));
}

static void analyze_interpreter(struct pc_analysis *analysis, bool interrupted)
{
    struct pc_info *pc_info = &analysis->builder->pc_info;
    pc_info->kind = PC_INTERPRETER;
    pc_info->flags |= PC_JAVA;
    if (!vm_offsets__has(&analysis->reader->vm->offsets, FEATURE_CODELETS)) {
        // Without the codelets' bounds, the frame is known to be complete only at a call.
        pc_info->flags |= PC_AFTER_CALL | PC_CALLS_JAVA | PC_REBUILT;
        if (interrupted) {
            pc_info->kind = PC_CANDIDATES;
            pc_analysis__add_stub_frame(analysis, analysis->blob->name);
        }
        return;
    }
    const struct stub *codelet = stubs__codelet(analysis->reader->stubs, analysis->pc);
    if (!codelet)
        return;
    analysis->name = codelet->name;
    // The interpreter calls by pushing the address of one of these codelets and jumping, so no call precedes them.
    if (strstr(codelet->name, "return entry") || strstr(codelet->name, "deoptimization entry") ||
        strstr(codelet->name, "exception entry"))
        pc_info->flags |= PC_AFTER_CALL | PC_CALLS_JAVA;

    if (strstr(codelet->name, "deoptimization entry"))
        pc_info->flags |= PC_REBUILT;

    pc_analysis__interpreter_frame(analysis, codelet);
}

enum lookup_result code_reader__analyze(const struct code_reader *reader, uint64_t pc, bool interrupted,
                                        const struct epoch_stamp *stamp, struct pc_info_builder *builder)
{
    struct vm *vm = reader->vm;
    struct pc_analysis analysis = { .reader = reader, .builder = builder, .pc = pc };
    // A call that never returns can be the last instruction of its blob, so look up the byte before a return address.
    enum lookup_result result = blobs__find(reader->blobs, pc - !interrupted, stamp, &analysis.blob);
    if (result != RESULT_VALID)
        return result;

    struct blob *blob = builder->pc_info.blob = analysis.blob;
    bool well_formed = true;
    if (blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_METHOD)
        well_formed = analyze_method(&analysis, interrupted, stamp);
    else if (blob->kind == BLOB_INTERPRETER)
        analyze_interpreter(&analysis, interrupted);
    else
        analyze_stub(&analysis, interrupted);
    if (!interrupted && !(builder->pc_info.flags & PC_AFTER_CALL) && code_follows_call(vm->remote, pc))
        builder->pc_info.flags |= PC_AFTER_CALL;

    // Check that the blob was not freed while it was being read.
    if (!blobs__confirm(reader->blobs, blob)) {
        methods__invalidate_code(reader->methods);
        return RESULT_STALE;
    }
    return well_formed ? RESULT_VALID : RESULT_NONE;
}

int64_t code_reader__continuation_offset(const struct code_reader *reader)
{
    const struct vm *vm = reader->vm;
    if (vm->offsets.thread_continuation >= 0 || vm->offsets.release < JDK_CONTINUATIONS)
        return vm->offsets.thread_continuation;
    uint64_t end = 0, start = blobs__early_code(reader->blobs, "continuation", &end);
    enum { MAX_DISTANCE = 4096 };
    int64_t offset = -1;
    for (uint64_t address = start; offset < 0 && address < end && address - start < MAX_DISTANCE; address++)
        offset = code_loads_sp_from_thread(vm->remote, address);
    return offset;
}
