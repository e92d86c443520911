// Rules read off the instructions of a real library, against the call-frame information that its compiler wrote.
#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "native/cfi_table.h"
#include "native/idioms.h"
#include "native/inference.h"
#include "native/machine.h"
#include "unit.h"

struct tally {
    size_t asked, answered, wrong;
};

// A register may be both unchanged and saved, and then either answer is right. So may either of sp and fp be.
static bool contradicts(const struct rule_draft *inferred, const struct rule_draft *truth)
{
    if (inferred->rule.cfa.number == truth->rule.cfa.number && inferred->rule.cfa.offset != truth->rule.cfa.offset)
        return true;
    for (int number = 0; number < REGISTER_COUNT; number++) {
        const struct place *guess = rule_draft__place(inferred, number), *place = rule_draft__place(truth, number);
        if (guess && place && !guess->operation_count && !place->operation_count && guess->offset != place->offset)
            return true;
    }
    // The link register's slot is no use before it has been saved.
    if (!rule_draft__place(inferred, REGISTER_PC)->operation_count &&
        rule_draft__place(truth, REGISTER_PC)->operation_count)
        return true;
    return inferred->rule.cfa.number == REGISTER_FP && truth->rule.cfa.number != REGISTER_FP &&
           !rule_draft__place(truth, REGISTER_FP);
}

// Padding is never run.
static bool is_run(const struct extent *text, uint64_t function, uint64_t address)
{
    uint8_t bytes[4];
    uint64_t pc = idiom_instruction_at(text, function, address);
    if (!pc || !extent__read(text, pc - text->address, bytes, sizeof(bytes)))
        return false;
    if (MACHINE_ELF == EM_AARCH64)
        return memcmp(bytes, "\x1f\x20\x03\xd5", 4) != 0;
    return bytes[0] != 0x90 && bytes[0] != 0x66 && memcmp(bytes, "\x0f\x1f", 2) != 0;
}

static struct tally compare(const char *path, size_t stride)
{
    SCOPED_FD fd = open(path, O_RDONLY);
    struct elf_file file;
    assert_int_equal(elf_file__open(&file, fd), 0);
    struct cfi_table *table = cfi_table__from_eh_frame(&file);
    struct extent text = elf_file__extent(&file, elf_file__section_named(&file, ".text"));
    struct cfi_entry entry = { 0 };
    struct tally tally = { 0 };
    struct inference *inference = inference__new();
    for (uint64_t address = text.address; extent__has(&text, address); address += stride) {
        struct rule_draft truth, inferred;
        if (!cfi_table__find(table, address, &entry) || !is_run(&text, entry.function.start, address) ||
            !cfi_entry__rule(&entry, address, &truth) || truth.rule.flags || truth.rule.cfa.operation_count)
            continue;
        tally.asked++;
        struct inference_question question = { .code = &file.code[0], .address = address };
        if (!inference__rule(inference, &question, &inferred))
            continue;
        tally.answered++;
        if (contradicts(&inferred, &truth)) {
            tally.wrong++;
            print_message("%s+%#lx: CFA r%d+%d, not r%d+%d (function %#lx, guessed %#lx)\n", path, address,
                          inferred.rule.cfa.number, inferred.rule.cfa.offset, truth.rule.cfa.number,
                          truth.rule.cfa.offset, entry.function.start, question.function);
        }
    }
    inference__free(inference);
    cfi_entry__free(&entry);
    cfi_table__free(table);
    elf_file__close(&file);
    print_message("%s: %zu instructions, %zu answered, %zu wrongly\n", path, tally.asked, tally.answered, tally.wrong);
    return tally;
}

TEST(agrees_with_the_compiler_on_sqlite)
{
    struct tally tally = compare("/usr/lib/" TRIPLET "/libsqlite3.so.0", 163);
    assert_in_range(tally.asked, 1000, SIZE_MAX);
    assert_in_range(tally.answered, tally.asked * 95 / 100, tally.asked);
    assert_in_range(tally.wrong, 0, tally.answered / 1000);
}

RUN_TESTS(cmocka_unit_test(agrees_with_the_compiler_on_sqlite))
