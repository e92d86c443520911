// Makes GetStackTrace leave out the outermost frame for every agent, as a JVM might whose frames weft misreads.
#include <jvmti.h>

static jvmtiError(JNICALL *real)(jvmtiEnv *, jthread, jint, jint, jvmtiFrameInfo *, jint *);

static jvmtiError JNICALL shallow(jvmtiEnv *env, jthread thread, jint start, jint most, jvmtiFrameInfo *frames,
                                  jint *count)
{
    jvmtiError error = real(env, thread, start, most, frames, count);
    if (!error && *count > 1)
        --*count;
    return error;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, __attribute__((unused)) char *options,
                                    __attribute__((unused)) void *reserved)
{
    jvmtiEnv *env;
    if ((*vm)->GetEnv(vm, (void **)&env, JVMTI_VERSION_1_2) != JNI_OK)
        return JNI_ERR;
    struct jvmtiInterface_1_ *functions = (struct jvmtiInterface_1_ *)*env;
    real = functions->GetStackTrace;
    functions->GetStackTrace = shallow;
    return JNI_OK;
}
