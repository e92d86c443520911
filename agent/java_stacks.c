// Nothing pins the classes on another thread's stack, so its jmethodIDs are not safe to use. Thread.getStackTrace
// gives names instead, though without descriptors.
#include "agent/java_stacks.h"

#include <stdlib.h>
#include <string.h>

#include "agent/channel.h"
#include "agent/gate.h"
#include "agent/threads.h"

#define FRAME_MOST_BYTES (sizeof(int32_t) + 1 + 2 * (sizeof(uint16_t) + WIRE_NAME_MOST))

// An answer is put together outside the lock, since that takes calls into the JVM.
struct answer {
    uint32_t tid;
    struct wire_java_stack head;
    struct draft frames;
};

static uint32_t answered;

bool java_stacks__start(void)
{
    answered = channel->asked;
    return java.element_class && java.element_method && java.element_line;
}

static bool has(JNIEnv *jni, jobject element, jfieldID field)
{
    return field && JNI(GetObjectField, element, field) != NULL;
}

static bool add_frame(JNIEnv *jni, jobject element, struct draft *frames)
{
    jstring class = JNI(GetObjectField, element, java.element_class);
    jstring method = JNI(GetObjectField, element, java.element_method);
    const char *class_text = class && method ? JNI(GetStringUTFChars, class, NULL) : NULL;
    const char *method_text = class_text ? JNI(GetStringUTFChars, method, NULL) : NULL;
    if (method_text) {
        // Of the loaders with named modules, only the bootstrap loader has no name.
        bool bootstrap = java.element_module
                             ? has(jni, element, java.element_module) && !has(jni, element, java.element_loader)
                             : strncmp(class_text, "java.", strlen("java.")) == 0;
        int32_t line = JNI(GetIntField, element, java.element_line);
        draft__bytes(frames, &line, sizeof(line));
        draft__class(frames, (struct class_name){ (char *)class_text, bootstrap });
        draft__text(frames, method_text);
        JNI(ReleaseStringUTFChars, method, method_text);
    }
    if (class_text)
        JNI(ReleaseStringUTFChars, class, class_text);
    return method_text != NULL;
}

static bool is_runnable(jthread thread)
{
    jint state = 0;
    return JVMTI(GetThreadState, thread, &state) && state & JVMTI_THREAD_STATE_RUNNABLE;
}

static void take_stack(JNIEnv *jni, struct answer *answer)
{
    jthread thread = threads__find(jni, answer->tid);
    if (!thread)
        return;
    bool runnable = is_runnable(thread);
    jobjectArray elements = JNI(CallNonvirtualObjectMethod, thread, java.thread, java.thread_stack);
    if (jvm__threw(jni) || !elements)
        return;
    runnable &= is_runnable(thread);

    struct wire_java_stack *head = &answer->head;
    uint32_t depth = JNI(GetArrayLength, elements);
    const char *full = answer->frames.start + WIRE_RECORD_MOST_BYTES - sizeof(*head) - FRAME_MOST_BYTES;
    while (head->depth < depth && head->depth < request.most_frames && answer->frames.at < full &&
           JNI(PushLocalFrame, 8) == JNI_OK) {
        jobject element = JNI(GetObjectArrayElement, elements, (jsize)head->depth);
        bool added = !jvm__threw(jni) && element && add_frame(jni, element, &answer->frames);
        JNI(PopLocalFrame, NULL);
        if (!added)
            break;
        head->depth++;
    }
    head->truncated = head->depth < depth;
    if (head->depth > 0)
        head->answer = runnable ? WIRE_THREAD_RUNNABLE : WIRE_THREAD_WAITING;
}

// The collector counts the questions that get no answer.
static void answer_one(JNIEnv *jni, struct wire_question question, char *scratch)
{
    struct answer answer = {
        .tid = question.tid,
        .head = { .serial = question.serial, .answer = WIRE_THREAD_UNKNOWN },
        .frames = { scratch, scratch },
    };
    if (JNI(PushLocalFrame, 8) == JNI_OK) {
        take_stack(jni, &answer);
        JNI(PopLocalFrame, NULL);
    }
    jvm__threw(jni);

    size_t size = answer.frames.at - scratch;
    struct draft draft;
    channel__lock();
    if (draft__begin(&draft, WIRE_JAVA_STACK, sizeof(answer.head) + size)) {
        draft__head(&draft, &answer.head, sizeof(answer.head));
        draft__bytes(&draft, scratch, size);
        draft__commit(&draft);
    }
    channel__unlock();
}

void java_stacks__answer(JNIEnv *jni)
{
    uint32_t asked = channel->asked;
    if (asked - answered > WIRE_QUESTIONS)
        answered = asked - WIRE_QUESTIONS;
    char *scratch = answered != asked ? malloc(WIRE_RECORD_MOST_BYTES) : NULL;
    for (; scratch && answered != asked; answered++)
        answer_one(jni, channel->questions[answered % WIRE_QUESTIONS], scratch);
    free(scratch);
}
