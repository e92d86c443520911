// The native half of Shop.java.
#include <jni.h>
#include <stdint.h>
#include <sys/random.h>

static __attribute__((noinline)) uint32_t checksum(uint64_t cents)
{
    uint32_t sum = 0;
    for (int round = 0; round < 12000; round++)
        sum = (sum ^ (uint32_t)(cents >> (round & 31))) * 16777619;
    return sum;
}

JNIEXPORT jint JNICALL Java_Shop_00024Receipts_sign(JNIEnv *env, jclass receipts, jlong cents)
{
    jmethodID send = (*env)->GetStaticMethodID(env, receipts, "send", "(I)I");
    jint sent = (*env)->CallStaticIntMethod(env, receipts, send, (jint)checksum(cents));
    return (*env)->ExceptionCheck(env) ? 0 : sent;
}

JNIEXPORT jint JNICALL Java_Shop_00024Receipts_stamp(JNIEnv *env, jclass receipts)
{
    (void)env;
    (void)receipts;
    jint noise[2048];
    return getrandom(noise, sizeof(noise), 0) > 0 ? noise[0] : 0;
}
