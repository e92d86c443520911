// Fuzzes the stack walker with any stack, registers and code, in a fake JVM whose methods, blobs and offsets may be
// corrupted. The input is a list of steps. Most words are built from valid addresses, since any other ends the walk at
// once. It is built a second time, as walk_a64, for arm64's walker.
#include "base/clock.h"
#include "input.h"
#include "tests/unit/fake_jvm.h"

#define METHODS 4
#define MAX_BLOBS 12
#define MAX_CODE_BYTES 96
#define MAX_STEPS 96
#define BLOB_BYTES 760 // from the start of its segment

// The names that weft treats specially.
static const char *const blob_names[] = {
    "nmethod",          "native nmethod",     "I2C/C2I adapters", "vtable chunks", "continuation stubs",
    "StubRoutines (1)", "DeoptimizationBlob", "handle_exception", "throw_error",   "upcall_stub",
};
static const char *const codelet_names[] = { "method entry point", "return entry points", "deoptimization entry",
                                             "exception entry", "iadd" };

struct fixture {
    struct fake_jvm *jvm;
    struct fuzz_input input;
    uint64_t methods[METHODS];
    uint64_t code[MAX_BLOBS];
    size_t blobs;
};

static uint64_t take_method(struct fixture *fixture)
{
    return fixture->methods[take(&fixture->input, 1) % METHODS];
}

static uint64_t take_pc(struct fixture *fixture)
{
    uint64_t code = fixture->code[take(&fixture->input, 1) % fixture->blobs];
    return code + take(&fixture->input, 1) % MAX_CODE_BYTES;
}

static uint64_t take_word(struct fixture *fixture)
{
    struct fuzz_input *input = &fixture->input;
    switch (take(input, 1) % 8) {
    case 0:
    case 1:
        return take_pc(fixture);
    case 2:
        return fixture->jvm->registers[REGISTER_SP] + (int8_t)take(input, 1) * 8;
    case 3:
        return take_method(fixture);
    case 4:
        return (uintptr_t)fixture->jvm->memory + take(input, 2) % fixture->jvm->used;
    case 5:
        return fixture->jvm->interpreter;
    case 6:
        return (int8_t)take(input, 1);
    default:
        return take(input, 8);
    }
}

static const char *blank_code(void)
{
    static char hex[2 * MAX_CODE_BYTES + 1];
    return memset(hex, '0', 2 * MAX_CODE_BYTES);
}

static void take_code(struct fixture *fixture, uint64_t code)
{
    take_bytes(&fixture->input, (void *)code, take(&fixture->input, 1) % MAX_CODE_BYTES);
    fixture->code[fixture->blobs++] = code;
}

static void add_blob(struct fixture *fixture)
{
    struct fuzz_input *input = &fixture->input;
    struct fake_scope scopes[4] = { 0 };
    for (size_t i = 0, count = take(input, 1) % COUNT_OF(scopes); i < count; i++) {
        scopes[i].pc_offset = take(input, 1) % MAX_CODE_BYTES;
        for (size_t j = 0; j <= i; j++)
            scopes[i].methods[j] = take_method(fixture);
    }
    const char *name = blob_names[take(input, 1) % COUNT_OF(blob_names)];
    int frame_words = (int)take(input, 1) % 8;
    take_code(fixture, fake_jvm__blob(fixture->jvm, name, blank_code(), frame_words, fixture->methods[0], scopes));
}

static void add_codelet(struct fixture *fixture)
{
    const char *name = codelet_names[take(&fixture->input, 1) % COUNT_OF(codelet_names)];
    take_code(fixture, fake_jvm__codelet(fixture->jvm, name, blank_code()));
}

static void overwrite(struct fixture *fixture, uint64_t address)
{
    uint64_t word = take_word(fixture);
    memcpy((void *)address, &word, 1 << take(&fixture->input, 1) % 4);
}

static void change_the_jvm(struct fixture *fixture)
{
    struct fake_jvm *jvm = fixture->jvm;
    struct fuzz_input *input = &fixture->input;
    struct vm_offsets *offsets = &jvm->cache.sources.jvm->vm.offsets;
    size_t index = take(input, 2);
    switch (take(input, 1) % 9) {
    case 0:
        overwrite(fixture, fixture->methods[0] + index % (fixture->methods[METHODS - 1] - fixture->methods[0]));
        break;
    case 1:
        overwrite(fixture, fixture->code[index % fixture->blobs] / KIB * KIB + take(input, 2) % BLOB_BYTES);
        break;
    case 2:
        ((int64_t *)offsets)[index % (offsetof(struct vm_offsets, release) / 8)] =
            (int64_t)(take_word(fixture) % VMSTRUCTS_VALUE_LIMIT);
        break;
    case 3:
        offsets->release = (int)index % 32;
        offsets->has_sweeper = index & 32;
        break;
    case 4:
        fake_jvm__replace_class(jvm, fixture->methods[index % METHODS], index & 8 ? "Heir+0x1f" : "Heir");
        break;
    case 5:
        if (fixture->blobs > 2)
            fake_jvm__free_blob(jvm, fixture->code[--fixture->blobs]);
        break;
    case 6:
        pc_cache__trim(&jvm->cache);
        break;
    case 7:
        jvm->exited = true;
        break;
    default:
        jvm->snapshot.head.record.time_ns -= index * MILLISECOND;
    }
}

// Turns the outermost words of the stack, or all of them, into a virtual thread's chunks.
static void freeze(struct fixture *fixture, bool is_unmounted)
{
    struct snapshot *snapshot = &fixture->jvm->snapshot.head;
    size_t words = is_unmounted ? FAKE_STACK_WORDS : 16, first = FAKE_STACK_WORDS - words;
    snapshot->flags |= is_unmounted ? SNAPSHOT_UNMOUNTED : 0;
    snapshot->stack_size = first * WORD;
    snapshot->frozen_size = words * WORD;
    fixture->jvm->snapshot.words[first] = WORD * (take(&fixture->input, 1) % 16);
    for (size_t i = 1; i < 16; i++)
        fixture->jvm->snapshot.words[first + i] = take_word(fixture);
}

static void step(struct fixture *fixture)
{
    struct fake_jvm *jvm = fixture->jvm;
    struct snapshot *snapshot = &jvm->snapshot.head;
    struct fuzz_input *input = &fixture->input;
    bool has_room = jvm->registers[REGISTER_SP] - snapshot->stack_address > 32 * 8;
    size_t index = take(input, 1);
    switch (index % 12) {
    case 0:
    case 1:
        if (has_room)
            (index % 12 ? fake_jvm__call : fake_jvm__push)(jvm, take_word(fixture));
        break;
    case 2:
        if (has_room)
            fake_jvm__interpret(jvm, take_method(fixture), index / 12);
        break;
    case 3:
        index = take(input, 1) % REGISTER_COUNT;
        jvm->registers[index == REGISTER_SP ? REGISTER_FP : index] = take_word(fixture);
        break;
    case 4:
        jvm->snapshot.words[FAKE_STACK_WORDS - 1 - take(input, 1)] = take_word(fixture);
        break;
    case 5:
        snapshot->jvm.of_thread[index / 12 % JVM_THREAD_WORDS] = take_word(fixture);
        break;
    case 6:
        snapshot->flags = take(input, 1);
        if (index / 12 % 2)
            freeze(fixture, index / 24 % 2);
        break;
    case 7:
        if (fixture->blobs < MAX_BLOBS)
            add_blob(fixture);
        break;
    case 8:
        change_the_jvm(fixture);
        break;
    case 9:
        fake_jvm__start_thread(jvm);
        break;
    default:
        fake_jvm__walk(jvm, take_word(fixture));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fixture fixture = { .jvm = fake_jvm__new(), .input = { data, size } };
    for (int i = 0; i < METHODS; i++)
        fixture.methods[i] = fake_jvm__method(fixture.jvm, (char[]){ 'A' + i, '.', 'm', '\0' });
    add_codelet(&fixture);
    add_blob(&fixture);
    fake_jvm__start_thread(fixture.jvm);
    for (int i = 0; i < MAX_STEPS && fixture.input.left; i++)
        step(&fixture);
    fake_jvm__walk(fixture.jvm, fixture.code[fixture.blobs - 1]);
    fake_jvm__free(fixture.jvm);
    return 0;
}
