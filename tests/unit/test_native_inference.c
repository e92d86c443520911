// Compares the unwind rules inferred from a real library's instructions with the CFI that its compiler wrote.
#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "elf/arch.h"
#include "native/cfi_infer.h"
#include "native/cfi_table.h"
#include "native/insn_patterns.h"
#include "unit.h"

struct score {
    size_t asked, answered, wrong;
};

// A register may be both unchanged and saved, and the CFA may be based on sp or on fp. Such differences are no errors.
static bool contradicts(const struct rule_builder *inferred, const struct rule_builder *truth)
{
    if (inferred->rule.cfa.number == truth->rule.cfa.number && inferred->rule.cfa.offset != truth->rule.cfa.offset)
        return true;
    for (int number = 0; number < REGISTER_COUNT; number++) {
        const struct location *guess = rule_builder__location(inferred, number),
                              *location = rule_builder__location(truth, number);
        if (guess && location && !guess->operation_count && !location->operation_count &&
            guess->offset != location->offset)
            return true;
    }
    // The link register's slot must not be used before the register is saved there.
    if (!rule_builder__location(inferred, REGISTER_PC)->operation_count &&
        rule_builder__location(truth, REGISTER_PC)->operation_count)
        return true;
    return inferred->rule.cfa.number == REGISTER_FP && truth->rule.cfa.number != REGISTER_FP &&
           !rule_builder__location(truth, REGISTER_FP);
}

// Excludes padding, which never runs.
static bool is_run(const struct file_range *text, uint64_t function, uint64_t address)
{
    uint8_t bytes[4];
    uint64_t pc = insn_instruction_at(text, function, address);
    if (!pc || !file_range__read(text, pc - text->address, bytes, sizeof(bytes)))
        return false;
    if (MACHINE_ELF == EM_AARCH64)
        return memcmp(bytes, "\x1f\x20\x03\xd5", 4) != 0;
    return bytes[0] != 0x90 && bytes[0] != 0x66 && memcmp(bytes, "\x0f\x1f", 2) != 0;
}

static struct score compare(const char *path, size_t stride)
{
    SCOPED_FD fd = open(path, O_RDONLY);
    struct elf_file file;
    assert_int_equal(elf_file__open(&file, fd), 0);
    struct cfi_table *table = cfi_table__from_eh_frame(&file);
    struct file_range text = elf_file__range(&file, elf_file__section_named(&file, ".text"));
    struct cfi_entry entry = { 0 };
    struct score stats = { 0 };
    struct cfi_infer *infer_scratch = cfi_infer__new();
    for (uint64_t address = text.address; file_range__has(&text, address); address += stride) {
        struct rule_builder truth, inferred;
        if (!cfi_table__find(table, address, &entry) || !is_run(&text, entry.function.start, address) ||
            !cfi_entry__rule(&entry, address, &truth) || truth.rule.flags || truth.rule.cfa.operation_count)
            continue;
        stats.asked++;
        struct cfi_infer_query query = { .code = &file.code[0], .address = address };
        if (!cfi_infer__rule(infer_scratch, &query, &inferred))
            continue;
        stats.answered++;
        if (contradicts(&inferred, &truth)) {
            stats.wrong++;
            print_message("%s+%#lx: CFA r%d+%d, not r%d+%d (function %#lx, guessed %#lx)\n", path, address,
                          inferred.rule.cfa.number, inferred.rule.cfa.offset, truth.rule.cfa.number,
                          truth.rule.cfa.offset, entry.function.start, query.function);
        }
    }
    cfi_infer__free(infer_scratch);
    cfi_entry__free(&entry);
    cfi_table__free(table);
    elf_file__close(&file);
    print_message("%s: %zu instructions, %zu answered, %zu wrongly\n", path, stats.asked, stats.answered, stats.wrong);
    return stats;
}

TEST(agrees_with_the_compiler_on_sqlite)
{
    struct score stats = compare("/usr/lib/" TRIPLET "/libsqlite3.so.0", 163);
    assert_in_range(stats.asked, 1000, SIZE_MAX);
    assert_in_range(stats.answered, stats.asked * 95 / 100, stats.asked);
    assert_in_range(stats.wrong, 0, stats.answered / 1000);
}

RUN_TESTS(cmocka_unit_test(agrees_with_the_compiler_on_sqlite))
