#include "agent/spans.h"

#include <stdlib.h>

#include "agent/span_classes.h"

#define LOCAL_REFERENCES 32
#define MAX_PROBES 64
#define MAX_CONTEXT_KEYS 64
#define ID_DIGITS 16

// Of the JDK's ThreadLocal.
static jfieldID thread_locals, map_table, entry_key, entry_value, key_hash;

// One reading. All that it holds are local references.
struct reading {
    JNIEnv *jni;
    const struct library_class *classes;
    size_t count;
};

static jfieldID field_of(JNIEnv *jni, const char *class_name, const char *name, const char *signature)
{
    jclass class = jvm__find_class(jni, class_name);
    jfieldID id = class ? JNI(GetFieldID, class, name, signature) : NULL;
    JNI(DeleteLocalRef, class);
    return jvm__threw(jni) ? NULL : id;
}

bool spans__start(JNIEnv *jni)
{
#define MAP "java/lang/ThreadLocal$ThreadLocalMap"
    thread_locals = field_of(jni, "java/lang/Thread", "threadLocals", "L" MAP ";");
    map_table = field_of(jni, MAP, "table", "[L" MAP "$Entry;");
    entry_key = field_of(jni, "java/lang/ref/Reference", "referent", "Ljava/lang/Object;");
    entry_value = field_of(jni, MAP "$Entry", "value", "Ljava/lang/Object;");
    key_hash = field_of(jni, "java/lang/ThreadLocal", "threadLocalHashCode", "I");
    return thread_locals && map_table && entry_key && entry_value && key_hash;
}

static jobject static_value(JNIEnv *jni, const struct library_class *known)
{
    jclass class = JNI(NewLocalRef, known->class);
    jobject value = class ? JNI(GetStaticObjectField, class, known->fields[0]) : NULL;
    JNI(DeleteLocalRef, class);
    return value;
}

// NULL unless the object's class has a role from `first` to `last`.
static const struct library_class *class_of(const struct reading *reading, jobject object, enum span_role first,
                                            enum span_role last)
{
    JNIEnv *jni = reading->jni;
    jclass class = object ? JNI(GetObjectClass, object) : NULL;
    const struct library_class *found = NULL;
    for (size_t i = 0; class && !found && i < reading->count; i++) {
        const struct library_class *known = &reading->classes[i];
        if (known->role >= first && known->role <= last && JNI(IsSameObject, class, known->class))
            found = known;
    }
    JNI(DeleteLocalRef, class);
    return found;
}

// ThreadLocal.get would allocate an entry.
static jobject thread_local_value(JNIEnv *jni, jobjectArray table, jobject thread_local)
{
    uint32_t mask = JNI(GetArrayLength, table) - 1, hash = JNI(GetIntField, thread_local, key_hash);
    for (uint32_t i = 0; i < MAX_PROBES && mask < INT32_MAX; i++) {
        jobject entry = JNI(GetObjectArrayElement, table, (jsize)((hash + i) & mask));
        if (!entry)
            break;
        jobject key = JNI(GetObjectField, entry, entry_key);
        if (JNI(IsSameObject, key, thread_local))
            return JNI(GetObjectField, entry, entry_value);
        JNI(DeleteLocalRef, key);
        JNI(DeleteLocalRef, entry);
    }
    return NULL;
}

static jobject context_value(const struct reading *reading, jobjectArray entries, enum span_role key_role,
                             bool is_of_agent)
{
    JNIEnv *jni = reading->jni;
    jsize length = JNI(GetArrayLength, entries);
    jobject value = NULL;
    for (size_t i = 0; !value && i < reading->count; i++) {
        const struct library_class *known = &reading->classes[i];
        jobject wanted = known->role == key_role && known->is_of_agent == is_of_agent ? static_value(jni, known) : NULL;
        for (jsize at = 0; wanted && !value && at + 1 < length && at < 2 * MAX_CONTEXT_KEYS; at += 2) {
            jobject key = JNI(GetObjectArrayElement, entries, at);
            value = JNI(IsSameObject, key, wanted) ? JNI(GetObjectArrayElement, entries, at + 1) : NULL;
            JNI(DeleteLocalRef, key);
        }
        JNI(DeleteLocalRef, wanted);
    }
    return value;
}

// Reads a String of `count` times 16 hexadecimal digits.
static bool read_id(JNIEnv *jni, jstring string, uint64_t *numbers, jsize count)
{
    jchar digits[2 * ID_DIGITS];
    if (!string || JNI(GetStringLength, string) != count * ID_DIGITS)
        return false;
    JNI(GetStringRegion, string, 0, count * ID_DIGITS, digits);
    for (jsize i = 0; i < count * ID_DIGITS; i++) {
        unsigned decimal = digits[i] - '0', letter = digits[i] - 'a';
        if (decimal > 9 && letter > 5)
            return false;
        numbers[i / ID_DIGITS] = numbers[i / ID_DIGITS] << 4 | (decimal <= 9 ? decimal : letter + 10);
    }
    return true;
}

static char *read_name(JNIEnv *jni, jobject span, const struct library_class *class)
{
    jstring name = class->fields[SPAN_NAME] ? JNI(GetObjectField, span, class->fields[SPAN_NAME]) : NULL;
    jsize length = name ? JNI(GetStringLength, name) : 0;
    length = length < SPAN_NAME_CHARS ? length : SPAN_NAME_CHARS;
    char *text = length ? calloc(3 * (size_t)length + 1, 1) : NULL;
    if (text)
        JNI(GetStringUTFRegion, name, 0, length, text);
    return text;
}

// Sets all of `ids` but the root's, and returns the span's class. NULL if it is no valid span.
static const struct library_class *read_ids(const struct reading *reading, jobject span, struct wire_span *ids)
{
    JNIEnv *jni = reading->jni;
    const struct library_class *span_class = class_of(reading, span, ROLE_RECORDING_SPAN, ROLE_PROPAGATED_SPAN);
    jobject object = span_class ? JNI(GetObjectField, span, span_class->fields[SPAN_IDS]) : NULL;
    const struct library_class *class = class_of(reading, object, ROLE_IDS, ROLE_IDS);
    bool is_valid = class && read_id(jni, JNI(GetObjectField, object, class->fields[IDS_TRACE]), ids->trace_id, 2) &&
                    read_id(jni, JNI(GetObjectField, object, class->fields[IDS_SPAN]), &ids->span_id, 1);
    return is_valid && ids->span_id && (ids->trace_id[0] || ids->trace_id[1]) ? span_class : NULL;
}

static bool has_no_local_parent(const struct reading *reading, jobject span, const struct library_class *span_class)
{
    JNIEnv *jni = reading->jni;
    jfieldID field = span_class->fields[SPAN_PARENT_IDS];
    jobject parent = field ? JNI(GetObjectField, span, field) : NULL;
    const struct library_class *class = class_of(reading, parent, ROLE_IDS, ROLE_IDS);
    return class && (!JNI(GetBooleanField, parent, class->fields[IDS_IS_VALID]) ||
                     JNI(GetBooleanField, parent, class->fields[IDS_IS_REMOTE]));
}

static struct current_span read_from(const struct reading *reading, jobjectArray table,
                                     const struct library_class *storage)
{
    JNIEnv *jni = reading->jni;
    jobject thread_local = static_value(jni, storage);
    jobject context = thread_local ? thread_local_value(jni, table, thread_local) : NULL;
    const struct library_class *context_class = class_of(reading, context, ROLE_CONTEXT, ROLE_CONTEXT);
    jobjectArray entries = context_class ? JNI(GetObjectField, context, context_class->fields[0]) : NULL;
    jobject span = entries ? context_value(reading, entries, ROLE_SPAN_KEY, storage->is_of_agent) : NULL;
    struct current_span found = { 0 };
    const struct library_class *class = read_ids(reading, span, &found.ids);
    if (!class || (class->fields[SPAN_END_TIME] && JNI(GetLongField, span, class->fields[SPAN_END_TIME])))
        return (struct current_span){ 0 };
    found.name = read_name(jni, span, class);

    // A span that starts a new trace still has the old one's root in its context.
    jobject root = context_value(reading, entries, ROLE_ROOT_KEY, storage->is_of_agent);
    struct wire_span root_ids = { 0 };
    const struct library_class *root_class = read_ids(reading, root, &root_ids);
    if (root_class && root_ids.trace_id[0] == found.ids.trace_id[0] && root_ids.trace_id[1] == found.ids.trace_id[1]) {
        found.ids.root_span_id = root_ids.span_id;
        found.root_name = read_name(jni, root, root_class);
    } else if (has_no_local_parent(reading, span, class)) {
        found.ids.root_span_id = found.ids.span_id;
        found.root_name = read_name(jni, span, class);
    }
    return found;
}

struct current_span current_span__read(JNIEnv *jni, jthread thread)
{
    struct reading reading = { .jni = jni };
    struct current_span span = { 0 };
    reading.classes = span_classes__all(&reading.count);
    if (!reading.count || !jvmti_call__is_valid_ref(thread) || JNI(ExceptionCheck))
        return span;
    for (size_t i = 0; i < reading.count && !span.ids.span_id; i++) {
        if (reading.classes[i].role != ROLE_STORAGE)
            continue;
        if (JNI(PushLocalFrame, LOCAL_REFERENCES) != JNI_OK)
            break;
        jobject map = JNI(GetObjectField, thread, thread_locals);
        jobjectArray table = map ? JNI(GetObjectField, map, map_table) : NULL;
        if (table)
            span = read_from(&reading, table, &reading.classes[i]);
        JNI(PopLocalFrame, NULL);
    }
    jvm__threw(jni);
    return span;
}

void current_span__free(struct current_span *span)
{
    free(span->name);
    free(span->root_name);
}
