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

// The collector counts the questions that get no answer.
static void answer(JNIEnv *jni, struct wire_question question)
{
    struct wire_java_stack head = { .serial = question.serial, .answer = WIRE_THREAD_UNKNOWN };
    struct named_stack stack = { 0 };
    if (JNI(PushLocalFrame, 8) == JNI_OK) {
        head.answer = take_stack(jni, question.tid, &stack);
        JNI(PopLocalFrame, NULL);
    }
    jvm__threw(jni);
    head.depth = stack.depth;
    head.truncated = stack.truncated;

    struct draft draft;
    channel__lock();
    if (draft__begin(&draft, WIRE_JAVA_STACK, sizeof(head) + stack.size)) {
        draft__head(&draft, &head, sizeof(head));
        if (stack.bytes)
            draft__bytes(&draft, stack.bytes, stack.size);
        draft__commit(&draft);
    }
    channel__unlock();
    free(stack.bytes);
}

void java_stacks__answer(JNIEnv *jni)
{
    uint32_t asked = channel->asked;
    if (asked - answered > WIRE_QUESTIONS)
        answered = asked - WIRE_QUESTIONS;
    for (; answered != asked; answered++)
        answer(jni, channel->questions[answered % WIRE_QUESTIONS]);
}
