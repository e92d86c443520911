// Tests that the x86-64 decoder's cache of instruction forms gives the same results as Zydis.
#include <stdlib.h>
#include <string.h>

#include "bpf/records.h"
#include "insn/instruction_x86_64.h"
#include "unit.h"

// Returns whether the bytes start with an instruction.
static bool check(const uint8_t *bytes)
{
    struct instruction uncached, cached;
    // With fewer than MAX_INSTRUCTION_BYTES, the cache is bypassed.
    if (!instruction__decode(&uncached, bytes, MAX_INSTRUCTION_BYTES - 1))
        return false;
    assert_true(instruction__decode(&cached, bytes, MAX_INSTRUCTION_BYTES));
    assert_memory_equal(&uncached, &cached, sizeof(uncached));
    return true;
}

TEST(other_numbers_in_the_same_form_are_read_anew)
{
    // mov qword [rsp + 0x10], 1; and then with -8 and -2
    const uint8_t first[MAX_INSTRUCTION_BYTES] = { 0x48, 0xc7, 0x44, 0x24, 0x10, 1 };
    const uint8_t second[MAX_INSTRUCTION_BYTES] = { 0x48, 0xc7, 0x44, 0x24, 0xf8, 0xfe, 0xff, 0xff, 0xff };
    struct instruction instruction;
    assert_true(instruction__decode(&instruction, first, sizeof(first)));
    assert_true(instruction__decode(&instruction, second, sizeof(second)));
    assert_int_equal(instruction.action, ACTION_MOVE);
    assert_int_equal(instruction.length, 9);
    assert_int_equal(instruction.first.number, REGISTER_SP);
    assert_int_equal(instruction.displacement, -8);
    assert_int_equal(instruction.constant, -2);
}

TEST(any_bytes_decode_the_same_with_any_ending)
{
    static const uint8_t starts[] = { 0x48, 0x49, 0x4c, 0x0f, 0x66, 0x67, 0xf3, 0xc4, 0xc5, 0x62 };
    unsigned seed = 1, decoded = 0;
    for (int round = 0; round < 60000; round++) {
        uint8_t bytes[MAX_INSTRUCTION_BYTES];
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = i < 2 && rand_r(&seed) % 2 ? starts[rand_r(&seed) % sizeof(starts)] : rand_r(&seed);
        for (size_t from = 8; from > 0; from--) {
            decoded += check(bytes);
            for (size_t i = from; i < sizeof(bytes); i++)
                bytes[i] = rand_r(&seed);
        }
    }
    assert_true(decoded > 100000);
}

RUN_TESTS(cmocka_unit_test(other_numbers_in_the_same_form_are_read_anew),
          cmocka_unit_test(any_bytes_decode_the_same_with_any_ending))
