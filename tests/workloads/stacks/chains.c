// The native half of Chains.java. Loaded as an agent too, it writes down the JVM's own account of inlining.
#include <fcntl.h>
#include <jvmti.h>
#include <jvmticmlr.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WARM_TURNS 2000000
#define MOST_FRAMES 64

JNIEXPORT jlong JNICALL Java_Chains_callBack(JNIEnv *jni, jclass chains);
JNIEXPORT jlong JNICALL Java_Chains_readZeros(JNIEnv *jni, jclass chains);
JNIEXPORT void JNICALL Java_Chains_redefine(JNIEnv *jni, jclass chains, jclass redefined, jbyteArray bytes);
JNIEXPORT jlong JNICALL Java_Chains_printStackAndSpin(JNIEnv *jni, jclass chains, jlong turn);

static FILE *inlining;

static jvmtiEnv *new_jvmti(JavaVM *vm, jvmtiCapabilities capabilities)
{
    jvmtiEnv *jvmti;
    if ((*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) || (*jvmti)->AddCapabilities(jvmti, &capabilities))
        abort();
    return jvmti;
}

static JavaVM *vm_of(JNIEnv *jni)
{
    JavaVM *vm;
    (*jni)->GetJavaVM(jni, &vm);
    return vm;
}

JNIEXPORT jlong JNICALL Java_Chains_callBack(JNIEnv *jni, jclass chains)
{
    return (*jni)->CallStaticLongMethod(jni, chains, (*jni)->GetStaticMethodID(jni, chains, "calledBack", "()J")) + 1;
}

JNIEXPORT jlong JNICALL Java_Chains_readZeros(__attribute__((unused)) JNIEnv *jni,
                                              __attribute__((unused)) jclass chains)
{
    static char bytes[1 << 16];
    static int zeros;
    if (!zeros)
        zeros = open("/dev/zero", O_RDONLY);
    return read(zeros, bytes, sizeof(bytes)) + 1;
}

JNIEXPORT void JNICALL Java_Chains_redefine(JNIEnv *jni, __attribute__((unused)) jclass chains, jclass redefined,
                                            jbyteArray bytes)
{
    static jvmtiEnv *jvmti;
    if (!jvmti)
        jvmti = new_jvmti(vm_of(jni), (jvmtiCapabilities){ .can_redefine_classes = 1 });
    jbyte *elements = (*jni)->GetByteArrayElements(jni, bytes, NULL);
    jvmtiClassDefinition definition = { redefined, (*jni)->GetArrayLength(jni, bytes), (unsigned char *)elements };
    if ((*jvmti)->RedefineClasses(jvmti, 1, &definition))
        abort();
    (*jni)->ReleaseByteArrayElements(jni, bytes, elements, JNI_ABORT);
}

// Prints "LClass; name descriptor bci".
static void print_frame(jvmtiEnv *jvmti, FILE *out, jmethodID method, jlocation bci)
{
    jclass holder;
    char *texts[3];
    if ((*jvmti)->GetMethodDeclaringClass(jvmti, method, &holder) ||
        (*jvmti)->GetClassSignature(jvmti, holder, &texts[0], NULL) ||
        (*jvmti)->GetMethodName(jvmti, method, &texts[1], &texts[2], NULL))
        return;
    fprintf(out, "%s %s %s %ld", texts[0], texts[1], texts[2], bci < 0 ? 0 : bci);
    for (int i = 0; i < 3; i++)
        (*jvmti)->Deallocate(jvmti, (unsigned char *)texts[i]);
}

static int line_of(jvmtiEnv *jvmti, const jvmtiFrameInfo *frame)
{
    jint count, line = 0;
    jvmtiLineNumberEntry *table;
    if ((*jvmti)->GetLineNumberTable(jvmti, frame->method, &count, &table))
        return 0;
    for (int i = 0; i < count && table[i].start_location <= frame->location; i++)
        line = table[i].line_number;
    return line;
}

JNIEXPORT jlong JNICALL Java_Chains_printStackAndSpin(JNIEnv *jni, __attribute__((unused)) jclass chains, jlong turn)
{
    if (turn < WARM_TURNS)
        return turn;
    jvmtiEnv *jvmti = new_jvmti(vm_of(jni), (jvmtiCapabilities){ .can_get_line_numbers = 1 });
    jvmtiFrameInfo frames[MOST_FRAMES];
    jint count;
    (*jvmti)->GetStackTrace(jvmti, NULL, 0, MOST_FRAMES, frames, &count);
    for (int i = 0; i < count; i++) {
        print_frame(jvmti, stdout, frames[i].method, frames[i].location);
        printf(" %d\n", line_of(jvmti, &frames[i]));
    }
    puts("spinning");
    fflush(stdout);
    for (volatile jlong spins = 0;; spins++) {
    }
}

// A line for each pc: its frames, innermost first, between tabs.
static void JNICALL on_compiled(jvmtiEnv *jvmti, __attribute__((unused)) jmethodID method,
                                __attribute__((unused)) jint size, __attribute__((unused)) const void *code,
                                __attribute__((unused)) jint map_length,
                                __attribute__((unused)) const jvmtiAddrLocationMap *map, const void *records)
{
    const jvmtiCompiledMethodLoadInlineRecord *record = records;
    if (!record || record->header.kind != JVMTI_CMLR_INLINE_INFO)
        return;
    flockfile(inlining);
    for (const PCStackInfo *pc = record->pcinfo; pc < record->pcinfo + record->numpcs; pc++) {
        for (int i = 0; i < pc->numstackframes; i++) {
            print_frame(jvmti, inlining, pc->methods[i], pc->bcis[i]);
            fputc(i + 1 < pc->numstackframes ? '\t' : '\n', inlining);
        }
    }
    fflush(inlining);
    funlockfile(inlining);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *path, __attribute__((unused)) void *reserved)
{
    jvmtiEnv *jvmti = new_jvmti(vm, (jvmtiCapabilities){ .can_generate_compiled_method_load_events = 1 });
    jvmtiEventCallbacks callbacks = { .CompiledMethodLoad = on_compiled };
    inlining = fopen(path, "w");
    return !inlining || (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof(callbacks)) ||
           (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_COMPILED_METHOD_LOAD, NULL);
}
