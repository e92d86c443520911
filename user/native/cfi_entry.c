// libdw interprets the CFI, but is shown only one function at a time, in a small synthetic ELF image. Given a whole
// file, it would keep all of .eh_frame in memory (2 MB for each libjvm), load every debug section to reach
// .debug_frame, and allocate gigabytes for an instruction that names a high register.
#include "native/cfi_entry.h"

#include <dwarf.h>
#include <gelf.h>

#include "elf/arch.h"
#include "elf/byte_reader.h"

#define MAX_RECORD_BYTES (256 * KIB)
#define MAX_REGISTER_NUMBER 255
#define MAX_REMEMBERED_STATES 32
#define MAX_EXPRESSION_BYTES 256
#define PRIMARY_OPCODE_MASK 0xc0
#define ENCODING_FORMAT_MASK 0x0f

#define CFA_NEGATE_RA_STATE_WITH_PC 0x2c

#define SECTION_NAMES "\0.eh_frame"

struct image_head {
    Elf64_Ehdr file;
    Elf64_Shdr none, names, frames;
    char name_bytes[16];
};

static const struct image_head image_head = {
    .file = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
              .e_type = ET_DYN,
              .e_machine = MACHINE_ELF,
              .e_version = EV_CURRENT,
              .e_shoff = offsetof(struct image_head, none),
              .e_ehsize = sizeof(Elf64_Ehdr),
              .e_shentsize = sizeof(Elf64_Shdr),
              .e_shnum = 3,
              .e_shstrndx = 1 },
    .names = { .sh_type = SHT_STRTAB,
               .sh_offset = offsetof(struct image_head, name_bytes),
               .sh_size = sizeof(SECTION_NAMES) },
    .frames = { .sh_name = 1, .sh_type = SHT_PROGBITS, .sh_offset = sizeof(struct image_head) },
    .name_bytes = SECTION_NAMES,
};

struct record_head {
    uint32_t length; // the size of the rest of the record
    uint32_t cie;    // in an FDE, the pointer to its CIE; in a CIE, the CIE id
};

static bool read_head(const struct cfi_section *section, uint64_t position, struct record_head *head)
{
    return file_range__read(&section->range, position, head, sizeof(*head)) && head->length >= sizeof(head->cie) &&
           head->length <= MAX_RECORD_BYTES;
}

static bool is_cie(const struct cfi_section *section, struct record_head head)
{
    return head.cie == (section->is_debug_frame ? UINT32_MAX : 0);
}

uint64_t cfi_section__next(const struct cfi_section *section, uint64_t position)
{
    struct record_head head;
    return read_head(section, position, &head) ? position + sizeof(head.length) + head.length : 0;
}

static bool append_record(struct buffer *image, const struct cfi_section *section, uint64_t position,
                          struct record_head head)
{
    size_t rest = head.length - sizeof(head.cie);
    buffer__append(image, &head, sizeof(head));
    bool read = file_range__read(&section->range, position + sizeof(head), buffer__room(image, rest), rest);
    image->size += rest;
    return read;
}

static uint64_t read_encoded(struct byte_reader *reader, uint8_t encoding)
{
    switch (encoding & ENCODING_FORMAT_MASK) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return byte_reader__fixed(reader, 8);
    case DW_EH_PE_udata4:
        return byte_reader__fixed(reader, 4);
    case DW_EH_PE_sdata4:
        return (int32_t)byte_reader__fixed(reader, 4);
    default:
        reader->failed = true;
        return 0;
    }
}

static uint8_t address_encoding(const Dwarf_CIE *cie)
{
    if (cie->augmentation[0] != 'z')
        return cie->augmentation[0] ? DW_EH_PE_omit : DW_EH_PE_absptr;

    uint8_t encoding = DW_EH_PE_absptr;
    struct byte_reader data = { .next = cie->augmentation_data,
                                .end = cie->augmentation_data + cie->augmentation_data_size };
    for (const char *letter = cie->augmentation + 1; *letter; letter++) {
        if (*letter == 'R')
            encoding = byte_reader__fixed(&data, 1);
        else if (*letter == 'P')
            read_encoded(&data, byte_reader__fixed(&data, 1));
        else if (*letter == 'L')
            byte_reader__skip(&data, 1);
        else if (!strchr("SBG", *letter)) // a signal frame; arm64's B key; arm64's tagged stacks
            return DW_EH_PE_omit;
    }
    return data.failed ? DW_EH_PE_omit : encoding;
}

// The operands of a DW_CFA opcode, a letter each: 'r' a register, 'n' a LEB128 number, 'b' a block, or a digit for that
// many bytes. NULL for an unsupported opcode.
static const char *operands_of(uint8_t opcode)
{
    static const char *const extended[DW_CFA_advance_loc] = {
        [DW_CFA_nop] = "",
        [DW_CFA_advance_loc1] = "1",
        [DW_CFA_advance_loc2] = "2",
        [DW_CFA_advance_loc4] = "4",
        [DW_CFA_offset_extended] = "rn",
        [DW_CFA_restore_extended] = "r",
        [DW_CFA_undefined] = "r",
        [DW_CFA_same_value] = "r",
        [DW_CFA_register] = "rr",
        [DW_CFA_remember_state] = "",
        [DW_CFA_restore_state] = "",
        [DW_CFA_def_cfa] = "rn",
        [DW_CFA_def_cfa_register] = "r",
        [DW_CFA_def_cfa_offset] = "n",
        [DW_CFA_def_cfa_expression] = "b",
        [DW_CFA_expression] = "rb",
        [DW_CFA_offset_extended_sf] = "rn",
        [DW_CFA_def_cfa_sf] = "rn",
        [DW_CFA_def_cfa_offset_sf] = "n",
        [DW_CFA_val_offset] = "rn",
        [DW_CFA_val_offset_sf] = "rn",
        [DW_CFA_val_expression] = "rb",
        [DW_CFA_GNU_args_size] = "n",
        [DW_CFA_GNU_negative_offset_extended] = "rn",
    };
    if (opcode & PRIMARY_OPCODE_MASK)
        return (opcode & PRIMARY_OPCODE_MASK) == DW_CFA_offset ? "n" : "";
    return extended[opcode];
}

// Checks and patches the CFA instructions in the image. Returns false if libdw could not run them in bounded memory.
static bool sanitize(struct byte_reader instructions)
{
    int remembered = 0;
    while (instructions.next < instructions.end && !instructions.failed) {
        // These opcodes say whether the return address is signed. weft always strips the PAC, and libdw, depending on
        // its version, rejects them or takes them for SPARC's, so replace them with nops.
        if (*instructions.next == DW_CFA_AARCH64_negate_ra_state || *instructions.next == CFA_NEGATE_RA_STATE_WITH_PC)
            *(uint8_t *)instructions.next = DW_CFA_nop;
        uint8_t opcode = byte_reader__fixed(&instructions, 1);
        const char *operand = operands_of(opcode);
        remembered += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
        if (!operand || remembered < 0 || remembered > MAX_REMEMBERED_STATES)
            return false;
        for (; *operand; operand++) {
            uint64_t value = *operand <= '9' ? (uint64_t)(*operand - '0') : byte_reader__uleb128(&instructions);
            if ((*operand == 'r' && value > MAX_REGISTER_NUMBER) || (*operand == 'b' && value > MAX_EXPRESSION_BYTES))
                return false;
            if (*operand <= '9' || *operand == 'b')
                byte_reader__skip(&instructions, value);
        }
    }
    return !instructions.failed;
}

// Counts the addresses at which the FDE's rules change. The instructions must have been sanitized.
static void count_rows(struct cfi_entry *entry, struct byte_reader instructions, uint64_t unit)
{
    for (uint64_t address = entry->function.start; instructions.next < instructions.end;) {
        uint8_t opcode = byte_reader__fixed(&instructions, 1);
        const char *operand = operands_of(opcode);
        if ((opcode & PRIMARY_OPCODE_MASK) == DW_CFA_advance_loc) {
            address += (opcode & ~PRIMARY_OPCODE_MASK) * unit;
        } else if (*operand && *operand <= '9') {
            address += byte_reader__fixed(&instructions, *operand - '0') * unit;
        } else if (opcode != DW_CFA_nop) {
            entry->row_count += !entry->row_count || address != entry->last_row;
            entry->last_row = address;
            for (; *operand; operand++) {
                uint64_t value = byte_reader__uleb128(&instructions);
                byte_reader__skip(&instructions, *operand == 'b' ? value : 0);
            }
        }
    }
}

static bool parse(struct cfi_entry *entry)
{
    struct image_head *head = (struct image_head *)entry->image.bytes;
    Elf_Data records = { .d_buf = head + 1, .d_size = head->frames.sh_size };
    Dwarf_CFI_Entry first, second;
    Dwarf_Off next;
    if (dwarf_next_cfi(head->file.e_ident, &records, true, 0, &next, &first) != 0 ||
        dwarf_next_cfi(head->file.e_ident, &records, true, next, &next, &second) != 0)
        return false;

    uint8_t encoding = address_encoding(&first.cie), relative_to = encoding & ~ENCODING_FORMAT_MASK;
    if (relative_to != DW_EH_PE_absptr && relative_to != DW_EH_PE_pcrel)
        return false;
    struct byte_reader fde = { .next = second.fde.start, .end = second.fde.end };
    uint64_t here = head->frames.sh_addr + (fde.next - (const uint8_t *)records.d_buf);
    entry->function.start = read_encoded(&fde, encoding) + (relative_to == DW_EH_PE_pcrel ? here : 0);
    entry->function.size = read_encoded(&fde, encoding);
    if (first.cie.augmentation[0] == 'z')
        byte_reader__skip(&fde, byte_reader__uleb128(&fde));

    struct byte_reader cie = { .next = first.cie.initial_instructions, .end = first.cie.initial_instructions_end };
    entry->is_safe_for_libdw = first.cie.return_address_register < REGISTER_COUNT && sanitize(cie) && sanitize(fde);
    entry->row_count = 0;
    entry->last_row = entry->function.start;
    if (CFI_MAY_BE_SYNCHRONOUS && entry->is_safe_for_libdw && !fde.failed)
        count_rows(entry, fde, first.cie.code_alignment_factor);
    return !fde.failed;
}

bool cfi_entry__read(struct cfi_entry *entry, const struct cfi_section *section, uint64_t position)
{
    struct record_head fde, cie;
    if (!read_head(section, position, &fde) || is_cie(section, fde))
        return false;
    uint64_t cie_position = section->is_debug_frame ? fde.cie : position + sizeof(fde.length) - fde.cie;
    if (!read_head(section, cie_position, &cie) || !is_cie(section, cie))
        return false;

    // The FDE keeps its original address, because its pointer to the function is pc-relative.
    size_t cie_size = sizeof(cie.length) + cie.length;
    struct image_head head = image_head;
    head.frames.sh_addr = section->range.address + position - cie_size;
    head.frames.sh_size = cie_size + sizeof(fde.length) + fde.length;
    cie.cie = 0;
    fde.cie = cie_size + sizeof(fde.length);

    entry->image.size = 0;
    buffer__append(&entry->image, &head, sizeof(head));
    return append_record(&entry->image, section, cie_position, cie) &&
           append_record(&entry->image, section, position, fde) && parse(entry);
}

static bool fits_int32(uint64_t offset)
{
    return (int64_t)offset == (int32_t)offset;
}

static bool build_cfa(Dwarf_Frame *frame, struct rule_builder *builder)
{
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) != 0 || !count)
        return false;
    if (count == 1 && operations->atom == DW_OP_bregx) {
        rule_builder__start(builder, (int)operations->number, (int32_t)operations->number2);
        return operations->number < REGISTER_COUNT && fits_int32(operations->number2);
    }
    rule_builder__start(builder, 0, 0);
    return rule_builder__add_expression(builder, operations, count, &builder->rule.cfa);
}

// Adds the rule for the caller's register `number`, which is `column` in the CFI.
static bool build_register(Dwarf_Frame *frame, int number, int column, struct rule_builder *builder)
{
    Dwarf_Op room[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, column, room, &operations, &count) != 0)
        return false;
    if (!count) {
        // The register is unchanged or undefined. libdw's defaults are wrong for rbx, so the ABI decides for every
        // register but the pc.
        if (number != REGISTER_PC)
            return true;
        if (!operations || column != REGISTER_RETURN)
            return column != REGISTER_PC && rule_builder__return_in(builder, column);
        rule_builder__root(builder);
        return true;
    }

    bool from_cfa = operations[0].atom == DW_OP_call_frame_cfa;
    if (number == REGISTER_SP && count == 2 && from_cfa && operations[1].atom == DW_OP_stack_value)
        return true;
    struct location location = { .number = number };
    if (count == 2 && from_cfa && operations[1].atom == DW_OP_plus_uconst && fits_int32(operations[1].number))
        location.offset = (int32_t)operations[1].number;
    else if (!rule_builder__add_expression(builder, operations, count, &location))
        return false;
    rule_builder__save(builder, location);
    return true;
}

// On arm64, the CFI of glibc's lazy-binding resolver omits the two words that the PLT has pushed. That puts the return
// address above the CFA, where it cannot be, so move the CFA up.
static void fix_resolver_cfa(struct rule_builder *builder)
{
    struct rule *rule = &builder->rule;
    const struct location *pc = &builder->saved[rule->saved_count - 1];
    if (pc->operation_count || pc->offset != FRAME_RECORD_BYTES / 2 || rule->operation_count)
        return;
    rule->cfa.offset = (int32_t)((int64_t)rule->cfa.offset + FRAME_RECORD_BYTES);
    for (struct location *location = builder->saved; location <= pc; location++)
        location->offset = (int32_t)((int64_t)location->offset - FRAME_RECORD_BYTES);
}

static bool build_frame(Dwarf_Frame *frame, struct rule_builder *builder)
{
    bool is_signal = false;
    int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    if (return_column < 0 || !build_cfa(frame, builder))
        return false;
    builder->rule.flags = is_signal ? RULE_INTERRUPTS : 0;
    for (int number = 0; number < REGISTER_COUNT && !(builder->rule.flags & RULE_ROOT); number++) {
        // A call overwrites the link register, so the caller's value of it cannot be restored.
        if (number == return_column && number != REGISTER_PC)
            continue;
        if (build_register(frame, number, number == REGISTER_PC ? return_column : number, builder))
            continue;
        if (number == REGISTER_PC || number == REGISTER_SP)
            return false;
        builder->rule.preserved &= ~(1U << number);
    }
    if (HAS_LINK_REGISTER && !builder->rule.flags)
        fix_resolver_cfa(builder);
    return true;
}

bool cfi_entry__rule(const struct cfi_entry *entry, uint64_t address, struct rule_builder *builder)
{
    if (!entry->is_safe_for_libdw)
        return false;
    Elf *elf = elf_memory((char *)entry->image.bytes, entry->image.size);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    Dwarf_Frame *frame = NULL;
    bool built = cfi && dwarf_cfi_addrframe(cfi, address, &frame) == 0 && build_frame(frame, builder);
    free(frame);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    return built;
}

void cfi_entry__free(struct cfi_entry *entry)
{
    buffer__free(&entry->image);
}
