#include "agent/fields.h"

#include <classfile_constants.h>
#include <string.h>

#define MAX_INTERFACES 256

struct interfaces {
    jclass seen[MAX_INTERFACES];
    size_t count;
};

// These helpers leave local references in the caller's JNI frame, and return -1 or false on failure.

static jint count_declared(jclass class)
{
    jint count = -1;
    jfieldID *fields = NULL;
    if (!JVMTI(GetClassFields, class, &count, &fields))
        return -1;
    jvmti_call__free(fields);
    return count;
}

static bool add_interfaces(JNIEnv *jni, jclass class, struct interfaces *all)
{
    jint count = 0;
    jclass *direct = NULL;
    if (!JVMTI(GetImplementedInterfaces, class, &count, &direct))
        return false;
    bool good = count == 0 || jvmti_call__is_valid_ref(direct);
    for (jint i = 0; good && i < count; i++) {
        good = jvmti_call__is_valid_ref(direct[i]) && all->count < MAX_INTERFACES;
        size_t at = 0;
        while (good && at < all->count && !JNI(IsSameObject, all->seen[at], direct[i]))
            at++;
        if (good && at == all->count)
            all->seen[all->count++] = direct[i];
    }
    jvmti_call__free(direct);
    return good;
}

static jint count_in_interfaces(JNIEnv *jni, jclass class)
{
    struct interfaces all = { .count = 0 };
    for (; class; class = JNI(GetSuperclass, class))
        if (!add_interfaces(jni, class, &all))
            return -1;
    jint total = 0;
    for (size_t i = 0; i < all.count; i++) {
        jint count = count_declared(all.seen[i]);
        if (count < 0 || !add_interfaces(jni, all.seen[i], &all))
            return -1;
        total += count;
    }
    return total;
}

jint fields__first(JNIEnv *jni, jclass class, jclass declarer)
{
    if (JNI(PushLocalFrame, 8 * MAX_INTERFACES) != JNI_OK) {
        jvm__threw(jni);
        return -1;
    }
    jint first = count_in_interfaces(jni, class);
    while (first >= 0 && (declarer = JNI(GetSuperclass, declarer))) {
        jint count = count_declared(declarer);
        first = count < 0 ? -1 : first + count;
    }
    JNI(PopLocalFrame, NULL);
    return first;
}

static char *declared_name(jclass declarer, jint index)
{
    jint count = 0;
    jfieldID *fields;
    char *name = NULL;
    if (JVMTI_GET(fields, GetClassFields, declarer, &count, &fields) && index < count &&
        jvmti_call__is_valid_ref(fields[index]))
        JVMTI_GET(name, GetFieldName, declarer, fields[index], &name, NULL, NULL);
    jvmti_call__free(fields);
    return name;
}

char *fields__name(JNIEnv *jni, jclass class, jint number)
{
    char *name = NULL;
    for (jclass declarer = JNI(NewLocalRef, class), above; declarer; declarer = above) {
        jint first = fields__first(jni, class, declarer);
        if (first >= 0 && number >= first)
            name = declared_name(declarer, number - first);
        above = first > number ? JNI(GetSuperclass, declarer) : NULL;
        JNI(DeleteLocalRef, declarer);
    }
    return name;
}

static bool may_be_reference(jclass declarer, jfieldID field)
{
    jint modifiers = 0;
    char *signature;
    if (!jvmti_call__is_valid_ref(field) || !JVMTI(GetFieldModifiers, declarer, field, &modifiers))
        return true;
    if (modifiers & JVM_ACC_STATIC)
        return false;
    bool primitive =
        JVMTI_GET(signature, GetFieldName, declarer, field, NULL, &signature, NULL) && strlen(signature) == 1;
    jvmti_call__free(signature);
    return !primitive;
}

static bool declares_reference(jclass declarer)
{
    jint count = 0;
    jfieldID *fields = NULL;
    if (!JVMTI(GetClassFields, declarer, &count, &fields))
        return true;
    bool found = count > 0 && !jvmti_call__is_valid_ref(fields);
    for (jint i = 0; i < count && !found; i++)
        found = may_be_reference(declarer, fields[i]);
    jvmti_call__free(fields);
    return found;
}

bool fields__has_references(JNIEnv *jni, jclass class)
{
    bool found = false;
    for (jclass declarer = JNI(NewLocalRef, class), above; declarer; declarer = above) {
        found = declares_reference(declarer);
        above = found ? NULL : JNI(GetSuperclass, declarer);
        JNI(DeleteLocalRef, declarer);
    }
    return found;
}
