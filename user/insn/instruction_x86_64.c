// Decoding with Zydis costs far more than executing an instruction symbolically. But code repeats a few thousand
// instruction forms with different numbers in them, so decoded forms are cached.
#include "insn/instruction_x86_64.h"

#include <Zydis/Zydis.h>
#include <string.h>

#include "base/mem.h"
#include "bpf/records.h"

#define FORM_BITS 12
#define MAX_HEAD_BYTES 7

// An instruction is a head (prefixes, opcode and operand bytes), a displacement and an immediate. No head is a prefix
// of another, so a form whose head matches is the right one.
struct form {
    uint8_t displacement_bytes, constant_bytes;
    bool has_constant; // the immediate is an operand that matters
    struct instruction instruction;
};

struct decode_cache {
    // A head's bytes, with its length in the top byte; 0 if the slot is free. A look-up tries several, so they are kept
    // close together.
    uint64_t heads[1 << FORM_BITS];
    struct form forms[1 << FORM_BITS];
};

struct decode_cache *decode_cache__new(void)
{
    return mem_new(struct decode_cache);
}

// The number of the general register that `name` is, or is part of. -1 for any other register.
static int number_of(ZydisRegister name)
{
    static const int8_t first_eight[] = { REGISTER_RAX, REGISTER_RCX, REGISTER_RDX, REGISTER_RBX,
                                          REGISTER_SP,  REGISTER_FP,  REGISTER_RSI, REGISTER_RDI };
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return -1;
    int encoding = (int)whole - ZYDIS_REGISTER_RAX;
    return encoding < 8 ? first_eight[encoding] : encoding;
}

static struct operand operand_of(const ZydisDecodedOperand *from)
{
    struct operand operand = { .is_word = from->size == 64,
                               .written = from->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE };
    int number = -1;
    if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        operand.kind = OPERAND_CONSTANT;
    else if (from->type == ZYDIS_OPERAND_TYPE_REGISTER)
        number = number_of(from->reg.value);
    else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY && from->mem.index == ZYDIS_REGISTER_NONE)
        number = number_of(from->mem.base);
    if (number >= 0) {
        operand.kind = from->type == ZYDIS_OPERAND_TYPE_REGISTER ? OPERAND_REGISTER : OPERAND_MEMORY;
        operand.number = number;
    }
    return operand;
}

static enum action action_of(const ZydisDecodedInstruction *from)
{
    switch (from->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return ACTION_MOVE;
    case ZYDIS_MNEMONIC_LEA:
        return ACTION_ADDRESS;
    case ZYDIS_MNEMONIC_ADD:
        return ACTION_ADD;
    case ZYDIS_MNEMONIC_SUB:
        return ACTION_SUBTRACT;
    case ZYDIS_MNEMONIC_AND:
        return ACTION_AND;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return ACTION_PUSH;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        return ACTION_POP;
    case ZYDIS_MNEMONIC_LEAVE:
        return ACTION_LEAVE;
    case ZYDIS_MNEMONIC_CALL:
        return ACTION_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return ACTION_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return ACTION_RETURN;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD2:
        return ACTION_TRAP;
    default:
        return from->meta.category == ZYDIS_CATEGORY_COND_BR ? ACTION_BRANCH : ACTION_OTHER;
    }
}

static struct instruction summarise(const ZydisDecodedInstruction *from, const ZydisDecodedOperand *operands)
{
    struct instruction instruction = { .action = action_of(from), .length = from->length };
    for (int i = 0; i < from->operand_count; i++) {
        struct operand operand = operand_of(&operands[i]);
        if (i >= 2 || (i >= from->operand_count_visible && instruction.action != ACTION_OTHER)) {
            instruction.clobbered |= (operand.written && operand.kind == OPERAND_REGISTER) << operand.number;
            continue;
        }
        *(i ? &instruction.second : &instruction.first) = operand;
        if (operand.kind == OPERAND_MEMORY)
            instruction.displacement = (int32_t)operands[i].mem.disp.value;
        if (operand.kind == OPERAND_CONSTANT && instruction.action != ACTION_OTHER)
            instruction.constant = (int32_t)operands[i].imm.value.s;
    }
    return instruction;
}

static uint64_t head_of(uint64_t bytes, size_t length)
{
    return (bytes & ((1ULL << 8 * length) - 1)) | (uint64_t)length << 56;
}

static size_t slot_of(uint64_t head)
{
    return head * 0x9e3779b97f4a7c15ULL >> (64 - FORM_BITS);
}

static int32_t signed_at(const uint8_t *bytes, size_t size)
{
    int32_t number = 0;
    if (size == 1)
        return (int8_t)bytes[0];
    if (size >= sizeof(number))
        memcpy(&number, bytes, sizeof(number));
    return number;
}

// Caches a form, except encodings that scale the displacement or end in part of the opcode, and 16-bit immediates,
// which `ret` does not sign-extend.
static void cache_form(struct decode_cache *cache, const ZydisDecodedInstruction *from, uint64_t bytes,
                       const struct instruction *instruction)
{
    struct form form = { .displacement_bytes = from->raw.disp.size / 8, .constant_bytes = from->raw.imm[0].size / 8 };
    size_t length = from->length - form.displacement_bytes - form.constant_bytes;
    bool plain = from->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
                 (from->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX && !form.constant_bytes);
    if (!plain || length > MAX_HEAD_BYTES || from->raw.imm[1].size || form.constant_bytes == 2)
        return;
    uint64_t head = head_of(bytes, length);
    form.has_constant = instruction->action != ACTION_OTHER;
    form.instruction = *instruction;
    cache->heads[slot_of(head)] = head;
    cache->forms[slot_of(head)] = form;
}

static bool find_form(struct decode_cache *cache, const uint8_t *bytes, uint64_t start, struct instruction *instruction)
{
    for (size_t length = 1; length <= MAX_HEAD_BYTES; length++) {
        uint64_t head = head_of(start, length);
        if (cache->heads[slot_of(head)] != head)
            continue;
        const struct form *form = &cache->forms[slot_of(head)];
        *instruction = form->instruction;
        if (form->instruction.first.kind == OPERAND_MEMORY || form->instruction.second.kind == OPERAND_MEMORY)
            instruction->displacement = signed_at(bytes + length, form->displacement_bytes);
        if (form->has_constant)
            instruction->constant = signed_at(bytes + length + form->displacement_bytes, form->constant_bytes);
        return true;
    }
    return false;
}

bool instruction__decode(struct instruction *instruction, const uint8_t *bytes, size_t size, struct decode_cache *cache)
{
    bool uses_cache = cache && size >= MAX_INSTRUCTION_BYTES;
    uint64_t start = 0;
    if (uses_cache) {
        memcpy(&start, bytes, sizeof(start));
        if (find_form(cache, bytes, start, instruction))
            return true;
    }
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
        return false;
    *instruction = summarise(&decoded, operands);
    if (uses_cache)
        cache_form(cache, &decoded, start, instruction);
    return true;
}
