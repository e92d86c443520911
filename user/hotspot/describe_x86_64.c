#include "hotspot/survey.h"

static const uint8_t interpreter_prologue[] = { 0x50, 0x55, 0x48, 0x8b, 0xec, 0x41, 0x55 }; // push rax; enter; push r13

// Deoptimisation has a whole frame whenever it calls the JVM. What it does beyond the next call cannot be followed.
static bool visit_until_call(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    struct route route = flow__framed(flow, survey->blob->frame_bytes);
    if (point->event == FLOW_INSTRUCTION && !point->after_call && route.sp.step_count == 0 && route.sp.base) {
        survey->guess_count = 0;
        survey__guess(survey, route);
    }
    if (point->after_call && survey->guess_count)
        survey__conclude(survey, survey->guesses[0]);
    return point->after_call || point->event != FLOW_INSTRUCTION;
}

void survey__plan_deoptimisation(struct survey *survey, bool at_call)
{
    const struct layout *layout = &survey->reader->vm->layout;
    if (!at_call)
        survey__search(survey, survey->blob->code, survey->blob->code_end, visit_until_call);
    // The stack is aligned for the call, after its anchor has been set.
    struct value foot =
        value__loaded(value__plus(value__of(REGISTER_THREAD), layout->thread_anchor + layout->anchor_sp));
    if (layout__has(layout, FEATURE_THREADS) && layout__has(layout, FEATURE_ANCHORS))
        survey__conclude(survey, route_framed_at(foot, survey->blob->frame_bytes));
    if (!at_call)
        return;
    survey__conclude(survey, route_framed(survey->blob->frame_bytes));
    survey__conclude(survey, route_by_frame_pointer());
}

static uint64_t find_code(const struct vm *vm, uint64_t from, uint64_t to, const uint8_t *expected, size_t size)
{
    enum { FARTHEST = 4096 };
    uint8_t bytes[FARTHEST];
    size_t length = pages__read_some(vm->pages, from, bytes, to - from < FARTHEST ? to - from : FARTHEST);
    const uint8_t *found = memmem(bytes, length, expected, size);
    return found ? from + (found - bytes) : 0;
}

static bool visit_interpreter(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    if (point->address == survey->stop || point->event == FLOW_JUMP_OUT)
        return survey__conclude(survey, survey__entering_interpreter(survey, flow));
    if (point->event == FLOW_RETURN)
        return survey__conclude(survey, flow__returning(flow));
    if (point->event != FLOW_JUMP_INDIRECT)
        return false;
    // It returns, or looks for a handler in the caller, or goes on in code that was compiled for a loop.
    survey__conclude(survey, route_resuming(flow, point->target));
    if (strstr(survey->name, "exception"))
        survey__conclude(survey, route_resuming(flow, flow__register(flow, REGISTER_THROWING_PC)));
    return survey__conclude(survey, flow__returning(flow));
}

// Whether the interpreter has taken its frame down, with a `leave` and, near it, `pop REGISTER; mov rsp, REGISTER`.
static bool has_left_frame(const struct survey *survey, const struct routine *codelet)
{
    enum { LEAVE = 0xc9, POP = 0x58, REX_W = 0x48, MOV = 0x8b, TO_RSP = 0xe0, FARTHEST = 160, NEAR = 16 };
    uint8_t bytes[FARTHEST + NEAR + 4];
    uint64_t pc = survey->pc, from = pc - codelet->start > FARTHEST ? pc - FARTHEST : codelet->start;
    if (!pages__read(survey->reader->vm->pages, from, bytes, sizeof(bytes)))
        return false;
    for (size_t i = pc - from; i-- > 0;) {
        bool pops = false;
        for (const uint8_t *pop = &bytes[i + 1]; bytes[i] == LEAVE && pop < &bytes[i + NEAR]; pop++)
            pops |= (pop[0] & ~7) == POP && (pop[1] & ~1) == REX_W && pop[2] == MOV && (pop[3] & ~7) == TO_RSP;
        if (pops)
            return survey__is_reached_from(survey, from + i + 1);
    }
    return false;
}

void survey__find_unframed(struct survey *survey, const struct routine *codelet)
{
    const struct vm *vm = survey->reader->vm;
    struct site *site = &survey->draft->site;
    if (strstr(codelet->name, "method entry")) {
        uint64_t prologue =
            find_code(vm, codelet->start, codelet->end, interpreter_prologue, sizeof(interpreter_prologue));
        uint64_t push_fp = prologue + 1, set_fp = prologue + 2;
        if (prologue)
            site->flags |= SITE_ENTERING;
        else
            survey__add_stub_frame(survey, codelet->name); // an intrinsic, which needs no frame
        if (!prologue || survey->pc <= push_fp) {
            survey->stop = prologue ? push_fp : 0;
            survey__search(survey, codelet->start, codelet->end, visit_interpreter);
            return;
        }
        if (survey->pc == set_fp) {
            struct route route = route_framed(2 * WORD);
            route.sp = value__of(caller_sp_register(&vm->layout));
            survey__conclude(survey, route);
            return;
        }
    }
    if (has_left_frame(survey, codelet)) {
        site->flags &= ~SITE_ENTERING;
        survey__add_stub_frame(survey, survey->blob->name);
        survey__search(survey, codelet->start, codelet->end, visit_interpreter);
    }
}

int64_t code_loads_sp_from_thread(struct pages *pages, uint64_t address)
{
    enum { OPCODE = 0xa78b49, OPCODE_BYTES = 3 }; // mov rsp, [r15 + disp32]
    return pages__number(pages, address, OPCODE_BYTES) == OPCODE ? pages__int(pages, address + OPCODE_BYTES) : -1;
}
