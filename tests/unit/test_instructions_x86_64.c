// Tests that the x86-64 decoder's cache of instruction forms gives the same results as Zydis.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "bpf/records.h"
#include "insn/instruction_x86_64.h"
#include "insn/symexec.h"
#include "unit.h"

// Returns whether the bytes start with an instruction.
static bool check(struct decode_cache *cache, const uint8_t *bytes)
{
    struct instruction uncached, cached;
    if (!instruction__decode(&uncached, bytes, MAX_INSTRUCTION_BYTES, NULL))
        return false;
    assert_true(instruction__decode(&cached, bytes, MAX_INSTRUCTION_BYTES, cache));
    assert_memory_equal(&uncached, &cached, sizeof(uncached));
    return true;
}

TEST(other_numbers_in_the_same_form_are_read_anew)
{
    // mov qword [rsp + 0x10], 1; and then with -8 and -2
    const uint8_t first[MAX_INSTRUCTION_BYTES] = { 0x48, 0xc7, 0x44, 0x24, 0x10, 1 };
    const uint8_t second[MAX_INSTRUCTION_BYTES] = { 0x48, 0xc7, 0x44, 0x24, 0xf8, 0xfe, 0xff, 0xff, 0xff };
    struct decode_cache *cache = decode_cache__new();
    struct instruction instruction;
    assert_true(instruction__decode(&instruction, first, sizeof(first), cache));
    assert_true(instruction__decode(&instruction, second, sizeof(second), cache));
    assert_int_equal(instruction.action, ACTION_MOVE);
    assert_int_equal(instruction.length, 9);
    assert_int_equal(instruction.first.number, REGISTER_SP);
    assert_int_equal(instruction.displacement, -8);
    assert_int_equal(instruction.constant, -2);
    free(cache);
}

TEST(any_bytes_decode_the_same_with_any_ending)
{
    static const uint8_t starts[] = { 0x48, 0x49, 0x4c, 0x0f, 0x66, 0x67, 0xf3, 0xc4, 0xc5, 0x62 };
    struct decode_cache *cache = decode_cache__new();
    unsigned seed = 1, decoded = 0;
    for (int round = 0; round < 60000; round++) {
        uint8_t bytes[MAX_INSTRUCTION_BYTES];
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = i < 2 && rand_r(&seed) % 2 ? starts[rand_r(&seed) % sizeof(starts)] : rand_r(&seed);
        for (size_t from = 8; from > 0; from--) {
            decoded += check(cache, bytes);
            for (size_t i = from; i < sizeof(bytes); i++)
                bytes[i] = rand_r(&seed);
        }
    }
    assert_true(decoded > 100000);
    free(cache);
}

#define FORMS (16 * 4 * 64) // of REX prefix, opcode and operands: enough to keep evicting each other from a cache
#define CODE_START 0x10000

// One thread's straight-line code, whose instructions all have the same length.
struct straight_code {
    uint8_t bytes[FORMS * 8];
    size_t length, count;
    size_t visited, wrong;
};

static void read_code(void *context, struct memory_range *ranges, size_t count)
{
    const struct straight_code *code = context;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        if ((range->ok = range->address - CODE_START <= sizeof(code->bytes) - range->size))
            memcpy(range->into, code->bytes + (range->address - CODE_START), range->size);
    }
}

static bool visit(void *context, __attribute__((unused)) const struct symexec *symexec,
                  const struct symexec_point *point)
{
    struct straight_code *code = context;
    bool is_wrong = point->event != SYMEXEC_INSTRUCTION || point->address != CODE_START + code->visited * code->length;
    code->wrong += is_wrong;
    return is_wrong || ++code->visited == code->count;
}

static void *execute_often(void *argument)
{
    static const uint8_t opcodes[] = { 0x03, 0x2b, 0x8b, 0x8d }; // add, sub, mov, lea: REGISTER, [BASE + 0]
    struct straight_code *code = argument;
    for (int form = 0; form < FORMS; form++) {
        uint8_t operands = (code->length == 4 ? 0x40 : 0x80) | form % 64; // with 1 or 4 bytes of displacement
        if (form % 8 != 4)                                                // that base needs another byte
            memcpy(code->bytes + code->count++ * code->length,
                   (uint8_t[]){ 0x40 | form / 256, opcodes[form / 64 % 4], operands }, 3);
    }
    struct memory memory = { .read = read_code, .context = code };
    struct remote_mem *remote = remote_mem__new();
    struct symexec *symexec = symexec__new();
    remote_mem__begin(remote, &memory);
    for (int round = 0; round < 100; round++) {
        code->visited = 0;
        symexec__search(symexec, remote, &(struct symexec_search){ CODE_START, 0, UINT64_MAX, visit, code, NULL });
    }
    symexec__free(symexec);
    remote_mem__free(remote);
    return NULL;
}

// A library look-up that the watchdog has abandoned goes on executing code, beside the new main thread.
TEST(two_threads_do_not_disturb_each_other)
{
    static struct straight_code first = { .length = 4 }, second = { .length = 7 };
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, execute_often, &first), 0);
    execute_often(&second);
    pthread_join(thread, NULL);
    assert_int_equal(first.wrong + second.wrong, 0);
    assert_int_equal(first.visited + second.visited, first.count + second.count);
}

RUN_TESTS(cmocka_unit_test(two_threads_do_not_disturb_each_other),
          cmocka_unit_test(other_numbers_in_the_same_form_are_read_anew),
          cmocka_unit_test(any_bytes_decode_the_same_with_any_ending))
