// Loads the agent that its option names, and gives it a JVMTI as bad as any that is known, and worse:
//
// - One call in FAULT_RATE fails, or succeeds with a result of NULL or -1, or without touching its result.
// - jmethodIDs are its own. One is given to another method as soon as its class has gone, as OpenJ9 does, and the
//   process aborts if it is given an id that was not on the calling thread's last stack.
#include <dlfcn.h>
#include <jvmti.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define FAULT_RATE 13
#define IDS 4096
#define MINUS_ONE ((void *)-1)

struct id {
    jmethodID real;
    jweak class;
};

static JavaVM *real_vm;
static struct JNIInvokeInterface_ invoker;
static JavaVM faulty_vm = &invoker;
static struct jvmtiInterface_1_ real, faulty;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct id ids[IDS];
static size_t id_count;
static __thread char on_stack[IDS];
static atomic_uint faults, reuses;

// Returns from the wrapper, sometimes. `result` may be NULL.
#define MAYBE_FAIL(result)                                          \
    do {                                                            \
        long dice = random();                                       \
        if (dice % FAULT_RATE != 0)                                 \
            break;                                                  \
        faults++;                                                   \
        int kind = (int)(dice / FAULT_RATE % 4);                    \
        if (kind < 3 && (result))                                   \
            *(void **)(result) = kind < 2 ? MINUS_ONE : NULL;       \
        return kind == 0 ? JVMTI_ERROR_INTERNAL : JVMTI_ERROR_NONE; \
    } while (0)

static jmethodID disguise(jvmtiEnv *env, JNIEnv *jni, jmethodID method)
{
    size_t index = 0;
    while (index < id_count && (ids[index].real != method || (*jni)->IsSameObject(jni, ids[index].class, NULL)))
        index++;
    if (index == id_count) {
        for (index = 0; index < id_count && !(*jni)->IsSameObject(jni, ids[index].class, NULL);)
            index++;
        if (index < id_count) {
            reuses++;
            (*jni)->DeleteWeakGlobalRef(jni, ids[index].class);
        } else if (id_count++ == IDS) {
            abort();
        }
        jclass class;
        real.GetMethodDeclaringClass(env, method, &class);
        ids[index] = (struct id){ method, (*jni)->NewWeakGlobalRef(jni, class) };
        (*jni)->DeleteLocalRef(jni, class);
    }
    on_stack[index] = 1;
    return (jmethodID)&ids[index];
}

static jmethodID reveal(jmethodID id)
{
    size_t index = ((uintptr_t)id - (uintptr_t)ids) / sizeof(ids[0]);
    if (index >= IDS || !on_stack[index]) {
        fprintf(stderr, "faulty JVMTI: given %p, which is not pinned\n", (void *)id);
        abort();
    }
    return ids[index].real;
}

static jvmtiError JNICALL get_stack_trace(jvmtiEnv *env, jthread thread, jint start, jint most, jvmtiFrameInfo *frames,
                                          jint *count)
{
    MAYBE_FAIL((void *)NULL);
    JNIEnv *jni;
    (*real_vm)->GetEnv(real_vm, (void **)&jni, JNI_VERSION_1_6);
    jvmtiError error = real.GetStackTrace(env, thread, start, most, frames, count);
    for (size_t i = 0; i < IDS; i++)
        on_stack[i] = 0;
    pthread_mutex_lock(&lock);
    for (jint i = 0; !error && i < *count; i++)
        frames[i].method = random() % 100 ? disguise(env, jni, frames[i].method) : random() % 2 ? MINUS_ONE : NULL;
    pthread_mutex_unlock(&lock);
    return error;
}

#define WRAPPER(function, result, parameters, ...)         \
    static jvmtiError JNICALL faulty_##function parameters \
    {                                                      \
        MAYBE_FAIL(result);                                \
        return real.function(env, __VA_ARGS__);            \
    }

// clang-format off
WRAPPER(GetMethodDeclaringClass, class, (jvmtiEnv *env, jmethodID id, jclass *class), reveal(id), class)
WRAPPER(GetMethodName, name ? name : type, (jvmtiEnv *env, jmethodID id, char **name, char **type, char **generic),
        reveal(id), name, type, generic)
WRAPPER(GetLineNumberTable, lines, (jvmtiEnv *env, jmethodID id, jint *count, jvmtiLineNumberEntry **lines),
        reveal(id), count, lines)
WRAPPER(GetClassSignature, name, (jvmtiEnv *env, jclass class, char **name, char **generic), class, name, generic)
WRAPPER(GetClassLoader, loader, (jvmtiEnv *env, jclass class, jobject *loader), class, loader)
WRAPPER(GetThreadInfo, &info->name, (jvmtiEnv *env, jthread thread, jvmtiThreadInfo *info), thread, info)
WRAPPER(GetAllThreads, threads, (jvmtiEnv *env, jint *count, jthread **threads), count, threads)
WRAPPER(GetCurrentThread, thread, (jvmtiEnv *env, jthread *thread), thread)
WRAPPER(GetThreadLocalStorage, data, (jvmtiEnv *env, jthread thread, void **data), thread, data)
WRAPPER(GetThreadCpuTime, time, (jvmtiEnv *env, jthread thread, jlong *time), thread, time)
WRAPPER(GetLoadedClasses, classes, (jvmtiEnv *env, jint *count, jclass **classes), count, classes)
WRAPPER(GetClassFields, fields, (jvmtiEnv *env, jclass class, jint *count, jfieldID **fields), class, count, fields)
WRAPPER(GetImplementedInterfaces, all, (jvmtiEnv *env, jclass class, jint *count, jclass **all), class, count, all)
WRAPPER(GetFieldName, name, (jvmtiEnv *env, jclass class, jfieldID field, char **name, char **type, char **generic),
        class, field, name, type, generic)
// clang-format on

static jint JNICALL get_env(__attribute__((unused)) JavaVM *vm, void **result, jint version)
{
    jint failure = (*real_vm)->GetEnv(real_vm, result, version);
    if (failure || (version & JVMTI_VERSION_MASK_INTERFACE_TYPE) != JVMTI_VERSION_INTERFACE_JVMTI)
        return failure;
    jvmtiEnv *env = *result;
    if (!real.GetStackTrace) {
        faulty = real = **env;
        faulty.GetStackTrace = get_stack_trace;
#define USE(function) faulty.function = faulty_##function
        USE(GetMethodDeclaringClass);
        USE(GetMethodName);
        USE(GetLineNumberTable);
        USE(GetClassSignature);
        USE(GetClassLoader);
        USE(GetThreadInfo);
        USE(GetAllThreads);
        USE(GetCurrentThread);
        USE(GetThreadLocalStorage);
        USE(GetThreadCpuTime);
        USE(GetLoadedClasses);
        USE(GetClassFields);
        USE(GetImplementedInterfaces);
        USE(GetFieldName);
    }
    *env = &faulty;
    return JNI_OK;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, __attribute__((unused)) void *reserved)
{
    void *agent = dlopen(options, RTLD_NOW);
    jint (*on_load)(JavaVM *, char *, void *) = agent ? dlsym(agent, "Agent_OnLoad") : NULL;
    real_vm = vm;
    invoker = **vm;
    invoker.GetEnv = get_env;
    return on_load ? on_load(&faulty_vm, NULL, NULL) : JNI_ERR;
}

JNIEXPORT void JNICALL Agent_OnUnload(__attribute__((unused)) JavaVM *vm)
{
    printf("faulty JVMTI: %u faults, %u ids reused\n", faults, reuses);
}
