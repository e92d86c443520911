// No API tells which function a native method is bound to, but Unsafe.registerNatives passes its whole list to
// RegisterNatives. So the agent calls it while its own thread, and no other, has a JNI function table in which
// RegisterNatives is intercepted.
//
// From JDK 15, binding a method of the platform prints a warning unless the second frame on the stack is the bootstrap
// loader's (JDK-8238460). So the interceptor calls registerNatives once more, and binds from within that call.
//
// Other profilers bind the same method, and bind the JVM's function again when they stop. The NativeMethodBind event
// lets an agent redirect each binding, so the hook stays in front and calls whatever was bound last.
//
// An agent of another build of weft does the same, so two hooks could end up calling each other without end. When the
// other hook stays in front of this one, this one calls the JVM's function. So does a call that comes back round.
#include "agent/park_hook.h"

#include <dlfcn.h>
#include <string.h>

#include "agent/hotspot.h"

#define FIRST_JDK_WITH_OPAQUE_IDS 26

static park_function *_Atomic next_park; // the function that was bound last
static park_function *_Atomic jvm_park;
static pthread_key_t parking_key; // set while the thread is inside next_park
static bool has_key;

static struct {
    const struct JNINativeInterface_ *real;
    jmethodID register_natives;
    park_function *handler;
    park_function *present; // the function that the hook is about to replace, or NULL for the JVM's own
    bool nested, bound;
    _Atomic jmethodID guarded; // Unsafe.park, once NativeMethodBind is enabled
} state;

void park_hook__call_next(JNIEnv *jni, jobject unsafe, jboolean absolute, jlong time)
{
    pthread_setspecific(parking_key, &state);
    next_park(jni, unsafe, absolute, time);
    pthread_setspecific(parking_key, NULL);
}

static void JNICALL hook(JNIEnv *jni, jobject unsafe, jboolean absolute, jlong time)
{
    (pthread_getspecific(parking_key) ? jvm_park : state.handler)(jni, unsafe, absolute, time);
}

static jint JNICALL intercept_registration(JNIEnv *jni, jclass unsafe, const JNINativeMethod *methods, jint count)
{
    for (const JNINativeMethod *method = methods; method < methods + count && !state.bound; method++) {
        if (strcmp(method->name, "park") != 0 || strcmp(method->signature, "(ZJ)V") != 0)
            continue;
        if (state.nested) {
            jvm_park = (park_function *)method->fnPtr;
            next_park = state.present ? state.present : jvm_park;
            JNINativeMethod ours = { method->name, method->signature, (void *)hook };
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

void JNICALL park_hook__on_bind(__attribute__((unused)) jvmtiEnv *env, __attribute__((unused)) JNIEnv *jni,
                                __attribute__((unused)) jthread thread, jmethodID method, void *address,
                                void **new_address)
{
    if (!method || method != state.guarded || address == (void *)hook)
        return;
    next_park = (park_function *)address;
    *new_address = (void *)hook;
}

// The function that Unsafe.park is bound to now; NULL if that is this hook, or unknown. Up to JDK 25 a jmethodID points
// at HotSpot's pointer to the Method, and a native Method is followed by its function. Unsafe is never unloaded.
static park_function *present_binding(jmethodID park)
{
    int64_t method_bytes = hotspot__size("Method");
    if (method_bytes <= 0 || jvm__release() >= FIRST_JDK_WITH_OPAQUE_IDS)
        return NULL;
    void *function = *(void **)(*(char **)park + method_bytes);
    return function != (void *)hook && dladdr(function, &(Dl_info){ 0 }) ? (park_function *)function : NULL;
}

bool park_hook__install(JNIEnv *jni, park_function *handler)
{
    if (state.guarded)
        return true;
    if (!has_key && !(has_key = pthread_key_create(&parking_key, NULL) == 0))
        return false;
    state.bound = false;
    jclass unsafe = jvm__find_class(jni, "jdk/internal/misc/Unsafe");
    if (!unsafe)
        unsafe = jvm__find_class(jni, "sun/misc/Unsafe");
    state.register_natives = unsafe ? JNI(GetStaticMethodID, unsafe, "registerNatives", "()V") : NULL;
    jmethodID park = jvm__threw(jni) || !state.register_natives ? NULL : JNI(GetMethodID, unsafe, "park", "(ZJ)V");
    jniNativeInterface *copy;
    if (jvm__threw(jni) || !park || !JVMTI_GET(copy, GetJNIFunctionTable, &copy))
        return false;

    state.handler = handler;
    state.present = present_binding(park);
    state.real = *jni;
    copy->RegisterNatives = intercept_registration;
    *jni = copy;
    JNI(CallStaticVoidMethod, unsafe, state.register_natives);
    *jni = state.real;
    jvmti_call__free(copy);
    jvm__threw(jni);
    if (state.bound && present_binding(park)) // another hook has stayed in front, and now calls this one
        next_park = jvm_park;
    // The event stays on between sessions, as the binding does.
    if (state.bound && JVMTI(AddCapabilities, CAPABILITY(can_generate_native_method_bind_events)) &&
        JVMTI(SetEventNotificationMode, JVMTI_ENABLE, JVMTI_EVENT_NATIVE_METHOD_BIND, NULL))
        state.guarded = park;
    return state.bound;
}
