#include "machine/flow.h"

#include "base/map.h"
#include "base/mem.h"
#include "machine/path.h"

#define MOST_INSTRUCTIONS 20000 // unrolled ciphers and digests run to several thousand before they return
#define MOST_BRANCHES 48

struct flow {
    struct path path;
    struct path branches[MOST_BRANCHES]; // not taken yet
    size_t branch_count;
    struct map visited;
};

struct flow *flow__new(void)
{
    return mem_new(struct flow);
}

void flow__free(struct flow *flow)
{
    if (flow)
        map__free(&flow->visited);
    free(flow);
}

uint64_t flow__address(const struct flow *flow)
{
    return flow->path.address;
}

struct value flow__register(const struct flow *flow, int number)
{
    return flow->path.registers[number];
}

uint32_t flow__unchanged(const struct flow *flow)
{
    uint32_t unchanged = 0;
    for (int number = 0; number < PATH_REGISTERS; number++) {
        struct value at_start = value__of(number);
        unchanged |= (uint32_t)value__equal(&flow->path.registers[number], &at_start) << number;
    }
    return unchanged;
}

struct value path__load(const struct path *path, struct value address)
{
    for (size_t i = 0; i < path->store_count; i++) {
        if (value__equal(&path->stores[i].address, &address))
            return path->stores[i].value;
    }
    return value__loaded(address);
}

struct value flow__load(const struct flow *flow, struct value address)
{
    return path__load(&flow->path, address);
}

bool flow__has_pushed(const struct flow *flow, int number)
{
    struct value at_start = value__of(number);
    for (const struct store *store = flow->path.stores; store < flow->path.stores + flow->path.store_count; store++) {
        if (value__starts_from(&store->address, REGISTER_SP) && value__equal(&store->value, &at_start))
            return true;
    }
    return false;
}

// The earliest stores are the ones that save the return address and fp, so they are the ones to keep.
// Half of the room is for the stack alone.
void path__store(struct path *path, struct value address, struct value value)
{
    bool on_stack = address.base == path->registers[REGISTER_SP].base || value__starts_from(&address, REGISTER_FP);
    if (!address.base)
        return;
    size_t i = 0;
    while (i < path->store_count && !value__equal(&path->stores[i].address, &address))
        i++;
    if (i == path->store_count && i >= (on_stack ? PATH_MOST_STORES : PATH_MOST_STORES / 2))
        return;
    path->stores[i] = (struct store){ address, value };
    path->store_count += i == path->store_count;
}

static struct route framed(const struct path *path, struct value foot, int32_t frame_bytes)
{
    struct value sp = value__plus(foot, frame_bytes);
    return (struct route){ .pc = path__load(path, value__plus(sp, -WORD)),
                           .sp = sp,
                           .fp = path__load(path, value__plus(sp, -2 * WORD)) };
}

struct route flow__framed(const struct flow *flow, int32_t frame_bytes)
{
    return frame_bytes > WORD ? framed(&flow->path, flow->path.registers[REGISTER_SP], frame_bytes)
                              : flow__returning(flow);
}

struct route route_framed_at(struct value foot, int32_t frame_bytes)
{
    static const struct path standing_still;
    return framed(&standing_still, foot, frame_bytes);
}

struct route route_framed(int32_t frame_bytes)
{
    return frame_bytes > WORD ? route_framed_at(value__of(REGISTER_SP), frame_bytes) : route_returning();
}

struct route route_by_frame_pointer(void)
{
    return route_framed_at(value__of(REGISTER_FP), 2 * WORD);
}

static void copy_path(struct path *into, const struct path *from)
{
    memcpy(into, from, offsetof(struct path, stores) + from->store_count * sizeof(from->stores[0]));
}

static bool pass_call(struct flow *flow, struct pages *pages, const struct flow_search *search, struct turn call)
{
    enum flow_passage passage =
        search->passes_call ? search->passes_call(search->context, flow, call.target) : FLOW_PASSES;
    if (passage == FLOW_STOPS)
        return false;
    struct path *path = &flow->path;
    path__pass_call(path);
    path->address = call.target;
    for (struct turn turn; passage == FLOW_TAKES_IN && (turn = path__take(path, pages)).kind == TURN_ON;)
        path->address = turn.next;
    path->has_called = true;
    path->address = call.next;
    return true;
}

// Takes one instruction. Sets the point's event if the path ends there.
static void advance(struct flow *flow, struct pages *pages, const struct flow_search *search, struct flow_point *point)
{
    struct path *path = &flow->path;
    struct turn turn = { .kind = TURN_STOP };
    if (path->address >= search->low && path->address < search->high && !map__number(&flow->visited, path->address))
        turn = path__take(path, pages);
    if (turn.kind == TURN_STOP) {
        point->event = FLOW_DEAD_END;
        return;
    }
    map__put_number(&flow->visited, path->address, 1);

    bool within = turn.target && turn.target >= search->low && turn.target < search->high;
    point->after_call = turn.kind == TURN_CALL;
    if (turn.kind == TURN_RETURN || (turn.kind == TURN_JUMP && !within)) {
        point->event = turn.kind == TURN_RETURN ? FLOW_RETURN : turn.target ? FLOW_JUMP_OUT : FLOW_JUMP_INDIRECT;
        point->target = turn.through;
        point->popped = turn.popped;
    } else if (turn.kind == TURN_JUMP) {
        path->jumped_back |= turn.target < path->address;
        path->address = turn.target;
    } else if (turn.kind != TURN_CALL) {
        if (within && flow->branch_count < MOST_BRANCHES && !map__number(&flow->visited, turn.target)) {
            copy_path(&flow->branches[flow->branch_count], path);
            flow->branches[flow->branch_count++].address = turn.target;
        }
        path->address = turn.next;
    } else if (!pass_call(flow, pages, search, turn)) {
        point->event = FLOW_DEAD_END;
    }
}

bool flow__search(struct flow *flow, struct pages *pages, const struct flow_search *search)
{
    struct path *path = &flow->path;
    path->address = search->start;
    path->jumped_back = path->has_called = false;
    path->store_count = flow->branch_count = 0;
    for (int number = 0; number < PATH_REGISTERS; number++)
        path->registers[number] = value__of(number);
    // Most searches are short, and should not pay for clearing the table of a long one.
    if (flow->visited.capacity > 512)
        map__free(&flow->visited);
    map__clear(&flow->visited);

    struct flow_point point = { 0 };
    for (int count = 0; count < MOST_INSTRUCTIONS; count++) {
        point.address = path->address;
        point.jumped_back = path->jumped_back;
        point.has_called = path->has_called;
        if (search->visit(search->context, flow, &point))
            return true;
        advance(flow, pages, search, &point);
        if (point.event == FLOW_INSTRUCTION)
            continue;
        if (search->visit(search->context, flow, &point))
            return true;
        if (flow->branch_count == 0)
            break;
        copy_path(path, &flow->branches[--flow->branch_count]);
        point = (struct flow_point){ 0 };
    }
    return false;
}
