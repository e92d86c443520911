#include "base/text.h"
#include "hotspot/describe.h"
#include "profile/frames.h"

#define WORD 8

// The JVM's conventions.
#define REGISTER_THREAD REGISTER_R15
#define KEPT_BY_STUBS (1U << REGISTER_R13 | 1U << REGISTER_THREAD)
#define REGISTER_CALLER_SP REGISTER_R13   // in a call to interpreted code, whose frame extends the caller's
#define REGISTER_THROWING_PC REGISTER_RDX // on the way to an exception handler

static const uint8_t load_continuation[] = { 0x49, 0x8b, 0xa7 };                            // mov rsp, [r15 + disp32]
static const uint8_t interpreter_prologue[] = { 0x50, 0x55, 0x48, 0x8b, 0xec, 0x41, 0x55 }; // push rax; enter; push r13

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

static bool search(struct survey *survey, uint64_t low, uint64_t high,
                   bool (*visit)(void *context, const struct flow *flow, const struct flow_point *point))
{
    const struct vm *vm = survey->reader->vm;
    if (flow__search(vm->flow, vm->pages, &(struct flow_search){ survey->pc, low, high, visit, survey, NULL }))
        return true;
    survey->draft->site.kind = SITE_ROUTES;
    for (size_t i = 0; i < survey->guess_count; i++)
        site_draft__add_route(survey->draft, survey->guesses[i]);
    return false;
}

static void guess(struct survey *survey, struct route route)
{
    if (route.pc.base && route.sp.base && survey->guess_count < SITE_MOST_ROUTES - 1)
        survey->guesses[survey->guess_count++] = route;
}

static bool conclude(struct survey *survey, struct route route)
{
    site_draft__add_route(survey->draft, route);
    return survey->draft->site.route_count > 0;
}

// For code that leaves by a jump with its caller's frame on top of the stack, and the caller's pc in a register.
static struct route resuming(const struct flow *flow, struct value pc)
{
    return (struct route){ .pc = pc, .sp = flow__register(flow, REGISTER_SP), .fp = flow__register(flow, REGISTER_FP) };
}

static struct route entering_interpreter(const struct flow *flow)
{
    struct route route = flow__returning(flow);
    route.sp = flow__register(flow, REGISTER_CALLER_SP);
    return route;
}

static void add_stub_frame(const struct survey *survey, const char *name)
{
    array__push(&survey->draft->frames,
                profile__native_frame(survey->reader->vm->profile, LIBRARY_JVM, name, FRAME_NATIVE));
}

static bool visit_adapter(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    if (point->event == FLOW_JUMP_OUT || point->event == FLOW_RETURN)
        guess(survey, flow__returning(flow));
    if (point->event != FLOW_JUMP_INDIRECT)
        return false;
    // Only a compiled caller needs its sp, and it has been put in a register if the stack was changed on the way.
    if (strstr(survey->blob->name, "adapters"))
        conclude(survey, entering_interpreter(flow));
    struct route route = flow__returning(flow);
    conclude(survey, route);
    route.sp = value__of(REGISTER_SP); // for an interpreted caller, where the adapter is yet to extend the stack
    return conclude(survey, route);
}

static bool visit_method(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    struct route whole = flow__framed(flow, survey->blob->frame_bytes);
    switch (point->event) {
    case FLOW_INSTRUCTION: {
        if (!survey->next.pc || point->address > survey->next.pc || point->address <= survey->searched_from) {
            survey->searched_from = point->address - 1;
            survey->next = scopes__next(survey->reader->vm, survey->blob, point->address);
        }
        if (survey->next.pc != point->address)
            return false;
        if (!survey->desc.scope) {
            survey->desc = survey->next;
            survey->jumped_back = point->jumped_back;
        }
        // The JVM itself walks the stack from any call that has a record, so the frame is whole there.
        return point->after_call && conclude(survey, whole);
    }
    case FLOW_RETURN: {
        // Continuation.doYield has a way out to the carrier, past all of its callers.
        struct route route = flow__returning(flow);
        return !value__starts_from(&route.sp, REGISTER_THREAD) && conclude(survey, route);
    }
    case FLOW_JUMP_OUT: // to a stub that takes over the call: a cache miss, a safepoint on return, a rethrow
        guess(survey, flow__returning(flow));
        return false;
    default: // a switch, or a loop that never ends
        if (point->address >= survey->blob->frame_complete && whole.sp.step_count == 0 && !survey->guessed_whole) {
            survey->guessed_whole = true;
            guess(survey, whole);
        }
        return false;
    }
}

// With DebugNonSafepoints every stretch of code ends in a record of its own, except slow paths, which lie out of line
// and jump back. Without it, the record that the code is heading for is nearer than whichever lies next in memory.
static uint32_t choose_scope(const struct survey *survey)
{
    const struct vm *vm = survey->reader->vm;
    if (survey->pc < survey->blob->frame_complete)
        return 0;
    uint32_t next = scopes__next(vm, survey->blob, survey->pc + 1).scope;
    if (vm->debug_non_safepoints && next && !survey->jumped_back)
        return next;
    return survey->desc.scope;
}

static bool describe_method(struct survey *survey, bool interrupted, const struct moment *moment)
{
    const struct vm *vm = survey->reader->vm;
    struct blob *blob = survey->blob;
    struct site_draft *draft = survey->draft;
    struct site *site = &draft->site;
    bool compiled = blob->kind == BLOB_COMPILED;
    site->kind = SITE_FRAMED;
    site->frame_bytes = blob->frame_bytes;
    site->flags |= SITE_JAVA;

    if (compiled && (survey->pc == blob->deopt_handlers[0] || survey->pc == blob->deopt_handlers[1])) {
        site->kind = SITE_DEOPTIMISED;
        site->flags |= SITE_AFTER_CALL | SITE_CALLS_JAVA;
        return true;
    }
    struct pc_desc exact = scopes__next(vm, blob, survey->pc);
    if (!interrupted && exact.pc == survey->pc) {
        site->flags |= SITE_AFTER_CALL | SITE_CALLS_JAVA;
        return scopes__add_frames(vm, survey->reader->methods, blob, exact.scope, moment, draft);
    }
    if (!compiled)
        site->flags |= SITE_CALLS_JAVA; // Continuation.enterSpecial does, and has no records

    uint32_t scope = 0;
    if (compiled && survey->pc >= blob->call_stubs && survey->pc < blob->handlers) {
        // The method has called one of its own stubs, on the way to an interpreted callee.
        site->flags &= ~SITE_JAVA;
        add_stub_frame(survey, "static call stub");
        return conclude(survey, route_returning());
    }
    if (!blob->frame_bytes) {
        search(survey, blob->code, blob->code_end, visit_adapter);
    } else if (!compiled || survey->pc < blob->handlers || blob->handlers < blob->code) {
        bool sure = search(survey, blob->code, blob->code_end, visit_method);
        struct route whole = route_framed(blob->frame_bytes);
        // A native method's way out is by the frame pointer, which an anchor does not record.
        if ((!sure || !compiled) && survey->pc >= blob->frame_complete)
            site_draft__add_route(draft, whole);
        if (site->route_count == 1 && memcmp(&draft->routes[0], &whole, sizeof(whole)) == 0) {
            site->kind = SITE_FRAMED;
            site->route_count = 0;
        }
        scope = choose_scope(survey);
    }
    if (scope || survey->pc < blob->frame_complete)
        return scopes__add_frames(vm, survey->reader->methods, blob, scope, moment, draft);

    // Past the last record, all that is sure is the outermost method. Its line is the last one known.
    if (!scopes__add_frames(vm, survey->reader->methods, blob, scopes__previous(vm, blob, survey->pc).scope, moment,
                            draft))
        return false;
    draft->frames.items[0] = draft->frames.items[draft->frames.count - 1];
    draft->frames.count = 1;
    return true;
}

// A stub that jumps to an exception handler has left the caller's frame on top of the stack.
static void guess_at_throw(struct survey *survey, const struct flow *flow, const struct flow_point *point)
{
    // C1's stubs give up the throwing pc when they ask the JVM for the handler.
    if (point->has_called || !strstr(survey->name, "handle_exception")) {
        guess(survey, resuming(flow, flow__register(flow, REGISTER_THROWING_PC)));
    } else {
        struct route to_handler = resuming(flow, point->target);
        to_handler.resumes = true;
        guess(survey, to_handler);
    }
}

// Deoptimisation has a whole frame whenever it calls the JVM. What it does beyond the next call cannot be followed.
static bool visit_until_call(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    struct route route = flow__framed(flow, survey->blob->frame_bytes);
    if (point->event == FLOW_INSTRUCTION && !point->after_call && route.sp.step_count == 0 && route.sp.base) {
        survey->guess_count = 0;
        guess(survey, route);
    }
    if (point->after_call && survey->guess_count)
        conclude(survey, survey->guesses[0]);
    return point->after_call || point->event != FLOW_INSTRUCTION;
}

static void plan_deoptimisation(struct survey *survey, bool interrupted)
{
    const struct layout *layout = &survey->reader->vm->layout;
    survey->draft->site.flags |= SITE_REBUILDS;
    bool at_call = !interrupted || code_follows_call(survey->reader->vm->pages, survey->pc); // as an anchor's pc is
    if (!at_call)
        search(survey, survey->blob->code, survey->blob->code_end, visit_until_call);
    // The stack is aligned for the call, after its anchor has been set.
    struct value foot =
        value__loaded(value__plus(value__of(REGISTER_THREAD), layout->thread_anchor + layout->anchor_sp));
    struct value sp = value__plus(foot, survey->blob->frame_bytes);
    conclude(survey, (struct route){ .pc = value__loaded(value__plus(sp, -WORD)),
                                     .sp = sp,
                                     .fp = value__loaded(value__plus(sp, -2 * WORD)) });
    if (!at_call)
        return;
    conclude(survey, route_framed(survey->blob->frame_bytes));
    conclude(survey, route_by_frame_pointer());
}

static bool visit_stub(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    if (point->event == FLOW_RETURN) {
        // Some stubs return to another place than they came from, so the other ways out stay as second choices.
        struct route route = flow__returning(flow);
        route.kept = flow__unchanged(flow) & KEPT_BY_STUBS;
        bool sure = conclude(survey, route);
        for (size_t i = 0; sure && i < survey->guess_count; i++)
            conclude(survey, survey->guesses[i]);
        return sure;
    }
    if (point->event == FLOW_JUMP_OUT || point->event == FLOW_JUMP_INDIRECT) {
        if (point->event == FLOW_JUMP_INDIRECT && (strstr(survey->name, "xception") || strstr(survey->name, "throw")))
            guess_at_throw(survey, flow, point);
        else
            guess(survey, flow__returning(flow));
    }
    return false;
}

static bool code_is(const struct vm *vm, uint64_t address, const uint8_t *expected, size_t size)
{
    uint8_t bytes[16];
    return pages__read(vm->pages, address, bytes, size) && memcmp(bytes, expected, size) == 0;
}

static uint64_t find_code(const struct vm *vm, uint64_t from, uint64_t to, const uint8_t *expected, size_t size)
{
    enum { FARTHEST = 4096 };
    uint8_t bytes[FARTHEST];
    size_t length = pages__read_some(vm->pages, from, bytes, to - from < FARTHEST ? to - from : FARTHEST);
    const uint8_t *found = memmem(bytes, length, expected, size);
    return found ? from + (found - bytes) : 0;
}

static void describe_stub(struct survey *survey, bool interrupted)
{
    const struct code_reader *reader = survey->reader;
    struct blob *blob = survey->blob;
    struct site *site = &survey->draft->site;
    bool shared = text_starts_with(blob->name, "StubRoutines") || text_starts_with(blob->name, "MethodHandles");
    // Every Java stack has this one, and should not have to wait for the names of the others.
    bool is_entry = !interrupted && survey->pc == reader->entry_return;
    const struct routine *routine = shared && !is_entry ? routines__stub(reader->routines, survey->pc) : NULL;
    survey->name = routine ? routine->name : is_entry ? "call_stub" : blob->name;

    if (blob->kind == BLOB_CONTINUATION) {
        site->kind = SITE_FROZEN;
        if (!interrupted && code_is(reader->vm, survey->pc, load_continuation, sizeof(load_continuation)))
            site->flags |= SITE_AFTER_CALL | SITE_CALLS_JAVA; // the return barrier, which is not running yet
        else
            add_stub_frame(survey, survey->name);
        return;
    }
    add_stub_frame(survey, survey->name);
    if (is_entry) {
        site->kind = SITE_ENTRY;
        site->flags |= SITE_CALLS_JAVA;
        return;
    }
    if (strcasestr(blob->name, "upcall"))
        site->flags |= SITE_CALLS_JAVA;

    if (strstr(blob->name, "Deoptimization") || strstr(blob->name, "UncommonTrap")) {
        plan_deoptimisation(survey, interrupted);
        return;
    }
    search(survey, blob->code, blob->code_end, blob->kind == BLOB_ADAPTER ? visit_adapter : visit_stub);
    if (blob->frame_bytes)
        conclude(survey, route_framed(blob->frame_bytes));
}

static bool visit_interpreter(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    if (point->address == survey->stop || point->event == FLOW_JUMP_OUT)
        return conclude(survey, entering_interpreter(flow));
    if (point->event == FLOW_RETURN)
        return conclude(survey, flow__returning(flow));
    if (point->event != FLOW_JUMP_INDIRECT)
        return false;
    // It returns, or looks for a handler in the caller, or goes on in code that was compiled for a loop.
    conclude(survey, resuming(flow, point->target));
    if (strstr(survey->name, "exception"))
        conclude(survey, resuming(flow, flow__register(flow, REGISTER_THROWING_PC)));
    return conclude(survey, flow__returning(flow));
}

static bool visit_until_pc(void *context, __attribute__((unused)) const struct flow *flow,
                           const struct flow_point *point)
{
    return point->address == *(const uint64_t *)context;
}

// Whether the interpreter has taken its frame down, with a `leave` and, near it, `pop REGISTER; mov rsp, REGISTER`.
static bool has_left_frame(const struct vm *vm, const struct routine *codelet, uint64_t pc)
{
    enum { LEAVE = 0xc9, POP = 0x58, REX_W = 0x48, MOV = 0x8b, TO_RSP = 0xe0, FARTHEST = 160, NEAR = 16 };
    uint8_t bytes[FARTHEST + NEAR + 4];
    uint64_t from = pc - codelet->start > FARTHEST ? pc - FARTHEST : codelet->start;
    if (!pages__read(vm->pages, from, bytes, sizeof(bytes)))
        return false;
    for (size_t i = pc - from; i-- > 0;) {
        bool pops = false;
        for (const uint8_t *pop = &bytes[i + 1]; bytes[i] == LEAVE && pop < &bytes[i + NEAR]; pop++)
            pops |= (pop[0] & ~7) == POP && (pop[1] & ~1) == REX_W && pop[2] == MOV && (pop[3] & ~7) == TO_RSP;
        if (pops)
            return flow__search(vm->flow, vm->pages,
                                &(struct flow_search){ from + i + 1, from + i, pc + 1, visit_until_pc, &pc, NULL });
    }
    return false;
}

static void describe_interpreter(struct survey *survey)
{
    const struct vm *vm = survey->reader->vm;
    struct site *site = &survey->draft->site;
    const struct routine *codelet = routines__codelet(survey->reader->routines, survey->pc);
    site->kind = SITE_INTERPRETER;
    site->flags |= SITE_JAVA;
    if (!codelet)
        return;
    survey->name = codelet->name;
    // A call from the interpreter is a push of one of these addresses and a jump.
    if (strstr(codelet->name, "return entry") || strstr(codelet->name, "deoptimization entry") ||
        strstr(codelet->name, "exception entry"))
        site->flags |= SITE_AFTER_CALL | SITE_CALLS_JAVA;

    if (strstr(codelet->name, "deoptimization entry"))
        site->flags |= SITE_REBUILT;

    if (strstr(codelet->name, "method entry")) {
        uint64_t prologue =
            find_code(vm, codelet->start, codelet->end, interpreter_prologue, sizeof(interpreter_prologue));
        uint64_t push_fp = prologue + 1, set_fp = prologue + 2;
        if (prologue)
            site->flags |= SITE_ENTERING;
        else
            add_stub_frame(survey, codelet->name); // an intrinsic, which needs no frame
        if (!prologue || survey->pc <= push_fp) {
            survey->stop = prologue ? push_fp : 0;
            search(survey, codelet->start, codelet->end, visit_interpreter);
            return;
        }
        if (survey->pc == set_fp) {
            struct route route = route_framed(2 * WORD);
            route.sp = value__of(REGISTER_CALLER_SP);
            conclude(survey, route);
            return;
        }
    }
    if (has_left_frame(vm, codelet, survey->pc)) {
        site->flags &= ~SITE_ENTERING;
        add_stub_frame(survey, survey->blob->name);
        search(survey, codelet->start, codelet->end, visit_interpreter);
    }
}

enum finding code_reader__describe(const struct code_reader *reader, uint64_t pc, bool interrupted,
                                   const struct moment *moment, struct site_draft *draft)
{
    struct vm *vm = reader->vm;
    struct survey survey = { .reader = reader, .draft = draft, .pc = pc };
    // A call that never returns can be the last thing in its blob.
    enum finding finding = blobs__find(reader->blobs, pc - !interrupted, moment, &survey.blob);
    if (finding != FINDING_PROVEN)
        return finding;

    struct blob *blob = draft->site.blob = survey.blob;
    bool sensible = true;
    if (blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_METHOD)
        sensible = describe_method(&survey, interrupted, moment);
    else if (blob->kind == BLOB_INTERPRETER)
        describe_interpreter(&survey);
    else
        describe_stub(&survey, interrupted);
    if (!interrupted && !(draft->site.flags & SITE_AFTER_CALL) && code_follows_call(vm->pages, pc))
        draft->site.flags |= SITE_AFTER_CALL;

    // It must not have been freed while it was being read.
    if ((!blob->lasting && !watch__check(&blob->watch, &vm->watchlist, &vm->history)) || vm->history.gone)
        return FINDING_UNPROVEN;
    return sensible ? FINDING_PROVEN : FINDING_NOTHING;
}

int64_t code_reader__continuation_offset(const struct code_reader *reader)
{
    const struct vm *vm = reader->vm;
    if (vm->layout.thread_continuation >= 0 || vm->layout.release < 19)
        return vm->layout.thread_continuation;
    uint64_t end = 0, start = blobs__early_code(reader->blobs, "continuation", &end);
    uint64_t load = find_code(vm, start, end, load_continuation, sizeof(load_continuation));
    return load ? pages__int(vm->pages, load + sizeof(load_continuation)) : -1;
}
