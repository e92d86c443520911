// Fuzzes the reading of spans. The first byte chooses what the rest is: changes to a fake heap that has OpenTelemetry's
// library and a thread in a span, what BPF has copied of a span, or a process context.
#include "input.h"
#include "otel/java_library.h"
#include "otel/process_context.h"
#include "otel/span_reader.h"
#include "tests/unit/fake_heap.h"

#define MAX_STEPS 32
#define OBJECT "java/lang/Object"
#define LOCAL "java/lang/ThreadLocal"
#define LOCALS LOCAL "$ThreadLocalMap"
#define STORAGE "io/opentelemetry/context/ThreadLocalContextStorage"
#define CONTEXT "io/opentelemetry/context/ArrayBasedContext"
#define KEY "io/opentelemetry/api/trace/SpanContextKey"
#define SPAN "io/opentelemetry/sdk/trace/SdkSpan"
#define IDS "io/opentelemetry/api/internal/AutoValue_ImmutableSpanContext"

static uint64_t string(struct fake_heap *fake, const char *text)
{
    return fake_heap__string(fake, text, strlen(text), false);
}

static uint64_t with_field(struct fake_heap *fake, const char *class, const char *field, uint64_t value)
{
    uint64_t object = fake_heap__object(fake, class);
    fake_heap__set(fake, object, field, value);
    return object;
}

static uint64_t pair(struct fake_heap *fake, uint64_t first, uint64_t second)
{
    uint64_t array = fake_heap__array(fake, 2);
    fake_heap__set_element(fake, array, 0, first);
    fake_heap__set_element(fake, array, 1, second);
    return array;
}

// Returns a java.lang.Thread whose span has the id 42.
static uint64_t add_library(struct fake_heap *fake)
{
    static const char *const classes[][2] = {
        { LOCAL, "IthreadLocalHashCode" },
        { LOCALS, "Ltable" },
        { LOCALS "$Entry", "Lreferent Lvalue" },
        { STORAGE, "$LTHREAD_LOCAL_STORAGE" },
        { CONTEXT, "Lentries" },
        { KEY, "$LKEY" },
        { SPAN, "Lcontext Lname LparentSpanContext JendEpochNanos" },
        { IDS, "LtraceId LspanId Zremote Zvalid" },
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        fake_heap__class(fake, classes[i][0], OBJECT, classes[i][1], true);

    uint64_t ids = with_field(fake, IDS, IDS ".traceId", string(fake, "0123456789abcdef0123456789abcdef"));
    fake_heap__set(fake, ids, IDS ".spanId", string(fake, "000000000000002a"));
    uint64_t span = with_field(fake, SPAN, SPAN ".context", ids);
    fake_heap__set(fake, span, SPAN ".name", string(fake, "GET /"));
    fake_heap__set(fake, span, SPAN ".parentSpanContext", fake_heap__object(fake, IDS));

    uint64_t key = fake_heap__object(fake, OBJECT), local = with_field(fake, LOCAL, LOCAL ".threadLocalHashCode", 7);
    fake_heap__set(fake, 0, KEY ".KEY", key);
    fake_heap__set(fake, 0, STORAGE ".THREAD_LOCAL_STORAGE", local);
    uint64_t entry = with_field(fake, LOCALS "$Entry", LOCALS "$Entry.referent", local);
    fake_heap__set(fake, entry, LOCALS "$Entry.value",
                   with_field(fake, CONTEXT, CONTEXT ".entries", pair(fake, key, span)));
    return with_field(fake, "java/lang/Thread", "java/lang/Thread.threadLocals",
                      with_field(fake, LOCALS, LOCALS ".table", pair(fake, 0, entry)));
}

static uint64_t read_span_id(struct fake_heap *fake, struct java_library *library, struct span_layout *layout,
                             uint64_t thread, struct dictionary *dict)
{
    struct sampled_span span;
    struct event_context context;
    java_library__poll(library, &fake->jvm, layout, true, UINT64_MAX / 2);
    java_heap__begin(fake->jvm.heap);
    sampled_span__read_of_object(&span, layout, fake->jvm.heap, thread);
    java_heap__end(fake->jvm.heap);
    sampled_span__decode(&span, NO_ROOT_KEY, dict, &context);
    char name[64];
    java_library__is_foreign(&fake->jvm, span.unknown_klass, name, sizeof(name));
    return context.span_id;
}

static void change_heap(struct fake_heap *fake, struct fuzz_input *input, struct dictionary *dict)
{
    uint64_t start = FAKE_HEAP_BASE + fake->used, thread = add_library(fake);
    uint64_t size = FAKE_HEAP_BASE + fake->used - start;
    fake->jvm.jvm_offsets.oops = fake->layout.format;
    fake->jvm.jvm_offsets.thread_slot = WORD;
    struct java_library *library = java_library__new();
    struct span_layout layout = { 0 };
    if (read_span_id(fake, library, &layout, thread, dict) != 42)
        abort();
    for (int i = 0; i < MAX_STEPS && input->left; i++) {
        uint64_t choice = take(input, 1), address = start + 4 * take(input, 2) % size;
        uint64_t other = start + WORD * take(input, 2) % size;
        if (choice % 4 == 0)
            fake_heap__write(fake, address, take(input, 1 + choice / 4 % 8), 1 + choice / 4 % 8);
        else
            fake_heap__write(fake, address, choice & 4 ? other : (other - FAKE_HEAP_BASE) / WORD,
                             choice & 4 ? WORD : 4);
        if (choice % 4 == 1) { // a new reader, which has cached nothing
            java_library__free(library);
            library = java_library__new();
            java_heap__free(fake->jvm.heap);
            fake->jvm.heap = java_heap__new(&fake->layout, &fake->memory, fake->remote);
        }
        read_span_id(fake, library, &layout, thread, dict);
    }
    java_library__free(library);
}

static void decode_copy(struct fuzz_input *input, struct dictionary *dict)
{
    struct sampled_span span;
    struct event_context context;
    take_bytes(input, &span, sizeof(span));
    sampled_span__decode(&span, (int)take(input, 1), dict, &context);
    if (event_context__has_trace(&context) != (context.span_id != 0))
        abort();
}

static void read_process_context(struct fake_heap *fake, struct fuzz_input *input)
{
    size_t size = MIN(input->left, FAKE_HEAP_BYTES / 2);
    uint64_t header = fake_heap__allocate(fake, 4UL * WORD), payload = fake_heap__allocate(fake, size);
    uint64_t words[] = { 0, 2 | size << 32, 1, payload };
    memcpy(words, "OTEL_CTX", WORD);
    memcpy(fake->bytes + (header - FAKE_HEAP_BASE), words, sizeof(words));
    take_bytes(input, fake->bytes + (payload - FAKE_HEAP_BASE), size);
    process_context__update(&(struct process_context){ 0 }, &fake->memory, header);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_input input = { data, size };
    uint64_t choice = take(&input, 1);
    struct fake_heap *fake = fake_heap__new(choice & 4 ? 17 : 21, BARRIER_NONE);
    struct dictionary *dict = dictionary__new(0);
    if (choice % 4 == 0)
        read_process_context(fake, &input);
    else if (choice % 4 == 1)
        decode_copy(&input, dict);
    else
        change_heap(fake, &input, dict);
    dictionary__free(dict);
    fake_heap__free(fake);
    return 0;
}
