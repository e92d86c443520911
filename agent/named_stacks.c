#include "agent/named_stacks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/callback_guard.h"
#include "agent/hotspot.h"

#define MAX_FRAME_BYTES (sizeof(int32_t) + 1 + 2 * (sizeof(uint16_t) + WIRE_MAX_NAME))
#define MAX_STACK_BYTES (WIRE_MAX_RECORD_BYTES - 2 * MAX_FRAME_BYTES) // leaves room for the rest of a record
#define DEFAULT_THROWABLE_DEPTH 1024
#define LOCAL_REFERENCES 8

static bool can_read;
static uint32_t throwable_depth; // at which the JVM silently truncates a Throwable's stack; 0 for no limit

bool named_stacks__start(JNIEnv *jni)
{
    const uint32_t *flag = hotspot__flag("MaxJavaStackTraceDepth");
    throwable_depth = flag ? *flag : DEFAULT_THROWABLE_DEPTH;
    can_read = java.element_class && java.element_method && java.element_line;

    // A class whose initializer overflows the stack stays unusable for good. So initialize the classes behind
    // getStackTrace here, and not on an application thread that may have little stack left.
    jthread self;
    if (JVMTI_GET(self, GetCurrentThread, &self))
        JNI(CallNonvirtualObjectMethod, self, java.thread, java.thread_stack);
    jvm__threw(jni);
    return can_read;
}

static bool has(JNIEnv *jni, jobject element, jfieldID field)
{
    return field && JNI(GetObjectField, element, field) != NULL;
}

static bool add_frame(JNIEnv *jni, jobject element, struct record_builder *frames)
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
        record_builder__bytes(frames, &line, sizeof(line));
        record_builder__class(frames, (struct class_name){ (char *)class_text, bootstrap });
        record_builder__text(frames, method_text);
        JNI(ReleaseStringUTFChars, method, method_text);
    }
    if (class_text)
        JNI(ReleaseStringUTFChars, class, class_text);
    return method_text != NULL;
}

struct named_stack named_stack__of(JNIEnv *jni, jobjectArray elements)
{
    uint32_t depth = JNI(GetArrayLength, elements);
    size_t room = MIN(depth * MAX_FRAME_BYTES, MAX_STACK_BYTES);
    struct named_stack stack = { .bytes = depth ? malloc(room) : NULL };
    struct record_builder frames = { stack.bytes, stack.bytes };
    while (stack.bytes && stack.depth < MIN(depth, request.max_frames) && stack.size + MAX_FRAME_BYTES <= room &&
           JNI(PushLocalFrame, LOCAL_REFERENCES) == JNI_OK) {
        jobject element = JNI(GetObjectArrayElement, elements, (jsize)stack.depth);
        bool added = !jvm__threw(jni) && element && add_frame(jni, element, &frames);
        JNI(PopLocalFrame, NULL);
        if (!added)
            break;
        stack.depth++;
        stack.size = frames.at - frames.start;
    }
    jvm__threw(jni);
    stack.truncated = stack.depth < depth;
    return stack;
}

// No constructor runs, since Flight Recorder and other tools count exceptions there.
static jobjectArray take_elements(JNIEnv *jni)
{
    jobject throwable = JNI(AllocObject, java.throwable);
    if (jvm__threw(jni) || !throwable)
        return NULL;
    JNI(CallNonvirtualObjectMethod, throwable, java.throwable, java.fill_in_stack, 0);
    if (jvm__threw(jni))
        return NULL;
    jobjectArray elements = JNI(CallNonvirtualObjectMethod, throwable, java.throwable, java.throwable_stack);
    return jvm__threw(jni) ? NULL : elements;
}

struct named_stack named_stack__take(JNIEnv *jni)
{
    struct named_stack stack = { 0 };
    if (can_read && java.fill_in_stack && java.throwable_stack && JNI(PushLocalFrame, LOCAL_REFERENCES) == JNI_OK) {
        jobjectArray elements = take_elements(jni);
        if (elements)
            stack = named_stack__of(jni, elements);
        stack.truncated |= stack.depth == throwable_depth;
        JNI(PopLocalFrame, NULL);
    }
    jvm__threw(jni);
    return stack;
}
