// Nothing pins the classes on another thread's stack, so its jmethodIDs are not safe to use. Thread.getStackTrace
// gives names instead, though without descriptors.
#include "agent/java_stacks.h"

#include <stdlib.h>

#include "agent/named_stacks.h"
#include "agent/threads.h"

static uint32_t answered;

void java_stacks__start(void)
{
    answered = channel->asked;
}

static bool is_runnable(jthread thread)
{
    jint state = 0;
    return JVMTI(GetThreadState, thread, &state) && state & JVMTI_THREAD_STATE_RUNNABLE;
}

static enum wire_answer take_stack(JNIEnv *jni, uint32_t tid, struct named_stack *stack)
{
    jthread thread = threads__find(jni, tid);
    if (!thread)
        return WIRE_THREAD_UNKNOWN;
    bool runnable = is_runnable(thread);
    jobjectArray elements = JNI(CallNonvirtualObjectMethod, thread, java.thread, java.thread_stack);
    if (jvm__threw(jni) || !elements)
        return WIRE_THREAD_UNKNOWN;
    runnable &= is_runnable(thread);
    *stack = named_stack__of(jni, elements);
    return !stack->depth ? WIRE_THREAD_UNKNOWN : runnable ? WIRE_THREAD_RUNNABLE : WIRE_THREAD_WAITING;
}

// If the ring is full the answer is dropped. weft counts the requests that get no answer.
static void answer(JNIEnv *jni, struct wire_stack_request stack_request)
{
    struct wire_java_stack head = { .serial = stack_request.serial, .answer = WIRE_THREAD_UNKNOWN };
    struct named_stack stack = { 0 };
    if (JNI(PushLocalFrame, 8) == JNI_OK) {
        head.answer = take_stack(jni, stack_request.tid, &stack);
        JNI(PopLocalFrame, NULL);
    }
    jvm__threw(jni);
    head.depth = stack.depth;
    head.truncated = stack.truncated;

    struct record_builder builder;
    ring_writer__lock();
    if (record_builder__begin(&builder, WIRE_JAVA_STACK, sizeof(head) + stack.size)) {
        record_builder__head(&builder, &head, sizeof(head));
        if (stack.bytes)
            record_builder__bytes(&builder, stack.bytes, stack.size);
        record_builder__commit(&builder);
    }
    ring_writer__unlock();
    free(stack.bytes);
}

void java_stacks__answer(JNIEnv *jni)
{
    uint32_t asked = channel->asked;
    if (asked - answered > WIRE_STACK_REQUESTS)
        answered = asked - WIRE_STACK_REQUESTS;
    for (; answered != asked; answered++)
        answer(jni, channel->stack_requests[answered % WIRE_STACK_REQUESTS]);
}
