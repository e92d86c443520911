// The agent's stack is of a later moment than the sample, so it is used only where it still fits:
//
// - It is joined to the sample's native and kernel frames if the thread has not left the call. The evidence is the
//   thread's stack, from the first return into the JVM outwards, which is the same in the sample, before the agent is
//   asked, and after it has answered.
// - It replaces a sample that ran Java or the JVM's own code, if the thread is still running Java.
//
// Any other sample stays as it came, and is counted.
#include "agent_client/stack_requests.h"

#include <xxhash.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "model/frames.h"

#define MAX_WAITING 4096
#define TIMEOUT SECOND
#define UNESCAPED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define CUT_EVIDENCE_BYTES (64 * KIB)

// A range of the thread's stack memory, with its hash at the time of the sample.
struct evidence {
    uint64_t address, hash;
    size_t size; // 0 if there is none
};

struct waiting {
    struct event sample; // what it points to is held
    struct event_sink sink;
    uint32_t serial;
    uint64_t asked_ns;
    struct evidence evidence;
    bool ran_java;
};

struct stack_requests {
    struct process_sink *emitter;
    const struct target_view *target;
    ARRAY(struct waiting) waiting;
    uint32_t serials;
    uint64_t moved_on, unanswered; // not yet reported
    uint64_t reported_ns;
    ARRAY(const struct frame *) frames;
};

struct stack_requests *stack_requests__new(struct process_sink *emitter, const struct target_view *target)
{
    struct stack_requests *stack_requests = mem_new(struct stack_requests);
    *stack_requests = (struct stack_requests){ .emitter = emitter, .target = target };
    return stack_requests;
}

static void each_name(const struct event *sample, void (*visit)(const void *thing))
{
    visit(sample->thread);
    visit(sample->stack);
    visit(sample->name);
    visit(sample->context.labels);
}

static bool is_jvm_library(const char *name)
{
    return strcmp(name, LIBRARY_JVM) == 0 || text_starts_with(name, "libj9");
}

static bool points_into_jvm(const struct stack_requests *stack_requests, const struct snapshot *snapshot, size_t offset)
{
    uint64_t word;
    memcpy(&word, snapshot__stack(snapshot) + offset, sizeof(word));
    const struct mapping *mapping = address_space__find(stack_requests->target->space, word, snapshot->record.time_ns);
    return mapping && (mapping->kind == MAPPING_ANONYMOUS ||
                       (mapping->file && is_jvm_library(text_base_name(mapping->file->path))));
}

static struct evidence evidence_in(const struct stack_requests *stack_requests, const struct snapshot *snapshot)
{
    // The Zero VM's stack copies are all truncated, because of the stack that it reserves for Java frames. But it has C
    // frames for each Java call, so the innermost part is evidence enough.
    bool cut = snapshot->flags & SNAPSHOT_TRUNCATED;
    if (snapshot->stack_size < (cut ? CUT_EVIDENCE_BYTES / 4 : RED_ZONE_BYTES))
        return (struct evidence){ 0 };
    size_t start = RED_ZONE_BYTES, end = snapshot->stack_size & ~7U;
    if (cut && end > CUT_EVIDENCE_BYTES)
        end = CUT_EVIDENCE_BYTES;
    while (start < end && !points_into_jvm(stack_requests, snapshot, start))
        start += 8;
    while (start < end && !points_into_jvm(stack_requests, snapshot, end - 8))
        end -= 8;
    return (struct evidence){ snapshot->stack_address + start,
                              XXH3_64bits(snapshot__stack(snapshot) + start, end - start), end - start };
}

static bool still_holds(const struct stack_requests *stack_requests, struct evidence evidence)
{
    if (evidence.size == 0)
        return false;
    void *bytes = mem_resize(NULL, evidence.size, 1);
    bool same = memory__read(&stack_requests->target->memory, evidence.address, bytes, evidence.size) &&
                XXH3_64bits(bytes, evidence.size) == evidence.hash;
    explicit_bzero(bytes, evidence.size);
    free(bytes);
    return same;
}

// How many frames come before the marker that stands for the Java frames.
static size_t native_depth(const struct stack *stack)
{
    size_t depth = stack->depth;
    while (depth > 0 && !frame__is_marker(stack->frames[depth - 1]))
        depth--;
    return depth > 0 ? depth - 1 : 0;
}

static bool ran_java(const struct event *sample, const struct snapshot *snapshot)
{
    for (size_t i = 0, depth = native_depth(sample->stack); i < depth; i++) {
        const struct frame *frame = sample->stack->frames[i];
        if (frame->kind != FRAME_KERNEL && !is_jvm_library(frame->method->type->name->text))
            return false;
    }
    return !(snapshot->flags & SNAPSHOT_IN_SYSCALL);
}

// Finds a pending request for the same thread that was made after the sample, and so can answer it too.
static uint32_t open_request(const struct stack_requests *stack_requests, const struct event *sample,
                             uint64_t *asked_ns)
{
    for (size_t i = stack_requests->waiting.count; i-- > 0;) {
        const struct waiting *other = &stack_requests->waiting.items[i];
        if (other->sample.thread == sample->thread && other->asked_ns > sample->time_ns + sample->duration_ns) {
            *asked_ns = other->asked_ns;
            return other->serial;
        }
    }
    return 0;
}

uint32_t stack_requests__add(struct stack_requests *stack_requests, const struct event *sample,
                             const struct snapshot *snapshot, struct event_sink sink)
{
    struct waiting waiting = { .sample = *sample, .sink = sink, .ran_java = ran_java(sample, snapshot) };
    if (native_depth(sample->stack) > 0)
        waiting.evidence = evidence_in(stack_requests, snapshot);
    if (!still_holds(stack_requests, waiting.evidence))
        waiting.evidence.size = 0;
    bool is_stale = !waiting.ran_java && waiting.evidence.size == 0;
    if (is_stale || stack_requests->waiting.count >= MAX_WAITING) {
        *(is_stale ? &stack_requests->moved_on : &stack_requests->unanswered) += 1;
        sink.take(sink.context, sample);
        return 0;
    }

    waiting.serial = open_request(stack_requests, sample, &waiting.asked_ns);
    bool ask = waiting.serial == 0;
    if (ask) {
        waiting.serial = stack_requests->serials = stack_requests->serials % UINT32_MAX + 1;
        waiting.asked_ns = clock_now_ns();
    }
    each_name(sample, dictionary_ref);
    array__push(&stack_requests->waiting, waiting);
    return ask ? waiting.serial : 0;
}

static const struct stack *join(struct stack_requests *stack_requests, const struct stack *native, size_t depth,
                                const struct java_stack *java)
{
    stack_requests->frames.count = 0;
    array__reserve(&stack_requests->frames, depth + java->depth + 2);
    const struct frame **frames = stack_requests->frames.items;
    for (size_t i = 0; i < depth + java->depth; i++)
        frames[i] = i < depth ? native->frames[i] : java->frames[i - depth];
    frames[depth + java->depth] = dictionary__marker(process_sink__dictionary(stack_requests->emitter), MARKER_BIASED);
    return process_sink__stack(stack_requests->emitter, frames, depth + java->depth + 1);
}

// A thread in a loop can be in one native call at both checks of its stack, and in another in between. So compare the
// names too: a JNI function's name contains its method's, up to the first escaped character.
static bool is_another_call(const struct stack *native, const struct java_stack *java)
{
    const char *method = java->frames[0]->method->name->text;
    for (size_t i = native_depth(native); i-- > 0;) {
        const char *function = native->frames[i]->method->name->text;
        if (text_starts_with(function, "Java_"))
            return !memmem(function, strlen(function), method, strspn(method, UNESCAPED));
    }
    return false;
}

// `java` is NULL if no answer has come.
static void finish(struct stack_requests *stack_requests, const struct waiting *waiting, const struct java_stack *java)
{
    struct event event = waiting->sample;
    if (!java || java->answer == WIRE_THREAD_UNKNOWN) {
        stack_requests->unanswered++;
    } else {
        bool in_java = java->answer == WIRE_THREAD_RUNNABLE && java->frames[0]->kind != FRAME_NATIVE;
        if (in_java && waiting->ran_java)
            event.stack = join(stack_requests, event.stack, 0, java);
        else if (!in_java && !is_another_call(event.stack, java) && still_holds(stack_requests, waiting->evidence))
            event.stack = join(stack_requests, event.stack, native_depth(event.stack), java);
        else
            stack_requests->moved_on++;
    }
    waiting->sink.take(waiting->sink.context, &event);
    each_name(&waiting->sample, dictionary_unref);
}

// Finishes the samples that `java` answers, or without it those that were asked about before `before_ns`.
static void finish_some(struct stack_requests *stack_requests, const struct java_stack *java, uint64_t before_ns)
{
    size_t kept = 0;
    array__each (waiting, &stack_requests->waiting) {
        if (java ? waiting->serial == java->serial : waiting->asked_ns < before_ns)
            finish(stack_requests, waiting, java);
        else
            stack_requests->waiting.items[kept++] = *waiting;
    }
    stack_requests->waiting.count = kept;
}

void stack_requests__answer(struct stack_requests *stack_requests, const struct java_stack *stack)
{
    finish_some(stack_requests, stack, 0);
}

void stack_requests__expire(struct stack_requests *stack_requests, uint64_t now_ns)
{
    finish_some(stack_requests, NULL, now_ns - TIMEOUT);
    if (now_ns - stack_requests->reported_ns < SECOND)
        return;
    process_sink__count_loss(stack_requests->emitter, LOSS_JAVA_STACK_STALE, stack_requests->moved_on);
    process_sink__count_loss(stack_requests->emitter, LOSS_JAVA_STACK_TIMEOUT, stack_requests->unanswered);
    stack_requests->moved_on = stack_requests->unanswered = 0;
    stack_requests->reported_ns = now_ns;
}

void stack_requests__free(struct stack_requests *stack_requests)
{
    if (!stack_requests)
        return;
    stack_requests__expire(stack_requests, UINT64_MAX);
    array__free(&stack_requests->waiting);
    array__free(&stack_requests->frames);
    free(stack_requests);
}
