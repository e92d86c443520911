// Fuzzes the whole path from VMStructs to a stack, on a mock libjvm. The input is a list of changes to the mock's
// tables and objects, with samples in between.
#include <dlfcn.h>
#include <unistd.h>

#include "base/clock.h"
#include "hotspot/diagnosis.h"
#include "input.h"
#include "model/frames.h"
#include "tests/unit/native_kit.h"
#include "tests/workloads/hostile/libjvm.h"
#include "unwind/unwinder.h"

#define STACK_WORDS 16
#define MAX_STEPS 48

static const char *const blob_names[] = { "StubRoutines", "Interpreter", "native nmethod", "continuation" };

static struct mock_jvm *mock, pristine;
static uint64_t pristine_exports[COUNT_OF(pristine.exports)];
static struct native_kit kit;
static struct unwind_shared *shared;
static const struct target_view *target;

static void ignore(__attribute__((unused)) void *context, __attribute__((unused)) const struct event *event)
{
}

static uint64_t take_word(struct fuzz_input *input)
{
    switch (take(input, 1) % 5) {
    case 0:
        return (uintptr_t)mock->code + take(input, 1) % MOCK_CODE_BYTES;
    case 1:
        return (uintptr_t)mock->world.objects + take(input, 2) % COUNT_OF(mock->world.objects) * 8;
    case 2:
        return (int8_t)take(input, 1);
    case 3:
        return take(input, 2);
    default:
        return take(input, 8);
    }
}

static const struct stack *sample(struct unwinder *unwinder, struct fuzz_input *input)
{
    struct {
        struct snapshot head;
        uint64_t words[STACK_WORDS];
    } snapshot = { .head = { .record.time_ns = clock_now_ns(),
                             .flags = SNAPSHOT_USER | (take(input, 1) & SNAPSHOT_JVM_STATE),
                             .stack_size = sizeof(snapshot.words) } };
    snapshot.head.registers[REGISTER_PC] = take_word(input);
    for (size_t i = 0, count = take(input, 1) % STACK_WORDS; i < count; i++)
        snapshot.words[i] = take_word(input);
    struct walk walk = { .snapshot = &snapshot.head, .last_chance = true };
    unwinder__walk(unwinder, &walk, 1);
    if (!walk.stack || walk.stack->depth == 0)
        abort();
    return walk.stack;
}

static void step(struct unwinder *unwinder, struct fuzz_input *input)
{
    struct mock_field *field = &mock->world.fields[take(input, 1) % COUNT_OF(mock->world.fields)];
    size_t index = take(input, 2);
    switch (take(input, 1) % 11) {
    case 0:
        *(field->is_static ? &field->address : &field->offset) = take_word(input);
        break;
    case 1:
        mock->world.types[index % COUNT_OF(mock->world.types)].size = take_word(input);
        break;
    case 2:
        *mock->exports[index % COUNT_OF(mock->exports)] = take_word(input);
        break;
    case 3:
        ((uint64_t *)&mock->world)[index % (sizeof(mock->world) / 8)] = take_word(input);
        break;
    case 4:
        // Also reaches the code and PcDescs that follow the blob.
        ((uint64_t *)mock->blob)[index % 96] = take_word(input);
        break;
    case 5:
        take_bytes(input, mock->code, index % MOCK_CODE_BYTES);
        break;
    case 6:
        ++*(index % 2 ? mock->compile_id : mock->unloaded_classes);
        break;
    case 7:
        jvm_read_flag(kit.libraries, target, "UseSerialGC", &(bool){ false });
        break;
    case 8:
        unwinder__trim(unwinder, true);
        break;
    case 9:
        stpcpy(mock->blob_name, blob_names[index % COUNT_OF(blob_names)]);
        break;
    default:
        sample(unwinder, input);
    }
}

// Returns whether the last sample is in a Java method.
static bool run(struct fuzz_input input)
{
    *mock = pristine;
    for (size_t i = 0; i < COUNT_OF(pristine_exports); i++)
        *mock->exports[i] = pristine_exports[i];
    struct process_info info = { .name = dictionary__text(kit.dict, "Main") };
    struct process_sink *sink = process_sink__new(kit.dict, &info, false, (struct event_sink){ ignore, NULL });
    struct unwinder *unwinder = unwinder__new(shared, target, sink);
    for (int i = 0; i < MAX_STEPS && input.left; i++)
        step(unwinder, &input);
    bool in_java = frame__is_java(sample(unwinder, &input)->frames[0]);
    workers__drain(kit.loaders);
    unwinder__free(unwinder);
    process_sink__free(sink);
    dictionary__sweep(kit.dict);
    return in_java;
}

static void set_up(void)
{
    __typeof__(mock_jvm__build) *build = dlsym(dlopen(BUILD_DIR "/fuzz/libjvm.so", RTLD_NOW), "mock_jvm__build");
    pristine = *(mock = build("Main", 2));
    for (size_t i = 0; i < COUNT_OF(pristine_exports); i++)
        pristine_exports[i] = *mock->exports[i];
    kit = native_kit__new();
    shared = unwind_shared__new(kit.dict, kit.loaders, (struct unwind_options){ .max_frames = 16 });
    target = target__view(target__open(getpid(), kit.files));
    if (!run((struct fuzz_input){ (const uint8_t *)"", 0 }))
        abort(); // weft no longer accepts the mock, so the fuzzer would cover nothing
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!mock)
        set_up();
    run((struct fuzz_input){ data, size });
    return 0;
}
