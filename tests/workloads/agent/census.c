// A second agent: counts the JNI local references of all threads, and with the option "sampler" takes the JVM's one
// allocation sampler.
#include <jvmti.h>
#include <string.h>

JNIEXPORT jint JNICALL Java_Census_localReferences(JNIEnv *jni, jclass class);

static jvmtiEnv *jvmti;

static jint JNICALL count(jvmtiHeapReferenceKind kind, __attribute__((unused)) const jvmtiHeapReferenceInfo *info,
                          __attribute__((unused)) jlong class_tag, __attribute__((unused)) jlong referrer_class_tag,
                          __attribute__((unused)) jlong size, __attribute__((unused)) jlong *tag,
                          __attribute__((unused)) jlong *referrer_tag, __attribute__((unused)) jint length, void *total)
{
    *(jint *)total += kind == JVMTI_HEAP_REFERENCE_JNI_LOCAL;
    return 0;
}

JNIEXPORT jint JNICALL Java_Census_localReferences(__attribute__((unused)) JNIEnv *jni,
                                                   __attribute__((unused)) jclass class)
{
    jint total = 0;
    jvmtiHeapCallbacks callbacks = { .heap_reference_callback = count };
    return (*jvmti)->FollowReferences(jvmti, 0, NULL, NULL, &callbacks, &total) == JVMTI_ERROR_NONE ? total : -1;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, __attribute__((unused)) void *reserved)
{
    jvmtiCapabilities wanted = { .can_tag_objects = 1 };
    wanted.can_generate_sampled_object_alloc_events = options && strcmp(options, "sampler") == 0;
    if ((*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) != JNI_OK)
        return JNI_ERR;
    return (*jvmti)->AddCapabilities(jvmti, &wanted) == JVMTI_ERROR_NONE ? JNI_OK : JNI_ERR;
}
