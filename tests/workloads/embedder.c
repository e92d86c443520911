// Runs a Java class on a second thread, and ends the first when it has read a line: embedder CLASS OPTION...
#include <jni.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { OPTIONS_MOST = 8 };

static void *run_java(void *arguments)
{
    char **words = (char **)arguments;
    JavaVMOption options[OPTIONS_MOST] = { 0 };
    JavaVMInitArgs settings = { .version = JNI_VERSION_1_8, .options = options };
    for (; settings.nOptions < OPTIONS_MOST && words[1 + settings.nOptions]; settings.nOptions++)
        options[settings.nOptions].optionString = words[1 + settings.nOptions];

    JavaVM *vm;
    JNIEnv *jni;
    if (JNI_CreateJavaVM(&vm, (void **)&jni, &settings) != JNI_OK)
        exit(EXIT_FAILURE);
    jclass class = (*jni)->FindClass(jni, words[0]);
    (*jni)->CallStaticVoidMethod(jni, class, (*jni)->GetStaticMethodID(jni, class, "main", "([Ljava/lang/String;)V"),
                                 NULL);
    return NULL;
}

int main(__attribute__((unused)) int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_java, (void *)(argv + 1));
    getchar();
    pthread_exit(NULL);
}
