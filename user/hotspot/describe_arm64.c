#include "hotspot/survey.h"
#include "machine/a64.h"

#define MOST_CODELET_BYTES (64 << 10)

// What HotSpot's enter() ends in, and its leave().
#define MOV_FP_SP 0x910003fd
#define MOV_SP_FP 0x910003bf
#define POP_FRAME_RECORD 0xa8c17bfd

static bool visit_until_call(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    if (point->event == FLOW_RETURN)
        survey__conclude(survey, flow__returning(flow));
    else if (point->after_call)
        survey__conclude(survey, flow__framed(flow, survey->blob->frame_bytes));
    return point->after_call || point->event != FLOW_INSTRUCTION;
}

// The frame is whole at each call. Between the two, sp moves by amounts that are not in the code, and no route is
// found.
void survey__plan_deoptimisation(struct survey *survey, bool at_call)
{
    if (at_call)
        survey__conclude(survey, route_framed(survey->blob->frame_bytes));
    else
        survey__search(survey, survey->blob->code, survey->blob->code_end, visit_until_call);
}

// An interpreted caller needs no sp, and the one that is handed back to it can lie below the present one.
static bool conclude_for_any_caller(struct survey *survey, struct route route)
{
    survey__conclude(survey, route);
    route.sp = value__of(REGISTER_SP);
    return survey__conclude(survey, route);
}

// The return address is in lr for every way in and out: also to an exception's handler, or to a loop's compiled code.
static bool visit_interpreter(void *context, const struct flow *flow, const struct flow_point *point)
{
    struct survey *survey = context;
    if (point->address == survey->stop || point->event == FLOW_JUMP_OUT)
        return conclude_for_any_caller(survey, survey__entering_interpreter(survey, flow));
    if (point->event == FLOW_INSTRUCTION || point->event == FLOW_DEAD_END)
        return false;
    conclude_for_any_caller(survey, flow__returning(flow));
    // An intrinsic that makes a call keeps it in another register.
    return conclude_for_any_caller(survey, route_resuming(flow, point->target));
}

// The first instruction from `from` on that matches. 0 if there is none.
static uint64_t find(struct pages *pages, uint64_t from, uint64_t to, uint32_t mask, uint32_t bits)
{
    for (uint64_t address = from; address < to && address - from < MOST_CODELET_BYTES; address += A64_BYTES) {
        if (a64_is(a64_at(pages, address), mask, bits))
            return address;
    }
    return 0;
}

// A method's entry fills in its frame by sp, then points fp at it, and stores the caller's sp after that.
// Returns whether the pc comes before the end of this.
static bool is_entering(struct survey *survey, const struct routine *codelet)
{
    const struct vm *vm = survey->reader->vm;
    int caller_sp = caller_sp_register(&vm->layout);
    // add fp, sp, #64 to #127; stp xzr, CALLER_SP, [sp, #any]
    uint64_t set_fp = find(vm->pages, codelet->start, codelet->end, 0xffff03ff, MOV_FP_SP | 64 << 10);
    uint64_t last = set_fp ? find(vm->pages, set_fp, codelet->end, 0xffc07fff, 0xa90003ff | caller_sp << 10) : 0;
    if (set_fp && survey->pc > (last ? last : set_fp))
        return false;

    if (set_fp)
        survey->draft->site.flags |= SITE_ENTERING;
    else
        survey__add_stub_frame(survey, codelet->name); // an intrinsic, which needs no frame
    if (!set_fp || survey->pc <= set_fp) {
        survey->stop = set_fp;
        survey__search(survey, codelet->start, codelet->end, visit_interpreter);
    } else {
        struct route route = route_by_frame_pointer();
        route.sp = value__of(caller_sp);
        conclude_for_any_caller(survey, route);
    }
    return true;
}

// A leave() that matches no enter() takes the interpreted frame down. The pairs are around calls, as of a collector's
// barrier, and lie in order.
void survey__find_unframed(struct survey *survey, const struct routine *codelet)
{
    struct pages *pages = survey->reader->vm->pages;
    if (strstr(codelet->name, "method entry") && is_entering(survey, codelet))
        return;
    uint64_t left = 0;
    int entered = 0;
    uint32_t previous = 0;
    for (uint64_t address = codelet->start; address <= survey->pc && address - codelet->start < MOST_CODELET_BYTES;
         address += A64_BYTES) {
        uint32_t code = a64_at(pages, address);
        bool leaves = previous == MOV_SP_FP && code == POP_FRAME_RECORD;
        if (leaves && !entered)
            left = address; // the slots are below sp already
        else if (address < survey->pc)
            entered += (code == MOV_FP_SP) - leaves;
        previous = code;
    }
    if (left && survey__is_reached_from(survey, left)) {
        survey__add_stub_frame(survey, survey->blob->name);
        survey__search(survey, codelet->start, codelet->end, visit_interpreter);
    } else if (entered) {
        survey->draft->site.flags |= SITE_SUBFRAME;
    }
}

int64_t code_loads_sp_from_thread(struct pages *pages, uint64_t address)
{
    // ldr REGISTER, [THREAD, #offset]; mov sp, REGISTER
    uint32_t load = address % A64_BYTES ? 0 : a64_at(pages, address);
    bool matches = a64_is(load, 0xffc003e0, 0xf9400000 | REGISTER_THREAD << 5) &&
                   a64_at(pages, address + A64_BYTES) == (0x9100001f | a64_field(load, 4, 0) << 5);
    return matches ? a64_field(load, 21, 10) * (int64_t)sizeof(uint64_t) : -1;
}
