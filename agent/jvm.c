#include "agent/jvm.h"

#define STACK_BYTES (1 << 20) // musl's default is 128 KB

jvmtiEnv *jvmti;
struct java_ids java;

static uint64_t enabled_events; // a bit for each event

int jvm__release(void)
{
    jint version = 0;
    return JVMTI(GetVersionNumber, &version) ? (version & JVMTI_VERSION_MASK_MAJOR) >> JVMTI_VERSION_SHIFT_MAJOR : 0;
}

// The new thread inherits the signal mask of the calling Java thread, which is the mask that the JVM needs it to have.
bool jvm__start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool started = pthread_create(thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

bool jvm__threw(JNIEnv *jni)
{
    if (!JNI(ExceptionCheck))
        return false;
    JNI(ExceptionClear);
    return true;
}

jclass jvm__find_class(JNIEnv *jni, const char *name)
{
    jclass class = JNI(FindClass, name);
    return jvm__threw(jni) ? NULL : class;
}

static jclass keep_class(JNIEnv *jni, jclass kept, const char *name)
{
    jclass local = kept ? NULL : jvm__find_class(jni, name);
    return local ? JNI(NewGlobalRef, local) : kept;
}

static jmethodID method(JNIEnv *jni, jclass class, const char *name, const char *descriptor)
{
    jmethodID id = JNI(GetMethodID, class, name, descriptor);
    return jvm__threw(jni) ? NULL : id;
}

static jfieldID field(JNIEnv *jni, jclass class, const char *name, const char *descriptor)
{
    jfieldID id = class ? JNI(GetFieldID, class, name, descriptor) : NULL;
    return jvm__threw(jni) ? NULL : id;
}

static void cache_fields(JNIEnv *jni)
{
    java.thread_id_field = field(jni, java.thread, "tid", "J");
    java.thread_address = field(jni, java.thread, "eetop", "J");
    java.thread_name = field(jni, java.thread, "name", "Ljava/lang/String;");
    java.park_blocker = field(jni, java.thread, "parkBlocker", "Ljava/lang/Object;");
    java.owner = field(jni, java.ownable, "exclusiveOwnerThread", "Ljava/lang/Thread;");
    java.redefinitions = field(jni, java.class_class, "classRedefinedCount", "I");

    jclass element = jvm__find_class(jni, "java/lang/StackTraceElement");
    java.element_class = field(jni, element, "declaringClass", "Ljava/lang/String;");
    java.element_method = field(jni, element, "methodName", "Ljava/lang/String;");
    java.element_line = field(jni, element, "lineNumber", "I");
    java.element_module = field(jni, element, "moduleName", "Ljava/lang/String;");
    java.element_loader = field(jni, element, "classLoaderName", "Ljava/lang/String;");
}

static bool cache_methods(JNIEnv *jni)
{
    java.thread_id = method(jni, java.thread, "getId", "()J");
    java.thread_stack = method(jni, java.thread, "getStackTrace", "()[Ljava/lang/StackTraceElement;");
    java.thread_new = method(jni, java.thread, "<init>", "(Ljava/lang/String;)V");
    java.fill_in_stack = method(jni, java.throwable, "fillInStackTrace", "(I)Ljava/lang/Throwable;");
    java.throwable_stack = method(jni, java.throwable, "getStackTrace", "()[Ljava/lang/StackTraceElement;");
    java.total_memory = method(jni, java.runtime, "totalMemory", "()J");
    java.free_memory = method(jni, java.runtime, "freeMemory", "()J");
    java.add_hook = method(jni, java.runtime, "addShutdownHook", "(Ljava/lang/Thread;)V");
    java.remove_hook = method(jni, java.runtime, "removeShutdownHook", "(Ljava/lang/Thread;)Z");
    java.runtime_get = JNI(GetStaticMethodID, java.runtime, "getRuntime", "()Ljava/lang/Runtime;");
    return !jvm__threw(jni) && java.thread_id && java.thread_stack && java.thread_new && java.total_memory &&
           java.free_memory && java.add_hook && java.remove_hook;
}

bool jvm__cache_ids(JNIEnv *jni)
{
    static bool cached;
    if (cached)
        return true;
    java.object = keep_class(jni, java.object, "java/lang/Object");
    java.thread = keep_class(jni, java.thread, "java/lang/Thread");
    java.runtime = keep_class(jni, java.runtime, "java/lang/Runtime");
    java.class_class = keep_class(jni, java.class_class, "java/lang/Class");
    java.throwable = keep_class(jni, java.throwable, "java/lang/Throwable");
    java.ownable = keep_class(jni, java.ownable, "java/util/concurrent/locks/AbstractOwnableSynchronizer");
    java.virtual_thread = keep_class(jni, java.virtual_thread, "java/lang/BaseVirtualThread");
    if (!java.object || !java.thread || !java.runtime || !java.class_class || !java.throwable || !java.ownable)
        return false;
    cache_fields(jni);
    cached = cache_methods(jni);
    return cached;
}

uint64_t jvm__thread_id(JNIEnv *jni, jthread thread)
{
    if (java.thread_id_field) // spares the application's threads a call into Java
        return JNI(GetLongField, thread, java.thread_id_field);
    jlong id = JNI(CallNonvirtualLongMethod, thread, java.thread, java.thread_id);
    return jvm__threw(jni) ? 0 : id;
}

uint64_t jvm__thread_address(JNIEnv *jni, jthread thread)
{
    return java.thread_address ? JNI(GetLongField, thread, java.thread_address) : 0;
}

bool jvm__enable_event(jvmtiEvent event)
{
    enabled_events |= 1ULL << (event - JVMTI_MIN_EVENT_TYPE_VAL);
    return JVMTI(SetEventNotificationMode, JVMTI_ENABLE, event, NULL);
}

void jvm__disable_events(void)
{
    for (; enabled_events; enabled_events &= enabled_events - 1)
        JVMTI_ERROR_IN(jvmti, SetEventNotificationMode, JVMTI_DISABLE,
                       JVMTI_MIN_EVENT_TYPE_VAL + __builtin_ctzll(enabled_events), NULL);
}

struct class_name jvm__class_name(JNIEnv *jni, jclass class)
{
    struct class_name name = { 0 };
    jobject loader = NULL;
    if (!jvmti_call__is_valid_ref(class) || !JVMTI_GET(name.signature, GetClassSignature, class, &name.signature, NULL))
        return name;
    if (JVMTI(GetClassLoader, class, &loader)) {
        name.bootstrap = loader == NULL;
        if (jvmti_call__is_valid_ref(loader))
            JNI(DeleteLocalRef, loader);
    }
    return name;
}
