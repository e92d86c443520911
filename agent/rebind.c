// Nothing tells what a native method is bound to, but Unsafe.registerNatives hands its whole list to RegisterNatives.
// So the agent calls it while its own thread, and no other, has a JNI table in which that function only listens.
//
// From JDK 15, binding a method of the platform prints a warning unless the second frame on the stack is the bootstrap
// loader's (JDK-8238460). So the listener calls registerNatives once more, and binds from within that call.
#include "agent/rebind.h"

#include <string.h>

park_function *_Atomic jvm_park;

static struct {
    const struct JNINativeInterface_ *real;
    jmethodID register_natives;
    park_function *replacement;
    bool nested, bound;
} state;

static jint JNICALL listen_in(JNIEnv *jni, jclass unsafe, const JNINativeMethod *methods, jint count)
{
    for (const JNINativeMethod *method = methods; method < methods + count && !state.bound; method++) {
        if (strcmp(method->name, "park") != 0 || strcmp(method->signature, "(ZJ)V") != 0)
            continue;
        if (state.nested) {
            jvm_park = (park_function *)method->fnPtr;
            JNINativeMethod ours = { method->name, method->signature, (void *)state.replacement };
            state.bound = state.real->RegisterNatives(jni, unsafe, &ours, 1) == JNI_OK;
        } else {
            state.nested = true;
            JNI(CallStaticVoidMethod, unsafe, state.register_natives);
            state.nested = false;
        }
        jvm__threw(jni);
    }
    return JNI_OK;
}

bool rebind_park(JNIEnv *jni, park_function *replacement)
{
    if (state.bound)
        return true;
    jclass unsafe = jvm__find_class(jni, "jdk/internal/misc/Unsafe");
    if (!unsafe)
        unsafe = jvm__find_class(jni, "sun/misc/Unsafe");
    state.register_natives = unsafe ? JNI(GetStaticMethodID, unsafe, "registerNatives", "()V") : NULL;
    jniNativeInterface *copy;
    if (jvm__threw(jni) || !state.register_natives || !JVMTI_GET(copy, GetJNIFunctionTable, &copy))
        return false;

    state.replacement = replacement;
    state.real = *jni;
    copy->RegisterNatives = listen_in;
    *jni = copy;
    JNI(CallStaticVoidMethod, unsafe, state.register_natives);
    *jni = state.real;
    guard__free(copy);
    jvm__threw(jni);
    return state.bound;
}
