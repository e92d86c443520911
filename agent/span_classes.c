#include "agent/span_classes.h"

#include <string.h>

#include "agent/callback_guard.h"
#include "agent/ring_writer.h"

#define PACKAGE "Lio/opentelemetry/"
#define AGENT_PREFIX PACKAGE "javaagent/shaded/"
#define STRING "Ljava/lang/String;"
#define ANY_OBJECT "L" // its class is checked when it is read
#define MAX_CLASSES 64
#define ACC_STATIC 8

static const struct {
    const char *name;
    bool is_static;
    struct {
        const char *name, *signature; // or its start
    } fields[MAX_ROLE_FIELDS];
} roles[ROLE_COUNT] = {
    [ROLE_STORAGE] = { "context/ThreadLocalContextStorage;",
                       true,
                       { { "THREAD_LOCAL_STORAGE", "Ljava/lang/ThreadLocal;" } } },
    [ROLE_CONTEXT] = { "context/ArrayBasedContext;", false, { { "entries", "[Ljava/lang/Object;" } } },
    [ROLE_SPAN_KEY] = { "api/trace/SpanContextKey;", true, { { "KEY", ANY_OBJECT } } },
    [ROLE_ROOT_KEY] = { "instrumentation/api/instrumenter/LocalRootSpan;", true, { { "KEY", ANY_OBJECT } } },
    [ROLE_RECORDING_SPAN] = { "sdk/trace/SdkSpan;",
                              false,
                              { { "context", ANY_OBJECT },
                                { "name", STRING },
                                { "parentSpanContext", ANY_OBJECT },
                                { "endEpochNanos", "J" } } },
    [ROLE_PROPAGATED_SPAN] = { "api/trace/PropagatedSpan;", false, { { "spanContext", ANY_OBJECT } } },
    [ROLE_IDS] = { "api/internal/AutoValue_ImmutableSpanContext;",
                   false,
                   { { "traceId", STRING }, { "spanId", STRING }, { "remote", "Z" }, { "valid", "Z" } } },
};

// The table only grows, under the ring's lock, so callbacks read it without one.
static struct library_class classes[MAX_CLASSES];
static _Atomic size_t class_count;
static _Atomic bool has_storage;
static _Atomic bool is_on; // the event is also enabled for copies of stacks

static bool skip(const char **text, const char *prefix)
{
    bool has_it = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += has_it ? strlen(prefix) : 0;
    return has_it;
}

// Returns false for any other class.
static bool find_role(const char *signature, struct library_class *found)
{
    found->is_of_agent = skip(&signature, AGENT_PREFIX);
    if (!skip(&signature, found->is_of_agent ? PACKAGE + 1 : PACKAGE) && !found->is_of_agent)
        return false;
    for (found->role = 0; found->role < ROLE_COUNT; found->role++) {
        if (strcmp(signature, roles[found->role].name) == 0)
            return true;
    }
    return false;
}

static void match_field(jclass class, jfieldID field, struct library_class *found)
{
    char *name = NULL, *signature = NULL;
    jint modifiers = 0;
    if (!JVMTI(GetFieldName, class, field, &name, &signature, NULL))
        return;
    bool fits = jvmti_call__is_valid_ref(name) && jvmti_call__is_valid_ref(signature) &&
                JVMTI(GetFieldModifiers, class, field, &modifiers) &&
                roles[found->role].is_static == !!(modifiers & ACC_STATIC);
    for (int i = 0; fits && i < MAX_ROLE_FIELDS && roles[found->role].fields[i].name; i++) {
        const char *rest = signature;
        if (strcmp(name, roles[found->role].fields[i].name) == 0 && skip(&rest, roles[found->role].fields[i].signature))
            found->fields[i] = field;
    }
    jvmti_call__free(name);
    jvmti_call__free(signature);
}

// JNI's GetFieldID would run the class's initializer.
static bool find_fields(jclass class, struct library_class *found)
{
    jint count = 0;
    jfieldID *fields;
    if (!JVMTI_GET(fields, GetClassFields, class, &count, &fields))
        return false;
    for (jint i = 0; i < count; i++)
        match_field(class, fields[i], found);
    jvmti_call__free(fields);
    for (int i = 0; i < MAX_ROLE_FIELDS; i++) {
        if (roles[found->role].fields[i].name && !found->fields[i])
            return false;
    }
    return true;
}

static void consider(JNIEnv *jni, jclass class)
{
    char *signature;
    struct library_class found = { 0 };
    jint status = 0;
    if (!jvmti_call__is_valid_ref(class) || !JVMTI_GET(signature, GetClassSignature, class, &signature, NULL))
        return;
    bool is_of_library = find_role(signature, &found);
    jvmti_call__free(signature);
    if (!is_of_library || !JVMTI(GetClassStatus, class, &status) || !(status & JVMTI_CLASS_STATUS_PREPARED))
        return;
    if (!find_fields(class, &found)) {
        channel->has_unknown_library = true;
        return;
    }
    if (JNI(ExceptionCheck))
        return;
    found.class = JNI(NewWeakGlobalRef, class);
    if (jvm__threw(jni) || !found.class)
        return;
    ring_writer__lock();
    bool has_room = class_count < MAX_CLASSES;
    if (has_room) {
        classes[class_count] = found;
        class_count++;
    }
    ring_writer__unlock();
    if (!has_room)
        JNI(DeleteWeakGlobalRef, found.class);
    else if (found.role == ROLE_STORAGE)
        has_storage = true;
}

void JNICALL span_classes__on_prepare(__attribute__((unused)) jvmtiEnv *env, JNIEnv *jni,
                                      __attribute__((unused)) jthread thread, jclass class)
{
    if (!is_on || !callback_guard__enter())
        return;
    consider(jni, class);
    callback_guard__leave();
}

void span_classes__start(JNIEnv *jni)
{
    jint count = 0;
    jclass *loaded;
    channel->has_unknown_library = false;
    is_on = true;
    if (!jvm__enable_event(JVMTI_EVENT_CLASS_PREPARE) || !JVMTI_GET(loaded, GetLoadedClasses, &count, &loaded))
        return;
    JNI(EnsureLocalCapacity, count); // or -Xcheck:jni would warn
    jvm__threw(jni);
    for (jint i = 0; i < count; i++) {
        consider(jni, loaded[i]);
        if (jvmti_call__is_valid_ref(loaded[i]))
            JNI(DeleteLocalRef, loaded[i]);
    }
    jvmti_call__free(loaded);
}

void span_classes__stop(JNIEnv *jni)
{
    is_on = has_storage = false;
    for (; class_count > 0; class_count--)
        JNI(DeleteWeakGlobalRef, classes[class_count - 1].class);
}

const struct library_class *span_classes__all(size_t *count)
{
    *count = has_storage && !channel->has_unknown_library ? class_count : 0;
    return classes;
}
