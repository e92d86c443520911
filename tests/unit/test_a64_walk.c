// Tests of the Java stack walker on arm64, which run on any CPU. Short sequences like HotSpot's are interrupted at each
// instruction. The stack holds stale return addresses, and so does lr wherever it is dead, so an unwinder that guessed
// would find a plausible but wrong caller.
#define FOR_ARM64

#include <stdio.h>

#include "fake_jvm.h"
#include "hotspot/conventions.h"
#include "unit.h"

#define WALK_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define SAVED_FP 0x5a5a // compiled code may keep any value in x29
#define CALLER_SP 13    // the register for the sender's sp in JDK 17
#define CALLERS "Main.main:103 A.outer:101 A.inner:102 "
#define OUTER_RETURN 12
#define OUTER_HANDLER 24

static struct fake_jvm *jvm;
static uint64_t main_method, leaf, outer_code;

static int set_up(__attribute__((unused)) void **state)
{
    jvm = fake_jvm__new();
    main_method = fake_jvm__method(jvm, "Main.main");
    leaf = fake_jvm__method(jvm, "B.leaf");
    uint64_t outer = fake_jvm__method(jvm, "A.outer"), inner = fake_jvm__method(jvm, "A.inner");
    const char *code = "ff8300d1"  // sub sp, sp, #32
                       "fd7b01a9"  // stp fp, lr, [sp, #16]
                       "00400094"  // bl #0x10000
                       "fd7b41a9"  // ldp fp, lr, [sp, #16]
                       "ff830091"  // add sp, sp, #32
                       "c0035fd6"  // ret
                       "fd7b41a9"  // ldp fp, lr, [sp, #16]
                       "ff830091"  // add sp, sp, #32
                       "c0035fd6"; // ret
    outer_code = fake_jvm__blob(jvm, "nmethod", code, 4, outer,
                                (struct fake_scope[]){ { OUTER_RETURN, { outer, inner } }, { 0 } });
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    fake_jvm__free(jvm);
    return 0;
}

static void push_frame_record(void)
{
    fake_jvm__push(jvm, jvm->registers[REGISTER_LR]);
    fake_jvm__push(jvm, jvm->registers[REGISTER_FP]);
}

static void push_stale(int words)
{
    for (int i = 0; i < words; i++)
        fake_jvm__push(jvm, outer_code + OUTER_RETURN);
}

static void clobber_lr(void)
{
    jvm->registers[REGISTER_LR] = jvm->interpreter;
}

static void call_from_main(void)
{
    fake_jvm__start_thread(jvm);
    fake_jvm__interpret(jvm, main_method, 3);
}

static void call_from_outer(void)
{
    call_from_main();
    push_frame_record();
    push_stale(2);
    jvm->registers[REGISTER_FP] = SAVED_FP;
    fake_jvm__call(jvm, outer_code + OUTER_RETURN);
}

// The state of the stack at one instruction.
struct stack_state {
    int words_pushed;
    bool has_record; // the first two words are lr and fp, and lr is dead
};

static void assert_everywhere(uint64_t code, const struct stack_state *states, size_t count, const char *expected)
{
    for (size_t i = 0; i < count; i++) {
        call_from_outer();
        if (states[i].has_record) {
            push_frame_record();
            clobber_lr();
        }
        push_stale(states[i].words_pushed - 2 * states[i].has_record);
        assert_string_equal(fake_jvm__walk(jvm, code + 4 * i), expected);
    }
}

TEST(every_instruction_of_a_compiled_method_has_the_same_callers)
{
    const char *code = "1f2303d5"  // paciaz
                       "ff8300d1"  // sub sp, sp, #32
                       "fd7b01a9"  // stp fp, lr, [sp, #16]
                       "ff27bfa9"  // stp xzr, x9, [sp, #-16]!
                       "00013fd6"  // blr x8
                       "ff430091"  // add sp, sp, #16
                       "fd7b41a9"  // ldp fp, lr, [sp, #16]
                       "ff830091"  // add sp, sp, #32
                       "9f2303d5"  // autiaz
                       "ff6328eb"  // cmp sp, x8
                       "48000054"  // b.hi #8
                       "c0035fd6"  // ret
                       "08080090"  // adrp x8, #0x100000
                       "08410091"  // add x8, x8, #16
                       "00011fd6"; // br x8
    static const struct stack_state states[] = { { 0, false }, { 0, false }, { 4, false }, { 4, true },  { 6, true },
                                                 { 6, true },  { 4, true },  { 4, false }, { 0, false }, { 0, false },
                                                 { 0, false }, { 0, false }, { 0, false }, { 0, false }, { 0, false } };
    assert_everywhere(fake_jvm__blob(jvm, "nmethod", code, 4, leaf, NULL), states, COUNT_OF(states),
                      CALLERS "B.leaf:100");
}

TEST(a_frame_whose_size_is_built_in_a_register_is_followed)
{
    const char *code = "fd7bbfa9"  // stp fp, lr, [sp, #-16]!
                       "080a80d2"  // mov x8, #80
                       "ff6328cb"  // sub sp, sp, x8
                       "e80b7cb2"  // orr x8, xzr, #0x70
                       "080a80f2"  // movk x8, #80
                       "ff63288b"  // add sp, sp, x8
                       "fd7bc1a8"  // ldp fp, lr, [sp], #16
                       "c0035fd6"; // ret
    static const struct stack_state states[] = { { 0, false }, { 2, true },  { 2, true }, { 12, true },
                                                 { 12, true }, { 12, true }, { 2, true }, { 0, false } };
    assert_everywhere(fake_jvm__blob(jvm, "nmethod", code, 12, leaf, NULL), states, COUNT_OF(states),
                      CALLERS "B.leaf:100");
}

TEST(a_stub_that_saves_vectors_keeps_its_callers)
{
    const char *code = "fd7bbfa9"  // stp fp, lr, [sp, #-16]!
                       "e007bfad"  // stp q0, q1, [sp, #-32]!
                       "e80f1ffc"  // str d8, [sp, #-16]!
                       "3e00679e"  // fmov d30, x1
                       "e8018092"  // mov x8, #-16
                       "e07f884c"  // st1 {v0.2d}, [sp], x8
                       "e17f884c"  // st1 {v1.2d}, [sp], x8
                       "e80f42fc"  // ldr d8, [sp, #32]!
                       "e80741fc"  // ldr d8, [sp], #16
                       "e0afdf4c"  // ld1 {v0.2d, v1.2d}, [sp], #32
                       "fd7bc1a8"  // ldp fp, lr, [sp], #16
                       "be0b7d1e"  // fmul d30, d29, d29
                       "c0035fd6"; // ret
    static const struct stack_state states[] = { { 0, false }, { 2, true },  { 6, true },  { 8, true }, { 8, true },
                                                 { 8, true },  { 10, true }, { 12, true }, { 8, true }, { 6, true },
                                                 { 2, true },  { 0, false }, { 0, false } };
    assert_everywhere(fake_jvm__blob(jvm, "cipher", code, 0, 0, NULL), states, COUNT_OF(states), CALLERS "cipher");
}

TEST(a_jump_into_an_unrolled_loop_is_no_way_out)
{
    const char *code = "88000010"  // adr x8, #16
                       "080909cb"  // sub x8, x8, x9, lsl #2
                       "00011fd6"  // br x8
                       "1f0000f9"  // str xzr, [x0]
                       "fd7bc1a8"  // ldp fp, lr, [sp], #16
                       "c0035fd6"; // ret
    static const struct stack_state states[] = { { 2, true }, { 2, true }, { 2, true }, { 2, true } };
    assert_everywhere(fake_jvm__blob(jvm, "fill", code, 0, 0, NULL), states, COUNT_OF(states), CALLERS "fill");
}

TEST(what_overwrites_lr_or_is_not_understood_gives_a_marker)
{
    static const char *const instructions[] = {
        "fe031e2a", // mov w30, w30
        "1e00669e", // fmov x30, d0
        "1e3c030e", // umov w30, v0.b[1]
        "1e00789e", // fcvtzs x30, d0
        "1efc5fc8", // ldaxr x30, [x0]
        "01fc1ec8", // stlxr w30, x1, [x0]
        "01fcfec8", // casal x30, x1, [x0]
        "1e0021f8", // ldadd x1, x30, [x0]
        "5e000058", // ldr x30, #8
        "fe6b61f8", // ldr x30, [sp, x1]
        "5ed03bd5", // mrs x30, tpidr_el0
        "fee32004", // cntb x30
        "1ea0e105", // lastb x30, p0, z0.d
        "3f503f04", // addvl sp, sp, #1
        "ff63218b", // add sp, sp, x1
        "20003fd6", // blr x1
        "200420f8", // ldraa x0, [x1]
        "000020d4", // brk #0
        "00000000", // udf #0
    };
    for (size_t i = 0; i < COUNT_OF(instructions); i++) {
        char code[32];
        snprintf(code, sizeof(code), "%s c0035fd6", instructions[i]); // ret
        uint64_t stub = fake_jvm__blob(jvm, "stub", code, 0, 0, NULL);
        call_from_outer();
        assert_string_equal(fake_jvm__walk(jvm, stub), "[broken: caller not found] stub");
        assert_string_equal(fake_jvm__walk(jvm, stub + 4), CALLERS "stub");
    }
}

TEST(an_adapter_keeps_its_callers_while_it_extends_the_stack)
{
    const char *code = "ed030091"  // mov x13, sp
                       "ff8300d1"  // sub sp, sp, #32
                       "881d40f9"  // ldr x8, [x12, #56]
                       "00011fd6"; // br x8
    uint64_t adapter = fake_jvm__blob(jvm, "I2C/C2I adapters", code, 0, 0, NULL);
    for (uint64_t i = 0; i < 4; i++) {
        call_from_outer();
        jvm->registers[CALLER_SP] = i > 0 ? jvm->registers[REGISTER_SP] : 0;
        push_stale(i > 1 ? 4 : 0);
        assert_string_equal(fake_jvm__walk(jvm, adapter + 4 * i), CALLERS "I2C/C2I adapters");
    }
}

TEST(the_interpreter_names_a_method_while_it_builds_the_frame)
{
    const char *code = "f45bbaa9"  // stp x20, x22, [sp, #-96]!
                       "fd7b05a9"  // stp fp, lr, [sp, #80]
                       "fd430191"  // add fp, sp, #80
                       "ff3704a9"  // stp xzr, x13, [sp, #64]
                       "20011fd6"; // br x9
    uint64_t entry = fake_jvm__codelet(jvm, "method entry point (kind = zerolocals)", code);
    for (uint64_t i = 0; i < 4; i++) {
        call_from_outer();
        jvm->registers[CALLER_SP] = jvm->registers[REGISTER_SP];
        jvm->registers[REGISTER_METHOD] = leaf;
        push_stale(2); // its locals
        if (i > 1)
            push_frame_record();
        if (i > 2)
            jvm->registers[REGISTER_FP] = jvm->registers[REGISTER_SP];
        push_stale(i > 1 ? 10 : i > 0 ? 12 : 0);
        assert_string_equal(fake_jvm__walk(jvm, entry + 4 * i), CALLERS "B.leaf:100");
    }
}

TEST(the_interpreter_keeps_its_frame_around_a_barrier_and_its_callers_on_the_way_out)
{
    const char *code = "fd7bbfa9"  // stp fp, lr, [sp, #-16]!
                       "fd030091"  // mov fp, sp
                       "00013fd6"  // blr x8
                       "bf030091"  // mov sp, fp
                       "fd7bc1a8"  // ldp fp, lr, [sp], #16
                       "b4835ff8"  // ldur x20, [fp, #-8]
                       "bf030091"  // mov sp, fp
                       "fd7bc1a8"  // ldp fp, lr, [sp], #16
                       "9fee7c92"  // and sp, x20, #-16
                       "c0035fd6"; // ret
    uint64_t codelet = fake_jvm__codelet(jvm, "areturn", code);
    for (uint64_t i = 0; i < 6; i++) {
        call_from_outer();
        fake_jvm__interpret(jvm, leaf, 5);
        if (i >= 1 && i <= 4)
            push_frame_record();
        if (i >= 2 && i <= 4)
            jvm->registers[REGISTER_FP] = jvm->registers[REGISTER_SP];
        assert_string_equal(fake_jvm__walk(jvm, codelet + 4 * i), CALLERS "B.leaf:105");
    }

    call_from_outer();
    jvm->registers[20] = jvm->registers[REGISTER_SP];
    push_frame_record();
    clobber_lr();
    jvm->registers[REGISTER_FP] = jvm->registers[REGISTER_SP];
    assert_string_equal(fake_jvm__walk(jvm, codelet + 28), CALLERS "Interpreter");
    call_from_outer();
    jvm->registers[20] = jvm->registers[REGISTER_SP];
    push_stale(4);
    assert_string_equal(fake_jvm__walk(jvm, codelet + 32), CALLERS "Interpreter");
    // An interpreted caller's sp lies below the frame.
    call_from_main();
    jvm->registers[20] = jvm->registers[REGISTER_SP] - 256;
    assert_string_equal(fake_jvm__walk(jvm, codelet + 32), "Main.main:103 Interpreter");
}

TEST(a_stub_that_returns_to_a_handler_has_the_thrower_for_its_caller)
{
    const char *code = "fd7bbfa9"  // stp fp, lr, [sp, #-16]!
                       "fd030091"  // mov fp, sp
                       "a30700f9"  // str x3, [fp, #8]
                       "00013fd6"  // blr x8
                       "a00700f9"  // str x0, [fp, #8]
                       "bf030091"  // mov sp, fp
                       "fd7bc1a8"  // ldp fp, lr, [sp], #16
                       "c0035fd6"; // ret
    uint64_t stub = fake_jvm__blob(jvm, "handle_exception", code, 2, 0, NULL);
    call_from_outer();
    jvm->registers[REGISTER_THROWING_PC] = outer_code + OUTER_RETURN;
    clobber_lr();
    assert_string_equal(fake_jvm__walk(jvm, stub), CALLERS "handle_exception");
    jvm->registers[REGISTER_LR] = outer_code + OUTER_HANDLER; // which follows no call
    assert_string_equal(fake_jvm__walk(jvm, stub + 28), "Main.main:103 A.outer:101 handle_exception");
}

TEST(a_yield_has_its_callers_until_a_marker_takes_their_place)
{
    const char *code = "800000b5"  // cbnz x0, #16
                       "880740f9"  // ldr x8, [x28, #8]
                       "1f010091"  // mov sp, x8
                       "fd030091"  // mov fp, sp
                       "bf030091"  // mov sp, fp
                       "fd7bc1a8"  // ldp fp, lr, [sp], #16
                       "480000b4"  // cbz x8, #8
                       "00400014"  // b #0x10000
                       "c0035fd6"; // ret
    uint64_t yield = fake_jvm__blob(jvm, "native nmethod", code, 2, leaf, NULL);
    struct jvm *reader = jvm->cache.sources.jvm;
    reader->vm.offsets.release = 19;
    reader->jvm_offsets.thread_offsets[0] = 8;
    call_from_outer();
    uint64_t carrier = jvm->registers[REGISTER_SP] + 16; // so main stands for the carrier
    jvm->snapshot.head.jvm.thread = jvm->registers[REGISTER_THREAD] = 0x1000;
    jvm->snapshot.head.jvm.of_thread[0] = jvm->registers[8] = carrier;
    push_frame_record();
    jvm->registers[REGISTER_FP] = jvm->registers[REGISTER_SP];
    assert_string_equal(fake_jvm__walk(jvm, yield), CALLERS "B.leaf:100");
    assert_string_equal(fake_jvm__walk(jvm, yield + 8), "Main.main:103 [frozen frames] B.leaf:100");
}

TEST(a_leaf_that_cannot_be_unwound_goes_on_from_an_anchor_at_its_own_sp)
{
    call_from_outer();
    jvm->snapshot.head.jvm.of_thread[WORD_ANCHOR_SP] = jvm->registers[REGISTER_SP];
    jvm->snapshot.head.jvm.of_thread[WORD_ANCHOR_PC] = outer_code + OUTER_RETURN;
    assert_string_equal(fake_jvm__walk(jvm, 0x1234), CALLERS "[broken: no code at this address]");
}

// Passes if the sanitizers report nothing and every walk ends.
TEST(random_code_does_no_harm)
{
    unsigned seed = 1;
    for (int round = 0; round < 300; round++) {
        char code[200 * 2 + 1];
        for (size_t i = 0; i + 1 < sizeof(code); i += 2)
            snprintf(&code[i], 3, "%02x", (uint8_t)rand_r(&seed));
        tear_down(NULL);
        set_up(NULL);
        uint64_t start = round % 2 ? fake_jvm__blob(jvm, "nmethod", code, 4, leaf, NULL)
                                   : fake_jvm__codelet(jvm, round % 4 ? "method entry" : "areturn", code);
        call_from_outer();
        for (uint64_t i = 0; i < 50; i++)
            assert_true(*fake_jvm__walk(jvm, start + 4 * i));
    }
}

RUN_TESTS(WALK_TEST(every_instruction_of_a_compiled_method_has_the_same_callers),
          WALK_TEST(a_frame_whose_size_is_built_in_a_register_is_followed),
          WALK_TEST(a_stub_that_saves_vectors_keeps_its_callers), WALK_TEST(a_jump_into_an_unrolled_loop_is_no_way_out),
          WALK_TEST(what_overwrites_lr_or_is_not_understood_gives_a_marker),
          WALK_TEST(an_adapter_keeps_its_callers_while_it_extends_the_stack),
          WALK_TEST(the_interpreter_names_a_method_while_it_builds_the_frame),
          WALK_TEST(the_interpreter_keeps_its_frame_around_a_barrier_and_its_callers_on_the_way_out),
          WALK_TEST(a_stub_that_returns_to_a_handler_has_the_thrower_for_its_caller),
          WALK_TEST(a_yield_has_its_callers_until_a_marker_takes_their_place),
          WALK_TEST(a_leaf_that_cannot_be_unwound_goes_on_from_an_anchor_at_its_own_sp),
          WALK_TEST(random_code_does_no_harm))
