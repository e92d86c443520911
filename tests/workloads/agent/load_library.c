// Built against musl: loads a library with every symbol bound at once, and runs its Agent_OnAttach on a JVM that is
// not ready, as far as that goes.
#include <dlfcn.h>
#include <jni.h>
#include <stdio.h>

static jint JNICALL no_environment(__attribute__((unused)) JavaVM *vm, __attribute__((unused)) void **result,
                                   __attribute__((unused)) jint version)
{
    return JNI_EDETACHED;
}

int main(int count, char **arguments)
{
    void *library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    jint (*on_attach)(JavaVM *, char *, void *) = library ? dlsym(library, "Agent_OnAttach") : NULL;
    if (!on_attach) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    JavaVM vm = &(struct JNIInvokeInterface_){ .GetEnv = no_environment };
    printf("%d\n", on_attach(&vm, NULL, NULL));
    return 0;
}
