#include "agent_client/stack_copies.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "hotspot/jvm.h"
#include "unwind/unwinder.h"

#define RATE_WINDOW_NS (250 * MILLISECOND)
#define MIN_SAMPLES_PER_SECOND 100 // fewer cost next to nothing either way
#define MAX_COMPILATIONS_PER_SECOND 100
#define AGREEMENTS_TO_TRUST 32
#define QUIET_NS (10 * SECOND) // without unloading; also the first pause after a failed walk
#define MAX_PAUSE_NS (3600 * SECOND)

struct stack_copies {
    const struct decoder_context *decoding;
    struct buffer snapshots;  // of the batch, one after the other
    ARRAY(struct walk) walks; // whose `snapshot` is set only by stack_copies__walk
    size_t taken;

    // The last copy that was taken, which its sample follows.
    uint64_t time_ns;
    uint32_t tid;
    const struct stack *stack; // held; NULL if it was not walked
    bool is_whole;

    uint64_t window_start_ns, window_samples;
    uint64_t compilations; // the JVM's count when the window began, if it `was_busy`
    bool was_busy, is_busy_and_warm, has_differed;
    uint32_t agreements; // since copies were last unwanted
    uint64_t paused_until_ns, pause_ns;
    uint64_t samples, copied, checked, failed;
};

struct stack_copies *stack_copies__new(const struct decoder_context *decoding)
{
    struct stack_copies copies = { .decoding = decoding, .pause_ns = QUIET_NS };
    return mem_copy(&copies, sizeof(copies));
}

static uint32_t pid_of(const struct stack_copies *copies)
{
    return process_sink__process(copies->decoding->emitter)->info.pid;
}

void stack_copies__free(struct stack_copies *copies)
{
    if (!copies)
        return;
    if (copies->samples)
        log_debug("pid %u: of %" PRIu64 " allocation stacks, %" PRIu64 " were copied and %" PRIu64 " checked; %" PRIu64
                  " copies could not be walked",
                  pid_of(copies), copies->samples, copies->copied, copies->checked, copies->failed);
    dictionary_unref(copies->stack);
    buffer__free(&copies->snapshots);
    array__free(&copies->walks);
    free(copies);
}

// Returns the stack's bytes, or NULL if the record is malformed.
static const void *read_copy(struct record_reader *reader, struct wire_stack_copy *head)
{
    if (!record_reader__copy(reader, head, sizeof(*head)) || head->size > WIRE_MAX_COPY_BYTES || head->size % WORD)
        return NULL;
    return record_reader__skip(reader, head->size, 1);
}

void stack_copies__add(struct stack_copies *copies, struct record_reader reader, uint64_t now_ns)
{
    struct wire_stack_copy head;
    const void *bytes = read_copy(&reader, &head);
    if (!bytes || !copies->decoding->unwinder)
        return;
    if (copies->snapshots.size == 0)
        copies->walks.count = copies->taken = 0;
    struct snapshot snapshot = {
        .record = { .time_ns = MIN(head.time_ns - (uint64_t)copies->decoding->clock_offset_ns, now_ns),
                    .tid = head.tid },
        .registers = { [REGISTER_SP] = head.sp, [REGISTER_PC] = head.pc, [REGISTER_FP] = head.fp },
        .stack_address = head.address,
        .stack_size = head.size,
        .flags = SNAPSHOT_USER | SNAPSHOT_AT_ANCHOR,
    };
    buffer__append(&copies->snapshots, &snapshot, sizeof(snapshot));
    buffer__append(&copies->snapshots, bytes, head.size);
    array__push(&copies->walks, (struct walk){ .last_chance = true, .sink = copies->decoding->emitter });
}

size_t stack_copies__walk(struct stack_copies *copies)
{
    if (copies->snapshots.size == 0)
        return 0;
    const uint8_t *next = copies->snapshots.bytes;
    array__each (walk, &copies->walks) {
        walk->snapshot = (const struct snapshot *)next;
        next += snapshot__size(walk->snapshot);
    }
    const struct dictionary *dict = process_sink__dictionary(copies->decoding->emitter);
    size_t entries = dictionary__size(dict), frames = 0, deepest = 0;
    unwinder__walk(copies->decoding->unwinder, copies->walks.items, copies->walks.count);
    copies->snapshots.size = 0;
    array__each (walk, &copies->walks) {
        frames += walk->stack->depth;
        deepest = MAX(deepest, walk->stack->depth);
    }
    return MIN(frames, (dictionary__size(dict) - entries) * deepest) * sizeof(struct frame *);
}

bool stack_copies__take(struct stack_copies *copies, struct record_reader reader)
{
    struct wire_stack_copy head;
    if (!read_copy(&reader, &head))
        return false;
    const struct walk *walk = copies->taken < copies->walks.count ? &copies->walks.items[copies->taken++] : NULL;
    dictionary_unref(copies->stack);
    copies->stack = walk ? walk->stack : NULL;
    dictionary_ref(copies->stack);
    copies->is_whole = walk && walk->outcome == WALK_WHOLE;
    copies->time_ns = head.time_ns;
    copies->tid = head.tid;
    return true;
}

// Whatever spoilt one walk, such as unloading, is likely to come again. So each pause is longer than the last.
static void pause_after_failure(struct stack_copies *copies, uint64_t now_ns)
{
    copies->failed++;
    if (now_ns < copies->paused_until_ns)
        return;
    copies->paused_until_ns = now_ns + copies->pause_ns;
    copies->pause_ns = MIN(4 * copies->pause_ns, MAX_PAUSE_NS);
}

static void report_difference(const struct stack_copies *copies, const struct stack *sent)
{
    size_t i = 0;
    while (i + 1 < MIN(sent->depth, copies->stack->depth) && sent->frames[i] == copies->stack->frames[i])
        i++;
    const struct frame *theirs = sent->frames[i], *ours = copies->stack->depth ? copies->stack->frames[i] : theirs;
    log_debug(
        "pid %u: no more stacks are copied, since one differs from the JVM's in frame %zu: %s at %u, not %s at %u",
        pid_of(copies), i, ours->method->name->text, ours->bci, theirs->method->name->text, theirs->bci);
}

const struct stack *stack_copies__resolve(struct stack_copies *copies, const struct wire_sample *sample,
                                          const struct stack *sent, uint64_t now_ns)
{
    copies->samples++;
    copies->window_samples++;
    if (!copies->stack || copies->tid != sample->tid || copies->time_ns != sample->time_ns)
        return sent;
    if (!copies->is_whole)
        pause_after_failure(copies, now_ns);
    if (sample->cut == WIRE_CUT_FOR_COPY) {
        copies->copied++;
        return copies->stack;
    }
    if (!copies->is_whole)
        return sent;
    copies->checked++;
    copies->agreements += copies->agreements < AGREEMENTS_TO_TRUST;
    if (copies->stack != sent && !copies->has_differed) {
        copies->has_differed = true;
        report_difference(copies, sent);
    }
    return sent;
}

// Between an upcall of the foreign function API and the Java frames above it, there is no entry frame to step by.
static bool may_make_upcalls(struct java_heap *heap)
{
    if (!heap)
        return true;
    java_heap__refresh(heap);
    struct java_classes *classes = java_heap__classes(heap);
    return java_classes__find_boot(classes, "jdk/internal/foreign/abi/UpcallLinker") ||
           java_classes__find_boot(classes, "jdk/internal/foreign/abi/ProgrammableUpcallHandler");
}

// A JVM that is warming up soon frees the code that it runs now.
static void end_window(struct stack_copies *copies, struct jvm *jvm, uint64_t now_ns)
{
    double seconds = (double)(now_ns - copies->window_start_ns) / SECOND;
    bool is_busy =
        jvm && (double)copies->window_samples >= MIN_SAMPLES_PER_SECOND * seconds && !may_make_upcalls(jvm->heap);
    uint64_t compilations = is_busy ? epochs__now(&jvm->vm.epochs).compilations : 0;
    copies->is_busy_and_warm = is_busy && copies->was_busy &&
                               (double)(compilations - copies->compilations) <= MAX_COMPILATIONS_PER_SECOND * seconds;
    copies->was_busy = is_busy;
    copies->compilations = compilations;
    copies->window_start_ns = now_ns;
    copies->window_samples = 0;
}

enum wire_copying stack_copies__wanted(struct stack_copies *copies, uint64_t now_ns)
{
    const struct unwinder *unwinder = copies->decoding->unwinder;
    struct jvm *jvm = unwinder && !copies->has_differed ? unwinder__jvm(unwinder) : NULL;
    if (now_ns >= copies->window_start_ns + RATE_WINDOW_NS)
        end_window(copies, jvm, now_ns);
    uint64_t unloading_ns = jvm ? unwinder__unloading_ns(unwinder) : now_ns;
    bool is_quiet = !unloading_ns || unloading_ns + QUIET_NS < now_ns;
    if (copies->is_busy_and_warm && is_quiet && now_ns >= copies->paused_until_ns)
        return copies->agreements < AGREEMENTS_TO_TRUST ? WIRE_COPY_BOTH : WIRE_COPY_ONLY;
    copies->agreements = 0;
    return WIRE_COPY_NONE;
}
