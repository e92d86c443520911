// JNI and JVMTI helpers that the agent's modules share: cached ids, capabilities and events.
#pragma once

#include <pthread.h>

#include "agent/jvmti_call.h"

#define JNI(function, ...) ((*jni)->function(jni, ##__VA_ARGS__))

// All of these belong to classes that are never unloaded. Those marked optional are NULL if the JVM lacks them.
struct java_ids {
    jclass object, thread, runtime, class_class, throwable;
    jclass ownable;        // AbstractOwnableSynchronizer
    jclass virtual_thread; // optional
    jmethodID thread_id, thread_stack, thread_new;
    jmethodID fill_in_stack, throwable_stack; // optional
    jmethodID runtime_get, total_memory, free_memory, add_hook, remove_hook;
    jfieldID thread_id_field, thread_address, park_blocker, owner, redefinitions; // optional
    jfieldID thread_name;                                                         // optional
    jfieldID element_class, element_method, element_line;                         // optional, of StackTraceElement
    jfieldID element_module, element_loader;                                      // optional
};

extern struct java_ids java;

// Fills in `java`, once in the JVM's life. Only the agent's thread calls it, before any event is on, so the
// application's threads never race to cache an id.
bool jvm__cache_ids(JNIEnv *jni);

// The JDK's release, from 9 on. Less for an older one, or if the JVM does not say.
int jvm__release(void);
// A joinable thread that may run Java code.
bool jvm__start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument);

// Clears a pending exception, and says whether there was one.
bool jvm__threw(JNIEnv *jni);
// A local reference, or NULL.
jclass jvm__find_class(JNIEnv *jni, const char *name);
// The thread's Java id, ignoring any override of getId(). 0 on failure.
uint64_t jvm__thread_id(JNIEnv *jni, jthread thread);
// HotSpot's JavaThread for a platform thread; otherwise 0.
uint64_t jvm__thread_address(JNIEnv *jni, jthread thread);

#define CAPABILITY(name) (&(jvmtiCapabilities){ .name = 1 })

// Enables an event until jvm__disable_events.
bool jvm__enable_event(jvmtiEvent event);
// Disables all the events that jvm__enable_event has enabled.
void jvm__disable_events(void);

struct class_name {
    char *signature; // for jvmti_call__free
    bool bootstrap;
};

// The signature is NULL if the JVM would not tell it.
struct class_name jvm__class_name(JNIEnv *jni, jclass class);
