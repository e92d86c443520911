#include "hotspot/describe.h"

#include <sys/param.h>

#include "base/text.h"
#include "hotspot/survey.h"
#include "profile/frames.h"

bool survey__search(struct survey *survey, uint64_t low, uint64_t high, survey_visit *visit)
{
    const struct vm *vm = survey->reader->vm;
    struct pages *pages = blob__pages(vm, survey->blob);
    if (flow__search(vm->flow, pages, &(struct flow_search){ survey->pc, low, high, visit, survey, NULL }))
        return true;
    survey->draft->site.kind = SITE_ROUTES;
    for (size_t i = 0; i < survey->guess_count; i++)
        site_draft__add_route(survey->draft, survey->guesses[i]);
    return false;
}

void survey__guess(struct survey *survey, struct route route)
{
    if (route.pc.base && route.sp.base && survey->guess_count < SITE_MOST_ROUTES - 1)
        survey->guesses[survey->guess_count++] = route;
}

bool survey__conclude(struct survey *survey, struct route route)
{
    site_draft__add_route(survey->draft, route);
    return survey->draft->site.route_count > 0;
}

struct route route_resuming(const struct flow *flow, struct value pc)
{
    return (struct route){ .pc = pc, .sp = flow__register(flow, REGISTER_SP), .fp = flow__register(flow, REGISTER_FP) };
}

struct route survey__entering_interpreter(const struct survey *survey, const struct flow *flow)
{
    struct route route = flow__returning(flow);
    route.sp = flow__register(flow, caller_sp_register(&survey->reader->vm->layout));
    return route;
}

void survey__add_stub_frame(const struct survey *survey, const char *name)
{
    array__push(&survey->draft->frames,
                profile__native_frame(survey->reader->vm->profile, LIBRARY_JVM, name, FRAME_NATIVE));
}

static bool visit_until_pc(void *context, __attribute__((unused)) const struct flow *flow,
                           const struct flow_point *point)
{
    return point->address == *(const uint64_t *)context;
}

bool survey__is_reached_from(const struct survey *survey, uint64_t start)
{
    const struct vm *vm = survey->reader->vm;
    uint64_t pc = survey->pc;
    return flow__search(vm->flow, vm->pages, &(struct flow_search){ start, start, pc + 1, visit_until_pc, &pc, NULL });
}

static bool visit_adapter(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    if (point->event == FLOW_JUMP_OUT || point->event == FLOW_RETURN)
        survey__guess(survey, flow__returning(flow));
    if (point->event != FLOW_JUMP_INDIRECT)
        return false;
    // Only a compiled caller needs its sp, and it has been put in a register if the stack was changed on the way.
    if (strstr(survey->blob->name, "adapters"))
        survey__conclude(survey, survey__entering_interpreter(survey, flow));
    struct route route = flow__returning(flow);
    survey__conclude(survey, route);
    route.sp = value__of(REGISTER_SP); // for an interpreted caller, where the adapter is yet to extend the stack
    return survey__conclude(survey, route);
}

static bool visit_method(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    int32_t frame_bytes = survey->blob->frame_bytes;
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
        return point->after_call && survey__conclude(survey, flow__framed(flow, frame_bytes));
    }
    case FLOW_RETURN:
    case FLOW_JUMP_OUT: { // to a stub that takes over the call: a cache miss, a safepoint on return, a rethrow
        // Continuation.doYield has ways out to the carrier, past all of its callers.
        struct route route = flow__returning(flow);
        if (value__starts_from(&route.sp, REGISTER_THREAD))
            return false;
        if (point->event == FLOW_RETURN)
            return survey__conclude(survey, route);
        survey__guess(survey, route);
        return false;
    }
    default: { // a switch, or a loop that never ends
        struct route whole = flow__framed(flow, frame_bytes);
        if (point->address >= survey->blob->frame_complete && whole.sp.step_count == 0 && !survey->guessed_whole) {
            survey->guessed_whole = true;
            survey__guess(survey, whole);
        }
        return false;
    }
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

// The stubs that several calls share come after the handlers.
static bool is_in_call_stub(const struct survey *survey)
{
    const struct blob *blob = survey->blob;
    if (survey->pc < blob->call_stubs || blob->handlers < blob->code)
        return false;
    uint64_t last_handler = MAX(blob->handlers, MAX(blob->deopt_handlers[0], blob->deopt_handlers[1]));
    return survey->pc < blob->handlers || (survey->pc > last_handler && !survey__is_reached_from(survey, last_handler));
}

// A call of a stub or of the JVM's own code can lack a record. The next one may be of another inlined method, which
// would seem to have made the call, so only the frames that it shares with the record before are kept.
static bool add_frames_around_call(struct survey *survey, uint32_t scope, const struct moment *moment)
{
    const struct vm *vm = survey->reader->vm;
    struct site_draft *draft = survey->draft;
    if (!scopes__add_frames(vm, survey->reader->methods, survey->blob, scope, moment, draft))
        return false;
    size_t depth = draft->frames.count, shared = 1;
    uint32_t before = scopes__previous(vm, survey->blob, survey->pc).scope;
    if (!scopes__add_frames(vm, survey->reader->methods, survey->blob, before, moment, draft))
        return false;

    const struct frame **frames = draft->frames.items, **end = frames + draft->frames.count;
    while (shared < MIN(depth, draft->frames.count - depth) && frames[depth - shared] == *(end - shared) &&
           frames[depth - shared - 1]->method == (*(end - shared - 1))->method)
        shared++;
    memmove((void *)frames, (const void *)(frames + depth - shared), shared * sizeof(*frames));
    draft->frames.count = shared;
    return true;
}

// Whether Continuation.doYield has left its callers behind, in the heap.
static bool has_yielded(const struct survey *survey)
{
    enum { FARTHEST = 256 };
    const struct vm *vm = survey->reader->vm;
    uint64_t start = survey->blob->code;
    for (uint64_t load = start;
         vm->layout.release >= JDK_CONTINUATIONS && load < survey->pc && survey->pc - start < FARTHEST; load++) {
        if (code_loads_sp_from_thread(vm->pages, load) >= 0)
            return survey__is_reached_from(survey, load);
    }
    return false;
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
    bool has_records = compiled && layout__has(&vm->layout, FEATURE_INLINING);
    if (!has_records)
        site->flags |= SITE_CALLS_JAVA; // even among native methods, Continuation.enterSpecial does
    if (compiled && interrupted && !exact.pc && !layout__has(&vm->layout, FEATURE_CALL_STUBS)) {
        site->kind = SITE_ROUTES; // none: it may be in a call stub, where it would seem to have called itself
        return scopes__add_frames(vm, survey->reader->methods, blob, 0, moment, draft);
    }

    uint32_t scope = 0;
    if (compiled && is_in_call_stub(survey)) {
        // The method has called one of its own stubs, on the way to an interpreted or a distant callee.
        site->flags &= ~SITE_JAVA;
        survey__add_stub_frame(survey, "static call stub");
        return survey__conclude(survey, route_returning());
    }
    if (!blob->frame_bytes) {
        survey__search(survey, blob->code, blob->code_end, visit_adapter);
    } else if (!compiled || survey->pc < blob->handlers || blob->handlers < blob->code) {
        bool sure = survey__search(survey, blob->code, blob->code_end, visit_method);
        struct route whole = route_framed(blob->frame_bytes);
        // A native method's way out is by the frame pointer, which an anchor does not record.
        if ((!sure || !has_records) && survey->pc >= blob->frame_complete)
            site_draft__add_route(draft, whole);
        if (site->route_count == 1 && memcmp(&draft->routes[0], &whole, sizeof(whole)) == 0) {
            site->kind = SITE_FRAMED;
            site->route_count = 0;
        }
        scope = choose_scope(survey);
    }
    if (!compiled && has_yielded(survey)) {
        bool sensible = scopes__add_frames(vm, survey->reader->methods, blob, 0, moment, draft);
        array__push(&draft->frames, profile__marker(vm->profile, MARKER_FROZEN));
        site->flags |= SITE_UNNAMED;
        return sensible;
    }
    if (scope && !interrupted && !vm->debug_non_safepoints)
        return add_frames_around_call(survey, scope, moment);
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

// C1's stubs give up the throwing pc when they ask the JVM for the handler.
static bool is_bound_for_handler(const struct survey *survey, const struct flow_point *point)
{
    return !point->has_called && strstr(survey->name, "handle_exception");
}

// A stub that jumps to an exception handler has left the caller's frame on top of the stack.
static void guess_at_throw(struct survey *survey, const struct flow *flow, const struct flow_point *point)
{
    if (!is_bound_for_handler(survey, point)) {
        survey__guess(survey, route_resuming(flow, flow__register(flow, REGISTER_THROWING_PC)));
    } else {
        struct route to_handler = route_resuming(flow, point->target);
        to_handler.resumes = true;
        survey__guess(survey, to_handler);
    }
}

static bool visit_stub(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    if (point->after_call && !survey->guessed_whole && survey->blob->frame_bytes &&
        strstr(survey->name, "handle_exception")) {
        survey->guessed_whole = true; // its frame is, at this call; where it will return to is not known yet
        survey__guess(survey, flow__framed(flow, survey->blob->frame_bytes));
    }
    if (point->event == FLOW_RETURN) {
        // Some stubs return to another place than they came from, so the other ways out stay as second choices.
        struct route route = flow__returning(flow);
        route.kept = flow__unchanged(flow) & KEPT_BY_STUBS;
        route.resumes = is_bound_for_handler(survey, point);
        bool sure = survey__conclude(survey, route);
        for (size_t i = 0; sure && i < survey->guess_count; i++)
            survey__conclude(survey, survey->guesses[i]);
        route.resumes = true; // just past a loop's poll, which is no call
        if (sure && strcasestr(survey->name, "safepoint"))
            survey__conclude(survey, route);
        return sure;
    }
    if (point->event == FLOW_JUMP_OUT || point->event == FLOW_JUMP_INDIRECT) {
        if (point->event == FLOW_JUMP_INDIRECT && (strstr(survey->name, "xception") || strstr(survey->name, "throw")))
            guess_at_throw(survey, flow, point);
        else
            survey__guess(survey, flow__returning(flow));
    }
    return false;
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
        if (!interrupted && code_loads_sp_from_thread(reader->vm->pages, survey->pc) >= 0)
            site->flags |= SITE_AFTER_CALL | SITE_CALLS_JAVA; // the return barrier, which is not running yet
        else
            survey__add_stub_frame(survey, survey->name);
        return;
    }
    survey__add_stub_frame(survey, survey->name);
    if (is_entry) {
        site->kind = SITE_ENTRY;
        site->flags |= SITE_CALLS_JAVA;
        return;
    }
    if (strcasestr(blob->name, "upcall"))
        site->flags |= SITE_CALLS_JAVA;
    if (!layout__has(&reader->vm->layout, FEATURE_ENTRY_FRAMES) && strcmp(survey->name, "call_stub") == 0) {
        site->flags |= SITE_CALLS_JAVA; // and has no routes
        return;
    }

    if (strstr(blob->name, "Deoptimization") || strstr(blob->name, "UncommonTrap")) {
        site->flags |= SITE_REBUILDS;
        // An anchor's pc counts as interrupted.
        survey__plan_deoptimisation(survey, !interrupted || code_follows_call(reader->vm->pages, survey->pc));
        return;
    }
    survey__search(survey, blob->code, blob->code_end, blob->kind == BLOB_ADAPTER ? visit_adapter : visit_stub);
    if (blob->frame_bytes)
        survey__conclude(survey, route_framed(blob->frame_bytes));
}

static void describe_interpreter(struct survey *survey, bool interrupted)
{
    struct site *site = &survey->draft->site;
    site->kind = SITE_INTERPRETER;
    site->flags |= SITE_JAVA;
    if (!layout__has(&survey->reader->vm->layout, FEATURE_CODELETS)) {
        // Only at a call is the frame sure to be whole.
        site->flags |= SITE_AFTER_CALL | SITE_CALLS_JAVA | SITE_REBUILT;
        if (interrupted) {
            site->kind = SITE_ROUTES;
            survey__add_stub_frame(survey, survey->blob->name);
        }
        return;
    }
    const struct routine *codelet = routines__codelet(survey->reader->routines, survey->pc);
    if (!codelet)
        return;
    survey->name = codelet->name;
    // A call from the interpreter is a push of one of these addresses and a jump.
    if (strstr(codelet->name, "return entry") || strstr(codelet->name, "deoptimization entry") ||
        strstr(codelet->name, "exception entry"))
        site->flags |= SITE_AFTER_CALL | SITE_CALLS_JAVA;

    if (strstr(codelet->name, "deoptimization entry"))
        site->flags |= SITE_REBUILT;

    survey__find_unframed(survey, codelet);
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
        describe_interpreter(&survey, interrupted);
    else
        describe_stub(&survey, interrupted);
    if (!interrupted && !(draft->site.flags & SITE_AFTER_CALL) && code_follows_call(vm->pages, pc))
        draft->site.flags |= SITE_AFTER_CALL;

    // It must not have been freed while it was being read.
    if (!blobs__confirm(reader->blobs, blob)) {
        methods__doubt_code(reader->methods);
        return FINDING_UNPROVEN;
    }
    return sensible ? FINDING_PROVEN : FINDING_NOTHING;
}

int64_t code_reader__continuation_offset(const struct code_reader *reader)
{
    const struct vm *vm = reader->vm;
    if (vm->layout.thread_continuation >= 0 || vm->layout.release < JDK_CONTINUATIONS)
        return vm->layout.thread_continuation;
    uint64_t end = 0, start = blobs__early_code(reader->blobs, "continuation", &end);
    enum { FARTHEST = 4096 };
    int64_t offset = -1;
    for (uint64_t address = start; offset < 0 && address < end && address - start < FARTHEST; address++)
        offset = code_loads_sp_from_thread(vm->pages, address);
    return offset;
}
