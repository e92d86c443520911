// Starts a JVM from a program that is not position-independent and takes malloc's address. The program's own PLT entry
// is then the address of malloc for the whole process, as it would be with an allocator that is linked in.
#include <jni.h>
#include <stdlib.h>

void *(*volatile allocate)(size_t);

int main(int count, char **arguments)
{
    allocate = malloc;
    JavaVMOption options[16];
    for (int i = 1; i < count; i++)
        options[i - 1].optionString = arguments[i];
    JavaVM *vm;
    JNIEnv *jni;
    if (JNI_CreateJavaVM(&vm, (void **)&jni, &(JavaVMInitArgs){ JNI_VERSION_1_8, count - 1, options, 0 }) != JNI_OK)
        return 1;
    jclass class = (*jni)->FindClass(jni, "Natives");
    (*jni)->CallStaticVoidMethod(jni, class, (*jni)->GetStaticMethodID(jni, class, "main", "([Ljava/lang/String;)V"),
                                 NULL);
    return 0;
}
