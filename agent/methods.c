#include "agent/methods.h"

#include <stdlib.h>

#include "agent/ring_writer.h"

#define WAYS 8 // a method may be in any slot of its set

struct method {
    jmethodID id; // only compared, never passed to JVMTI
    jweak class;
    jint redefinitions;
    uint32_t checked; // the epoch of its last validation
    uint32_t users;   // threads that are looking at `class` outside the lock
};

// What weft is sent about a method.
struct description {
    struct class_name class;
    char *name, *descriptor;
    jvmtiLineNumberEntry *lines;
    jint line_count;
};

static struct method *methods;
static _Atomic uint32_t current_epoch;

bool methods__start(void)
{
    // Without this capability, frames lack only their line numbers.
    JVMTI_ERROR_IN(jvmti, AddCapabilities, CAPABILITY(can_get_line_numbers));
    methods = calloc(WIRE_METHOD_SLOTS, sizeof(*methods));
    return methods != NULL;
}

void methods__stop(JNIEnv *jni)
{
    for (size_t slot = 0; methods && slot < WIRE_METHOD_SLOTS; slot++)
        if (methods[slot].class)
            JNI(DeleteWeakGlobalRef, methods[slot].class);
    free(methods);
    methods = NULL;
}

void methods__invalidate(void)
{
    current_epoch++;
}

uint32_t methods__epoch(void)
{
    return current_epoch;
}

static bool is_before(uint32_t epoch, uint32_t other)
{
    return (int32_t)(epoch - other) < 0;
}

static struct method *set_of(jmethodID id)
{
    return &methods[((uintptr_t)id * 0x9e3779b97f4a7c15ULL >> 40) % (WIRE_METHOD_SLOTS / WAYS) * WAYS];
}

static struct method *entry_of(jmethodID id)
{
    struct method *set = set_of(id);
    for (struct method *method = set; id && method < set + WAYS; method++)
        if (method->id == id)
            return method;
    return NULL;
}

uint16_t methods__find(jmethodID id, uint32_t epoch)
{
    const struct method *method = entry_of(id);
    return method && !is_before(method->checked, epoch) ? method - methods : WIRE_FRAME_UNNAMED;
}

static jint redefinitions_of(JNIEnv *jni, jclass class)
{
    return java.redefinitions ? JNI(GetIntField, class, java.redefinitions) : 0;
}

// Whether the cache has a valid entry for the method. Never dereferences the id.
static bool check(JNIEnv *jni, jmethodID id, uint32_t epoch)
{
    ring_writer__lock();
    struct method *method = entry_of(id);
    bool stale = method && is_before(method->checked, epoch);
    if (stale)
        method->users++;
    ring_writer__unlock();
    if (!stale)
        return method != NULL;

    jclass class = JNI(NewLocalRef, method->class);
    bool good = class && redefinitions_of(jni, class) == method->redefinitions;
    if (class)
        JNI(DeleteLocalRef, class);

    ring_writer__lock();
    method->users--;
    if (!good)
        method->id = NULL;
    else if (is_before(method->checked, epoch))
        method->checked = epoch;
    ring_writer__unlock();
    return good;
}

// A free slot, or else the one that has gone unused longest.
static struct method *victim_for(jmethodID id)
{
    struct method *set = set_of(id), *victim = NULL;
    for (struct method *method = set; method < set + WAYS; method++) {
        if (method->users > 0)
            continue;
        if (!method->id)
            return method;
        if (!victim || is_before(method->checked, victim->checked))
            victim = method;
    }
    return victim;
}

static bool send(const struct method *method, const struct description *about)
{
    struct wire_method head = { .slot = method - methods, .line_count = about->line_count };
    struct record_builder builder;
    if (!record_builder__begin(&builder, WIRE_METHOD,
                               sizeof(head) + head.line_count * sizeof(struct wire_line) + class_bytes(about->class) +
                                   text_bytes(about->name) + text_bytes(about->descriptor)))
        return false;
    record_builder__head(&builder, &head, sizeof(head));
    for (uint32_t i = 0; i < head.line_count; i++) {
        struct wire_line line = { .bci = about->lines[i].start_location, .line = about->lines[i].line_number };
        record_builder__bytes(&builder, &line, sizeof(line));
    }
    record_builder__class(&builder, about->class);
    record_builder__text(&builder, about->name);
    record_builder__text(&builder, about->descriptor);
    record_builder__commit(&builder);
    return true;
}

// A method enters the cache only once its record is in the ring. Returns a weak reference for the caller to delete, or
// NULL.
static jweak insert(struct method entry, const struct description *about)
{
    jweak spare = entry.class;
    ring_writer__lock();
    struct method *victim = entry_of(entry.id) ? NULL : victim_for(entry.id);
    if (victim && send(victim, about)) {
        spare = victim->class;
        *victim = entry;
    }
    ring_writer__unlock();
    return spare;
}

static bool describe(JNIEnv *jni, jmethodID id, jclass class, struct description *about)
{
    about->class = jvm__class_name(jni, class);
    if (!about->class.signature || !JVMTI_GET(about->name, GetMethodName, id, &about->name, NULL, NULL) ||
        !JVMTI_GET(about->descriptor, GetMethodName, id, NULL, &about->descriptor, NULL))
        return false;
    if (!JVMTI_GET(about->lines, GetLineNumberTable, id, &about->line_count, &about->lines) ||
        (uint32_t)about->line_count > WIRE_MAX_LINES)
        about->line_count = 0;
    return true;
}

void methods__cache(JNIEnv *jni, jmethodID id, uint32_t epoch)
{
    jclass class;
    if (!jvmti_call__is_valid_ref(id) || check(jni, id, epoch) ||
        !JVMTI_GET(class, GetMethodDeclaringClass, id, &class))
        return;

    // The count is read before the lines, so that a redefinition in between is seen at the next check.
    struct method entry = { .id = id, .redefinitions = redefinitions_of(jni, class), .checked = epoch };
    struct description about = { 0 };
    if (describe(jni, id, class, &about)) {
        entry.class = JNI(NewWeakGlobalRef, class);
        jweak spare = jvm__threw(jni) || !entry.class ? NULL : insert(entry, &about);
        if (spare)
            JNI(DeleteWeakGlobalRef, spare);
    }
    jvmti_call__free(about.class.signature);
    jvmti_call__free(about.name);
    jvmti_call__free(about.descriptor);
    jvmti_call__free(about.lines);
    JNI(DeleteLocalRef, class);
}
