// Symbolic execution of A64 (arm64) instructions. They are decoded by encoding group, and only far enough to tell their
// effect on the general registers. An instruction of a group that is not handled here ends the path.
#include "insn/a64.h"
#include "insn/symexec_path.h"

#define ZERO_OR_SP 31 // register 31 is xzr or sp, depending on the instruction
#define MAX_CONSTANT_PARTS 4
#define MAX_VECTOR_SAVES 10
#define MAX_EPILOGUE_INSTRUCTIONS 24

static const struct sym_value unknown;

struct unwind_candidate symexec__returning(const struct symexec *symexec)
{
    return (struct unwind_candidate){ .pc = symexec__register(symexec, REGISTER_LR),
                                      .sp = symexec__register(symexec, REGISTER_SP),
                                      .fp = symexec__register(symexec, REGISTER_FP) };
}

struct unwind_candidate candidate_returning(void)
{
    return (struct unwind_candidate){ .pc = sym_value__of(REGISTER_LR),
                                      .sp = sym_value__of(REGISTER_SP),
                                      .fp = sym_value__of(REGISTER_FP) };
}

// The usual fields for the destination, the first source or base, and the second source.
static uint32_t rd(uint32_t code)
{
    return a64_field(code, 4, 0);
}

static uint32_t rn(uint32_t code)
{
    return a64_field(code, 9, 5);
}

static uint32_t rm(uint32_t code)
{
    return a64_field(code, 20, 16);
}

static bool bit(uint32_t code, int number)
{
    return code >> number & 1;
}

// get and set treat register 31 as xzr. Where it means sp, callers index `registers` directly, since sp's index is 31.
static struct sym_value get(const struct symexec_path *path, uint32_t number)
{
    return number == ZERO_OR_SP ? unknown : path->registers[number];
}

static void set(struct symexec_path *path, uint32_t number, struct sym_value value)
{
    if (number != ZERO_OR_SP)
        path->registers[number] = value;
}

// Decodes a logical instruction's immediate if it is a single run of ones in 64 bits. Otherwise 0.
static uint64_t wide_mask(uint32_t code)
{
    uint32_t ones = a64_field(code, 15, 10) + 1, rotation = a64_field(code, 21, 16);
    uint64_t run = bit(code, 31) && bit(code, 22) && ones < 64 ? (1ULL << ones) - 1 : 0;
    return rotation ? run >> rotation | run << (64 - rotation) : run;
}

// The immediate of adr (in bytes) or adrp (in pages).
static int64_t relative_part(uint32_t code)
{
    return a64_signed(code, 23, 5) * 4 + a64_field(code, 30, 29);
}

// The constant that the instructions just before `address` build in a register, as for a large frame or a far jump; 0
// if they build none. Looking back works even if execution started in the middle of that sequence.
static uint64_t constant_before(struct remote_mem *remote, uint64_t address, uint32_t number)
{
    uint64_t added = 0, inserted = 0, open = UINT64_MAX;
    for (int part = 0; part < MAX_CONSTANT_PARTS; part++) {
        address -= A64_BYTES;
        uint32_t code = a64_at(remote, address), shift = 16 * a64_field(code, 22, 21);
        uint64_t bits = (uint64_t)a64_field(code, 20, 5) << shift, first;
        if (rd(code) != number)
            return 0;
        if (part == 0 && a64_is(code, 0xffc00000, 0x91000000) && rn(code) == number) { // add
            added = a64_field(code, 21, 10);
            continue;
        }
        if (a64_is(code, 0xff800000, 0xf2800000)) { // movk
            inserted |= bits & open;
            open &= ~(0xffffULL << shift);
            continue;
        }
        if (a64_is(code, 0x7f800000, 0x52800000)) // movz
            first = bits;
        else if (a64_is(code, 0xff800000, 0x92800000)) // movn
            first = ~bits;
        else if (a64_is(code, 0xffc003e0, 0xb24003e0) && wide_mask(code)) // orr with the zero register
            first = wide_mask(code);
        else if (a64_is(code, 0x9f000000, 0x90000000)) // adrp
            first = (address & ~0xfffULL) + relative_part(code) * 4096;
        else
            return 0;
        return ((first & open) | inserted) + added;
    }
    return 0;
}

// Whether an instruction falls through and certainly does not write the register.
static bool preserves(uint32_t code, uint32_t number)
{
    if (a64_is(code, 0x1c000000, 0x14000000)) // a branch or a system instruction
        return false;
    if (!a64_is(code, 0x0a000000, 0x08000000)) // no load or store
        return rd(code) != number;
    // Among loads and stores, accept only pairs and single registers with an immediate offset.
    bool is_pair = a64_is(code, 0x38000000, 0x28000000), is_vector = bit(code, 26);
    return (is_pair || a64_is(code, 0x3b000000, 0x39000000)) && rn(code) != number &&
           (is_vector || (rd(code) != number && (!is_pair || a64_field(code, 14, 10) != number)));
}

// GCC loads a large frame's size into a register, restores the saved registers, and only then releases the frame.
static uint64_t frame_size_before(struct remote_mem *remote, uint64_t address, uint32_t number)
{
    for (int i = 0; i < MAX_EPILOGUE_INSTRUCTIONS && preserves(a64_at(remote, address - A64_BYTES), number); i++)
        address -= A64_BYTES;
    return constant_before(remote, address, number);
}

// Unrolled loops are entered by `adr; sub; br`, all through one register. The stack is the same wherever the jump
// lands, so the adr's label stands in for the target. Returns 0 for any other jump.
static uint64_t label_before(struct remote_mem *remote, uint64_t address, uint32_t number)
{
    bool moved = false;
    for (int i = 0; i < MAX_CONSTANT_PARTS; i++) {
        address -= A64_BYTES;
        uint32_t code = a64_at(remote, address);
        if (rd(code) != number)
            continue;
        if (moved && a64_is(code, 0x9f000000, 0x10000000))
            return address + relative_part(code);
        if (!a64_is(code, 0xbf000000, 0x8b000000) || rn(code) != number)
            return 0;
        moved = true;
    }
    return 0;
}

static void execute_immediate(struct symexec_path *path, uint32_t code)
{
    struct sym_value source = bit(code, 31) ? path->registers[rn(code)] : unknown, result = unknown;
    bool to_sp = false;
    if (a64_is(code, 0x1f000000, 0x11000000)) { // add and sub, and their forms for memory tags
        int64_t amount = (int64_t)a64_field(code, 21, 10) << (bit(code, 22) ? 12 : 0);
        result = bit(code, 23) ? unknown : sym_value__plus(source, bit(code, 30) ? -amount : amount);
        to_sp = !bit(code, 29);
    } else if (a64_is(code, 0x1f800000, 0x12000000)) { // and, orr, eor, ands
        int64_t mask = (int64_t)wide_mask(code);
        if (a64_field(code, 30, 29) == 0 && mask < 0 && mask >= INT32_MIN && rn(code) != ZERO_OR_SP)
            result = sym_value__masked(source, (int32_t)mask);
        to_sp = a64_field(code, 30, 29) != 3;
    }
    if (to_sp || rd(code) != ZERO_OR_SP)
        path->registers[rd(code)] = result;
}

static void execute_register(struct symexec_path *path, struct remote_mem *remote, uint32_t code)
{
    if (a64_is(code, 0xffe0ffe0, 0xaa0003e0)) { // mov
        set(path, rd(code), get(path, rm(code)));
    } else if (a64_is(code, 0x3fe00000, 0x0b200000)) { // add and sub with an extension, which can name sp
        bool plain = a64_is(code, 0x80007c00, 0x80006000);
        bool moves_sp = rd(code) == ZERO_OR_SP && rn(code) == ZERO_OR_SP;
        uint64_t amount = plain ? (moves_sp ? frame_size_before : constant_before)(remote, path->address, rm(code)) : 0;
        path->registers[rd(code)] =
            amount && amount <= INT32_MAX
                ? sym_value__plus(path->registers[rn(code)], bit(code, 30) ? -(int64_t)amount : (int64_t)amount)
                : unknown;
    } else {
        bool sets_only_flags = a64_is(code, 0x3fe00000, 0x3a400000);
        bool signs_or_strips = a64_is(code, 0xffff8000, 0xdac10000); // the walker strips PACs anyway
        if (a64_is(code, 0xffe0fc00, 0x9ac01000))                    // irg
            path->registers[rd(code)] = unknown;
        else if (!sets_only_flags && !signs_or_strips)
            set(path, rd(code), unknown);
    }
}

static bool floating_point_gives_integer(uint32_t code)
{
    uint32_t operation = a64_field(code, 18, 16);
    bool converts = a64_is(code, 0x7f20fc00, 0x1e200000) || a64_is(code, 0x7f200000, 0x1e000000);
    return (converts && operation != 2 && operation != 3 && operation != 7) || // those write a vector register
           a64_is(code, 0xbfe0ec00, 0x0e002c00);                               // smov, umov
}

static void execute_sve(struct symexec_path *path, uint32_t code)
{
    if (a64_is(code, 0xffa0f000, 0x04205000)) // addvl, addpl
        path->registers[rd(code)] = unknown;
    else if (a64_is(code, 0xffa0f000, 0x04a05000) || // rdvl
             a64_is(code, 0xff20e000, 0x0420e000) || // counts of elements
             a64_is(code, 0xff2ee000, 0x0520a000) || // a vector's last element
             a64_is(code, 0xff38c000, 0x25208000) || // counts of active elements
             a64_is(code, 0xff38f800, 0x25288800))
        set(path, rd(code), unknown);
}

struct access {
    uint32_t registers[2];
    int count;        // of general registers
    bool loads, wide; // wide: transfers all 64 bits
    int64_t offset;
    bool indexed, pre_index, post_index;
};

static void transfer(struct symexec_path *path, uint32_t base, struct access access)
{
    struct sym_value start = access.indexed ? unknown : path->registers[base],
                     moved = sym_value__plus(start, access.offset);
    for (int i = 0; i < access.count; i++) {
        struct sym_value address = access.wide ? sym_value__plus(access.post_index ? start : moved, i * WORD) : unknown;
        if (access.loads)
            set(path, access.registers[i], symexec_path__load(path, address));
        else
            symexec_path__store(path, address, get(path, access.registers[i]));
    }
    if (access.pre_index || access.post_index)
        path->registers[base] = moved;
}

static struct access pair_access(uint32_t code)
{
    uint32_t size = a64_field(code, 31, 30), mode = a64_field(code, 24, 23);
    bool vector = bit(code, 26), tags = !vector && size == 1 && !bit(code, 22);
    int64_t scale = tags ? 16 : 4 << (vector ? size : size / 2);
    return (struct access){ .registers = { rd(code), a64_field(code, 14, 10) },
                            .count = vector ? 0 : 2,
                            .loads = bit(code, 22),
                            .wide = size == 2,
                            .offset = a64_signed(code, 21, 15) * scale,
                            .pre_index = mode == 3,
                            .post_index = mode == 1 };
}

static struct access single_access(uint32_t code)
{
    uint32_t size = a64_field(code, 31, 30), operation = a64_field(code, 23, 22), mode = a64_field(code, 11, 10);
    bool scaled = bit(code, 24), prefetches = size == 3 && operation == 2;
    bool indexed = !scaled && bit(code, 21), can_move = !scaled && !indexed;
    return (struct access){ .registers = { rd(code) },
                            .count = !bit(code, 26) && !prefetches,
                            .loads = operation != 0,
                            .wide = size == 3,
                            .offset = scaled ? (int64_t)a64_field(code, 21, 10) << size : a64_signed(code, 20, 12),
                            .indexed = indexed,
                            .pre_index = can_move && mode == 3,
                            .post_index = can_move && mode == 1 };
}

static bool is_structure_access(uint32_t code)
{
    return a64_is(code, 0xbe000000, 0x0c000000);
}

// ld1 to ld4, and st1 to st4. The JVM saves its vector registers with a run of these, which move sp by a register that
// it has set just before.
static struct access structure_access(struct remote_mem *remote, uint64_t address, uint32_t code)
{
    if (bit(code, 23) && rm(code) != ZERO_OR_SP) {
        for (int i = 0; i < MAX_VECTOR_SAVES && rn(code) == ZERO_OR_SP; i++, address -= A64_BYTES) {
            uint32_t before = a64_at(remote, address - A64_BYTES);
            if (!is_structure_access(before) && !a64_is(before, 0xffc003ff, 0xd10003ff)) // sub sp, sp
                break;
        }
        int64_t step = (int64_t)constant_before(remote, address, rm(code));
        return (struct access){ .offset = step, .indexed = !step, .post_index = true };
    }
    static const uint8_t register_counts[16] = { [0] = 4, [2] = 4, [4] = 3, [6] = 3, [7] = 1, [8] = 2, [10] = 2 };
    return (struct access){ .offset = register_counts[a64_field(code, 15, 12)] * (bit(code, 30) ? 16L : 8L),
                            // Single lanes; they never move sp, so their sizes are not decoded.
                            .indexed = bit(code, 24),
                            .post_index = bit(code, 23) };
}

static void execute_exclusive(struct symexec_path *path, uint32_t code)
{
    bool ordered = bit(code, 23), paired = !ordered && bit(code, 21);
    bool swaps = bit(code, 21) && (ordered || !bit(code, 31));
    if (swaps || (!ordered && !bit(code, 22))) { // Rs gets the old value, or the store's status
        set(path, rm(code), unknown);
        set(path, rm(code) | (swaps && paired), unknown); // casp also writes Rs+1
    } else if (bit(code, 22)) {
        set(path, rd(code), unknown);
        set(path, paired ? a64_field(code, 14, 10) : ZERO_OR_SP, unknown);
    }
}

static bool execute_load_store(struct symexec_path *path, struct remote_mem *remote, uint32_t code)
{
    if (a64_is(code, 0x38000000, 0x28000000)) { // ldp, stp
        transfer(path, rn(code), pair_access(code));
    } else if (a64_is(code, 0x3f200c00, 0x38200000)) { // atomic arithmetic
        set(path, rd(code), unknown);
    } else if (a64_is(code, 0x38000000, 0x38000000) && !a64_is(code, 0x01200400, 0x00200400)) { // all but ldraa
        transfer(path, rn(code), single_access(code));
    } else if (is_structure_access(code)) {
        transfer(path, rn(code), structure_access(remote, path->address, code));
    } else if (a64_is(code, 0x3f000000, 0x08000000)) { // exclusive and ordered accesses
        execute_exclusive(path, code);
    } else if (a64_is(code, 0x3b000000, 0x18000000)) { // load of a literal
        set(path, bit(code, 26) || a64_field(code, 31, 30) == 3 ? ZERO_OR_SP : rd(code), unknown);
    } else if (a64_is(code, 0x3f200c00, 0x19000000)) { // ldapur, stlur
        set(path, a64_field(code, 23, 22) ? rd(code) : ZERO_OR_SP, unknown);
    } else {
        return false;
    }
    return true;
}

static struct control_flow execute_branch(struct symexec_path *path, struct remote_mem *remote, uint32_t code)
{
    uint64_t here = path->address, next = here + A64_BYTES;
    if (a64_is(code, 0x7c000000, 0x14000000))
        return (struct control_flow){ .kind = a64_is_call(code) ? FLOW_CALL : FLOW_JUMP,
                                      .next = next,
                                      .target = here + a64_signed(code, 25, 0) * A64_BYTES };
    if (a64_is(code, 0xff000000, 0x54000000) || a64_is(code, 0x7e000000, 0x34000000)) { // b.cond; cbz, cbnz
        bool always = a64_is(code, 0xff00000e, 0x5400000e);
        return (struct control_flow){ .kind = always ? FLOW_JUMP : FLOW_BRANCH,
                                      .next = next,
                                      .target = here + a64_signed(code, 23, 5) * A64_BYTES };
    }
    if (a64_is(code, 0x7e000000, 0x36000000)) // tbz, tbnz
        return (struct control_flow){ .kind = FLOW_BRANCH,
                                      .next = next,
                                      .target = here + a64_signed(code, 18, 5) * A64_BYTES };
    if (a64_is_call(code))
        return (
            struct control_flow){ .kind = FLOW_CALL, .next = next, .target = constant_before(remote, here, rn(code)) };
    if (a64_is(code, 0xfefff000, 0xd61f0000)) { // br
        uint64_t target = constant_before(remote, here, rn(code));
        return (struct control_flow){ .kind = FLOW_JUMP,
                                      .target = target ? target : label_before(remote, here, rn(code)),
                                      .indirect_target = get(path, rn(code)) };
    }
    if (a64_is(code, 0xfffff000, 0xd65f0000)) { // ret, retaa, retab
        if (!bit(code, 11))
            path->registers[REGISTER_LR] = get(path, rn(code));
        return (struct control_flow){ .kind = FLOW_RETURN, .indirect_target = path->registers[REGISTER_LR] };
    }

    if (a64_is(code, 0xffe0001f, 0xd4000001)) // svc
        path->registers[REGISTER_X0] = unknown;
    else if (a64_is(code, 0xffc00000, 0xd5000000)) // hints, barriers and system registers
        set(path, bit(code, 21) ? rd(code) : ZERO_OR_SP, unknown);
    else
        return (struct control_flow){ .kind = FLOW_STOP };
    return (struct control_flow){ .kind = FLOW_NEXT, .next = next };
}

struct decode_cache *decode_cache__new(void)
{
    return NULL; // A64 is quicker to decode than to look up
}

struct control_flow symexec_path__execute(struct symexec_path *path, struct remote_mem *remote,
                                          __attribute__((unused)) struct decode_cache *cache)
{
    uint32_t code = path->address % A64_BYTES ? 0 : a64_at(remote, path->address);
    // These are the top-level groups of the A64 encoding.
    if (a64_is(code, 0x1c000000, 0x14000000)) // branches and system instructions
        return execute_branch(path, remote, code);

    if (a64_is(code, 0x1c000000, 0x10000000)) // data processing with an immediate
        execute_immediate(path, code);
    else if (a64_is(code, 0x0e000000, 0x0a000000)) // data processing with registers
        execute_register(path, remote, code);
    else if (a64_is(code, 0x0e000000, 0x0e000000)) // floating point and SIMD
        set(path, floating_point_gives_integer(code) ? rd(code) : ZERO_OR_SP, unknown);
    else if (a64_is(code, 0x1e000000, 0x04000000))
        execute_sve(path, code);
    else if (!a64_is(code, 0x0a000000, 0x08000000) || !execute_load_store(path, remote, code))
        return (struct control_flow){ .kind = FLOW_STOP };
    return (struct control_flow){ .kind = FLOW_NEXT, .next = path->address + A64_BYTES };
}

// Only the result and the link register become unknown. Correct code does not read other registers that a callee may
// have clobbered, and the JVM's own callees preserve more of them than the C ABI does.
void symexec_path__skip_call(struct symexec_path *path)
{
    path->registers[REGISTER_X0] = path->registers[REGISTER_LR] = unknown;
}

bool code_follows_call(struct remote_mem *remote, uint64_t address)
{
    return address % A64_BYTES == 0 && a64_is_call(a64_at(remote, address - A64_BYTES));
}
