// Tests of the Java stack walker on x86-64, against the fake JVM: stacks that are hard to unwind, and frames that are
// easy to misname.
#include "base/clock.h"
#include "fake_jvm.h"
#include "unit.h"

#define WALK_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define SAVED_FP 0x5a5a // compiled code may keep any value in rbp

static struct fake_jvm *jvm;
static uint64_t main_method, outer, inner, leaf;
static uint64_t outer_code, leaf_code;

// sub rsp, 0x18; mov [rsp+0x10], rbp; call; add rsp, 0x10; pop rbp; ret
#define OUTER_CODE "4883ec18 48896c2410 e800000000 4883c410 5d c3"
#define OUTER_RETURN 14
#define OUTER_DEOPT_HANDLER 21

static uint64_t compile_outer(uint64_t method)
{
    return fake_jvm__blob(jvm, "nmethod", OUTER_CODE, 4, method,
                          (struct fake_scope[]){ { OUTER_RETURN, { method, inner } }, { 0 } });
}

static int set_up(__attribute__((unused)) void **state)
{
    jvm = fake_jvm__new();
    main_method = fake_jvm__method(jvm, "Main.main");
    outer = fake_jvm__method(jvm, "A.outer");
    inner = fake_jvm__method(jvm, "A.inner");
    leaf = fake_jvm__method(jvm, "B.leaf");
    // 0: bang; 7: push rbp; 8: sub rsp, 0x10; 12: push rax; 13: pop rax; 14: add rsp, 0x10; 18: pop rbp;
    // 19: poll; 26: ja 29; 28: ret; 29: jmp to the safepoint stub
    leaf_code =
        fake_jvm__blob(jvm, "nmethod", "89842400c0feff 55 4883ec10 50 58 4883c410 5d 493ba740030000 7701 c3 e900100000",
                       4, leaf, NULL);
    outer_code = compile_outer(outer);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    fake_jvm__free(jvm);
    return 0;
}

static void call_from_outer(uint64_t return_address)
{
    fake_jvm__start_thread(jvm);
    fake_jvm__interpret(jvm, main_method, 3);
    fake_jvm__push(jvm, jvm->registers[REGISTER_FP]);
    jvm->registers[REGISTER_FP] = SAVED_FP;
    fake_jvm__push(jvm, 0);
    fake_jvm__push(jvm, outer_code + OUTER_RETURN); // the slot for a deoptimized frame's original pc
    fake_jvm__push(jvm, return_address);
}

#define CALLERS "Main.main:103 A.outer:101 A.inner:102 "

TEST(every_instruction_of_a_compiled_method_has_the_same_callers)
{
    static const struct {
        int pc_offset, words_pushed;
    } places[] = { { 0, 0 },  { 7, 0 },  { 8, 1 },  { 12, 3 }, { 13, 4 }, { 14, 3 },
                   { 18, 1 }, { 19, 0 }, { 26, 0 }, { 28, 0 }, { 29, 0 } };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        call_from_outer(outer_code + OUTER_RETURN);
        // Push stale return addresses, which an unwinder that scans the stack would take for the caller.
        for (int word = 0; word < places[i].words_pushed; word++)
            fake_jvm__push(jvm, word ? jvm->interpreter : SAVED_FP);
        assert_string_equal(fake_jvm__walk(jvm, leaf_code + places[i].pc_offset), CALLERS "B.leaf:100");
    }
}

TEST(a_stub_that_aligns_its_stack_keeps_its_callers)
{
    // As the SHA-512 intrinsic does: at 0 it has its old sp in a slot, and is using rbp for something else.
    // xor ebp, ebp; mov rsp, [rsp+8]; pop rbp; ret
    uint64_t stub = fake_jvm__blob(jvm, "sha512", "31ed 488b642408 5d c3", 0, 0, NULL);
    call_from_outer(outer_code + OUTER_RETURN);
    fake_jvm__push(jvm, SAVED_FP);
    uint64_t unaligned = jvm->registers[REGISTER_SP];
    fake_jvm__push(jvm, jvm->interpreter);
    fake_jvm__push(jvm, unaligned);
    fake_jvm__push(jvm, jvm->interpreter);
    assert_string_equal(fake_jvm__walk(jvm, stub), CALLERS "sha512");
}

TEST(an_adapter_that_holds_the_return_address_in_a_register_keeps_its_callers)
{
    // After pop rax: mov r13, rsp; sub rsp, 0x20; mov [rsp], rax; jmp rcx
    uint64_t adapter = fake_jvm__blob(jvm, "I2C/C2I adapters", "4c8bec 4883ec20 48890424 ffe1", 0, 0, NULL);
    call_from_outer(0);
    jvm->registers[REGISTER_SP] += sizeof(uint64_t);
    jvm->registers[REGISTER_RAX] = outer_code + OUTER_RETURN;
    assert_string_equal(fake_jvm__walk(jvm, adapter), CALLERS "I2C/C2I adapters");
}

TEST(a_deoptimized_frame_is_named_by_its_original_pc)
{
    call_from_outer(outer_code + OUTER_DEOPT_HANDLER);
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), CALLERS "B.leaf:100");
}

// Builds the stack of a thread that is deoptimizing A.outer. A frame that is not filled in yet has stale values in its
// slots.
static void rebuild(uint64_t outer_pc, uint64_t inner_pc, uint64_t replaced_pc)
{
    uint64_t return_entry = jvm->interpreter;
    fake_jvm__start_thread(jvm);
    fake_jvm__interpret(jvm, main_method, 3);
    jvm->interpreter = outer_pc;
    fake_jvm__interpret(jvm, replaced_pc ? leaf : outer, 1);
    jvm->interpreter = inner_pc;
    if (inner_pc)
        fake_jvm__interpret(jvm, replaced_pc ? leaf : inner, 2);
    jvm->interpreter = return_entry;
    fake_jvm__push(jvm, jvm->registers[REGISTER_FP]);
    jvm->snapshot.head.jvm.thread = 1;
    jvm->snapshot.head.jvm.of_thread[WORD_VFRAME_ARRAY] = replaced_pc != 0;
    jvm->snapshot.head.jvm.pointee = replaced_pc;
}

TEST(frames_that_are_being_rebuilt_are_named_from_the_compiled_one)
{
    uint64_t blank = fake_jvm__codelet(jvm, "deoptimization entry points", "909090f4"), filled = jvm->interpreter;
    // 0: nop; 1: call; 6: pop rbp; ret
    uint64_t stub = fake_jvm__blob(jvm, "DeoptimizationBlob", "90 e800000000 5d c3", 2, 0, NULL);
    uint64_t unpack = fake_jvm__blob(jvm, "unpack", "c3", 0, 0, NULL), replaced = outer_code + OUTER_RETURN;
    jvm->cache.sources.jvm->jvm_offsets.pointee_offset = WORD;

    rebuild(blank, 0, replaced);
    assert_string_equal(fake_jvm__walk(jvm, stub), CALLERS "DeoptimizationBlob");
    const uint64_t stages[][3] = { { blank, blank, replaced }, { filled, blank, replaced }, { filled, blank, 0 } };
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        rebuild(stages[i][0], stages[i][1], stages[i][2]);
        fake_jvm__call(jvm, stub + 6);
        assert_string_equal(fake_jvm__walk(jvm, unpack), CALLERS "DeoptimizationBlob unpack");
    }

    rebuild(blank, blank, replaced);
    jvm->snapshot.head.jvm.pointee = 0; // BPF could not read it
    assert_string_equal(fake_jvm__walk(jvm, stub), "Main.main:103 [broken: frame being rebuilt] DeoptimizationBlob");
}

TEST(a_caller_that_made_no_call_is_not_believed)
{
    call_from_outer(outer_code + 9);
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), "[broken: caller not found] B.leaf:100");
}

TEST(holes_are_blamed_only_in_a_stack_whose_end_is_known)
{
    call_from_outer(outer_code + 9);
    jvm->snapshot.head.flags |= SNAPSHOT_HOLES;
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), "[broken: stack not in memory] B.leaf:100");
    jvm->snapshot.head.flags |= SNAPSHOT_TRUNCATED;
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), "[broken: caller not found] B.leaf:100");
}

TEST(a_broken_walk_goes_on_from_the_anchor)
{
    call_from_outer(outer_code + OUTER_RETURN);
    jvm->snapshot.head.jvm.of_thread[WORD_ANCHOR_SP] = jvm->registers[REGISTER_SP] + sizeof(uint64_t);
    assert_string_equal(fake_jvm__walk(jvm, 0x1234), CALLERS "[broken: no code at this address]");
}

TEST(a_deep_stack_keeps_its_newest_frames)
{
    fake_jvm__start_thread(jvm);
    for (int i = 0; i < 24; i++)
        fake_jvm__interpret(jvm, main_method, 0);
    assert_int_equal(strlen(fake_jvm__walk(jvm, leaf_code)),
                     strlen("[truncated] B.leaf:100") + 15 * strlen("Main.main:100 "));
    jvm->snapshot.head.stack_size /= 2;
    jvm->snapshot.head.flags |= SNAPSHOT_TRUNCATED;
    assert_memory_equal(fake_jvm__walk(jvm, leaf_code), "[truncated] Main.main", 21);
}

TEST(a_known_stack_costs_one_read)
{
    call_from_outer(outer_code + OUTER_RETURN);
    fake_jvm__walk(jvm, leaf_code);
    jvm->reads = 0;
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), CALLERS "B.leaf:100");
    assert_int_equal(jvm->reads, 1);
}

static void interpret_under_main(uint64_t method)
{
    fake_jvm__start_thread(jvm);
    fake_jvm__interpret(jvm, main_method, 3);
    fake_jvm__interpret(jvm, method, 5);
}

static const char *walk_interpreted(void)
{
    return fake_jvm__walk(jvm, leaf_code);
}

TEST(a_class_that_took_the_address_since_the_sample_does_not_lend_its_name)
{
    interpret_under_main(inner);
    walk_interpreted();
    interpret_under_main(outer);
    fake_jvm__replace_class(jvm, outer, "Usurper");
    assert_string_equal(walk_interpreted(), "Main.main:103 [unloaded] B.leaf:100");
}

TEST(a_class_that_was_replaced_before_the_sample_does_not_keep_its_name)
{
    interpret_under_main(outer);
    assert_string_equal(walk_interpreted(), "Main.main:103 A.outer:105 B.leaf:100");
    fake_jvm__replace_class(jvm, outer, "Heir+0x1f00");
    interpret_under_main(outer);
    assert_string_equal(walk_interpreted(), "Main.main:103 Heir.0x1f00.outer:105 B.leaf:100");
}

TEST(a_class_that_was_known_keeps_its_name_though_it_is_gone)
{
    interpret_under_main(outer);
    walk_interpreted();
    interpret_under_main(outer);
    fake_jvm__replace_class(jvm, outer, "Usurper");
    assert_string_equal(walk_interpreted(), "Main.main:103 A.outer:105 B.leaf:100");
}

TEST(a_namesake_before_and_after_proves_nothing)
{
    interpret_under_main(outer);
    walk_interpreted();
    fake_jvm__replace_class(jvm, outer, "Between");
    interpret_under_main(outer);
    fake_jvm__replace_class(jvm, outer, "A");
    assert_string_equal(walk_interpreted(), "Main.main:103 [unloaded] B.leaf:100");
}

TEST(code_is_named_as_of_the_sample)
{
    call_from_outer(outer_code + OUTER_RETURN);
    fake_jvm__walk(jvm, leaf_code);

    call_from_outer(outer_code + OUTER_RETURN);
    fake_jvm__free_blob(jvm, outer_code);
    assert_int_equal(compile_outer(fake_jvm__method(jvm, "C.heir")), outer_code);
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), CALLERS "B.leaf:100");

    call_from_outer(outer_code + OUTER_RETURN);
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), "Main.main:103 C.heir:101 A.inner:102 B.leaf:100");
}

TEST(code_first_seen_long_after_the_sample_is_believed_only_if_none_was_freed)
{
    call_from_outer(outer_code + OUTER_RETURN);
    jvm->snapshot.head.record.time_ns -= 3 * SECOND;
    ++*jvm->collections;
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), "[unloaded]");
    --*jvm->collections;
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), CALLERS "B.leaf:100");
}

TEST(after_the_exit_only_what_was_known_is_named)
{
    call_from_outer(outer_code + OUTER_RETURN);
    fake_jvm__walk(jvm, leaf_code);
    jvm->exited = true;
    assert_string_equal(fake_jvm__walk(jvm, leaf_code), CALLERS "B.leaf:100");
    interpret_under_main(fake_jvm__method(jvm, "Late.comer"));
    assert_string_equal(walk_interpreted(), "Main.main:103 [exited] B.leaf:100");
}

// Passes if the sanitizers report nothing and every walk ends.
TEST(damaged_memory_and_stacks_do_no_harm)
{
    unsigned seed = 1;
    for (int round = 0; round < 300; round++) {
        tear_down(NULL);
        set_up(NULL);
        call_from_outer(outer_code + OUTER_RETURN);
        for (int i = 0; i < 12; i++) {
            jvm->memory[4 * KIB + rand_r(&seed) % (jvm->used - 4 * KIB)] = rand_r(&seed);
            ((uint8_t *)(i % 2 ? outer_code : leaf_code))[rand_r(&seed) % 420 - 88] = rand_r(&seed);
        }
        ((uint8_t *)&jvm->snapshot.words[FAKE_STACK_WORDS - 24])[rand_r(&seed) % (24 * 8)] = rand_r(&seed);
        assert_true(*fake_jvm__walk(jvm, leaf_code + round % 30));
    }
}

RUN_TESTS(WALK_TEST(every_instruction_of_a_compiled_method_has_the_same_callers),
          WALK_TEST(a_stub_that_aligns_its_stack_keeps_its_callers),
          WALK_TEST(an_adapter_that_holds_the_return_address_in_a_register_keeps_its_callers),
          WALK_TEST(a_deoptimized_frame_is_named_by_its_original_pc),
          WALK_TEST(frames_that_are_being_rebuilt_are_named_from_the_compiled_one),
          WALK_TEST(a_caller_that_made_no_call_is_not_believed),
          WALK_TEST(holes_are_blamed_only_in_a_stack_whose_end_is_known),
          WALK_TEST(a_broken_walk_goes_on_from_the_anchor), WALK_TEST(a_deep_stack_keeps_its_newest_frames),
          WALK_TEST(a_known_stack_costs_one_read),
          WALK_TEST(a_class_that_took_the_address_since_the_sample_does_not_lend_its_name),
          WALK_TEST(a_class_that_was_replaced_before_the_sample_does_not_keep_its_name),
          WALK_TEST(a_class_that_was_known_keeps_its_name_though_it_is_gone),
          WALK_TEST(a_namesake_before_and_after_proves_nothing), WALK_TEST(code_is_named_as_of_the_sample),
          WALK_TEST(code_first_seen_long_after_the_sample_is_believed_only_if_none_was_freed),
          WALK_TEST(after_the_exit_only_what_was_known_is_named), WALK_TEST(damaged_memory_and_stacks_do_no_harm))
