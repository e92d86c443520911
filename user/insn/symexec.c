#include "insn/symexec.h"

#include "base/map.h"
#include "base/mem.h"
#include "insn/symexec_path.h"

#define MAX_INSTRUCTIONS 20000 // unrolled ciphers and digests run thousands of instructions before they return
#define MAX_BRANCHES 48

struct symexec {
    struct symexec_path path;
    struct symexec_path branches[MAX_BRANCHES]; // paths still to explore
    size_t branch_count;
    struct map visited;
    struct decode_cache *decode_cache;
};

struct symexec *symexec__new(void)
{
    struct symexec *symexec = mem_new(struct symexec);
    symexec->decode_cache = decode_cache__new();
    return symexec;
}

void symexec__free(struct symexec *symexec)
{
    if (!symexec)
        return;
    map__free(&symexec->visited);
    free(symexec->decode_cache);
    free(symexec);
}

uint64_t symexec__address(const struct symexec *symexec)
{
    return symexec->path.address;
}

struct sym_value symexec__register(const struct symexec *symexec, int number)
{
    return symexec->path.registers[number];
}

uint32_t symexec__unchanged(const struct symexec *symexec)
{
    uint32_t unchanged = 0;
    for (int number = 0; number < PATH_REGISTERS; number++) {
        struct sym_value at_start = sym_value__of(number);
        unchanged |= (uint32_t)sym_value__equal(&symexec->path.registers[number], &at_start) << number;
    }
    return unchanged;
}

struct sym_value symexec_path__load(const struct symexec_path *path, struct sym_value address)
{
    for (size_t i = 0; i < path->store_count; i++) {
        if (sym_value__equal(&path->stores[i].address, &address))
            return path->stores[i].value;
    }
    return sym_value__loaded(address);
}

struct sym_value symexec__load(const struct symexec *symexec, struct sym_value address)
{
    return symexec_path__load(&symexec->path, address);
}

bool symexec__has_pushed(const struct symexec *symexec, int number)
{
    struct sym_value at_start = sym_value__of(number);
    for (const struct sym_store *store = symexec->path.stores; store < symexec->path.stores + symexec->path.store_count;
         store++) {
        if (sym_value__starts_from(&store->address, REGISTER_SP) && sym_value__equal(&store->value, &at_start))
            return true;
    }
    return false;
}

// Records a store. When the table is full, later stores are dropped, since the earliest ones save the return address
// and fp. Half of the table is reserved for stores to the stack.
void symexec_path__store(struct symexec_path *path, struct sym_value address, struct sym_value value)
{
    bool on_stack = address.base == path->registers[REGISTER_SP].base || sym_value__starts_from(&address, REGISTER_FP);
    if (!address.base)
        return;
    size_t i = 0;
    while (i < path->store_count && !sym_value__equal(&path->stores[i].address, &address))
        i++;
    if (i == path->store_count && i >= (on_stack ? MAX_PATH_STORES : MAX_PATH_STORES / 2))
        return;
    path->stores[i] = (struct sym_store){ address, value };
    path->store_count += i == path->store_count;
}

static struct unwind_candidate framed(const struct symexec_path *path, struct sym_value frame_sp, int32_t frame_bytes)
{
    struct sym_value sp = sym_value__plus(frame_sp, frame_bytes);
    return (struct unwind_candidate){ .pc = symexec_path__load(path, sym_value__plus(sp, -WORD)),
                                      .sp = sp,
                                      .fp = symexec_path__load(path, sym_value__plus(sp, -2 * WORD)) };
}

struct unwind_candidate symexec__framed(const struct symexec *symexec, int32_t frame_bytes)
{
    return frame_bytes > WORD ? framed(&symexec->path, symexec->path.registers[REGISTER_SP], frame_bytes)
                              : symexec__returning(symexec);
}

struct unwind_candidate candidate_framed_at(struct sym_value frame_sp, int32_t frame_bytes)
{
    static const struct symexec_path empty_path;
    return framed(&empty_path, frame_sp, frame_bytes);
}

struct unwind_candidate candidate_framed(int32_t frame_bytes)
{
    return frame_bytes > WORD ? candidate_framed_at(sym_value__of(REGISTER_SP), frame_bytes) : candidate_returning();
}

struct unwind_candidate candidate_by_frame_pointer(void)
{
    return candidate_framed_at(sym_value__of(REGISTER_FP), 2 * WORD);
}

static void copy_path(struct symexec_path *into, const struct symexec_path *from)
{
    memcpy(into, from, offsetof(struct symexec_path, stores) + from->store_count * sizeof(from->stores[0]));
}

static bool handle_call(struct symexec *symexec, struct remote_mem *remote, const struct symexec_search *search,
                        struct control_flow call)
{
    enum symexec_call_action action =
        search->on_call ? search->on_call(search->context, symexec, call.target) : SYMEXEC_CALL_SKIP;
    if (action == SYMEXEC_CALL_STOP)
        return false;
    struct symexec_path *path = &symexec->path;
    symexec_path__skip_call(path);
    path->address = call.target;
    for (struct control_flow flow;
         action == SYMEXEC_CALL_INLINE &&
         (flow = symexec_path__execute(path, remote, symexec->decode_cache)).kind == FLOW_NEXT;)
        path->address = flow.next;
    path->has_called = true;
    path->address = call.next;
    return true;
}

// Executes one instruction. If the path ends there, sets the point's event.
static void advance(struct symexec *symexec, struct remote_mem *remote, const struct symexec_search *search,
                    struct symexec_point *point)
{
    struct symexec_path *path = &symexec->path;
    struct control_flow flow = { .kind = FLOW_STOP };
    if (path->address >= search->low && path->address < search->high && !map__number(&symexec->visited, path->address))
        flow = symexec_path__execute(path, remote, symexec->decode_cache);
    if (flow.kind == FLOW_STOP) {
        point->event = SYMEXEC_DEAD_END;
        return;
    }
    map__put_number(&symexec->visited, path->address, 1);

    bool within = flow.target && flow.target >= search->low && flow.target < search->high;
    point->after_call = flow.kind == FLOW_CALL;
    if (flow.kind == FLOW_RETURN || (flow.kind == FLOW_JUMP && !within)) {
        point->event = flow.kind == FLOW_RETURN ? SYMEXEC_RETURN
                       : flow.target            ? SYMEXEC_JUMP_OUT
                                                : SYMEXEC_JUMP_INDIRECT;
        point->target = flow.indirect_target;
        point->popped = flow.popped;
    } else if (flow.kind == FLOW_JUMP) {
        path->jumped_back |= flow.target < path->address;
        path->address = flow.target;
    } else if (flow.kind != FLOW_CALL) {
        if (within && symexec->branch_count < MAX_BRANCHES && !map__number(&symexec->visited, flow.target)) {
            copy_path(&symexec->branches[symexec->branch_count], path);
            symexec->branches[symexec->branch_count++].address = flow.target;
        }
        path->address = flow.next;
    } else if (!handle_call(symexec, remote, search, flow)) {
        point->event = SYMEXEC_DEAD_END;
    }
}

bool symexec__search(struct symexec *symexec, struct remote_mem *remote, const struct symexec_search *search)
{
    struct symexec_path *path = &symexec->path;
    path->address = search->start;
    path->jumped_back = path->has_called = false;
    path->store_count = symexec->branch_count = 0;
    for (int number = 0; number < PATH_REGISTERS; number++)
        path->registers[number] = sym_value__of(number);
    // Most searches are short, and should not pay for clearing the large table that a long one left.
    if (symexec->visited.capacity > 512)
        map__free(&symexec->visited);
    map__clear(&symexec->visited);

    struct symexec_point point = { 0 };
    for (int count = 0; count < MAX_INSTRUCTIONS; count++) {
        point.address = path->address;
        point.jumped_back = path->jumped_back;
        point.has_called = path->has_called;
        if (search->visit(search->context, symexec, &point))
            return true;
        advance(symexec, remote, search, &point);
        if (point.event == SYMEXEC_INSTRUCTION)
            continue;
        if (search->visit(search->context, symexec, &point))
            return true;
        if (symexec->branch_count == 0)
            break;
        copy_path(path, &symexec->branches[--symexec->branch_count]);
        point = (struct symexec_point){ 0 };
    }
    return false;
}
