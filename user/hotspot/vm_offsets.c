#include "hotspot/vm_offsets.h"

#include <stdio.h>

#include "base/mem.h"

struct member {
    size_t offset;
    enum jvm_feature feature;
    const char *names[4];
};

#define DESCRIBE(member, feature, ...) { offsetof(struct vm_offsets, member), feature, { __VA_ARGS__ } },
static const struct member members[] = { VM_OFFSETS_MEMBERS(DESCRIBE) };

// What stacks lack without each feature. The counters have no entry: without them, marker frames show all that is lost.
static const char *const limitations[FEATURE_COUNT] = {
    [FEATURE_JAVA_FRAMES] = "Java frames",
    [FEATURE_COMPILED_NAMES] = "the names of compiled methods",
    [FEATURE_INLINING] = "inlined methods, and the lines of compiled ones",
    [FEATURE_TIERS] = "the difference between C1's code and C2's",
    [FEATURE_CALL_STUBS] = "the callers of a compiled method's last instructions",
    [FEATURE_DEOPTIMIZED] = "deoptimised frames and their callers",
    [FEATURE_LINES] = "line numbers",
    [FEATURE_LOADERS] = "the difference between the JDK's classes and the application's",
    [FEATURE_CODELETS] = "the Java frames of samples in the interpreter",
    [FEATURE_ENTRY_FRAMES] = "what lies beneath a call from native code into Java",
    [FEATURE_ENTRY_ANCHORS] = "a start at the thread's first Java method",
    [FEATURE_ANCHORS] = "a start at the thread's first Java method, carriers, and Java frames beyond a marker",
    [FEATURE_THREADS] = "carriers of virtual threads, and Java frames beyond a marker",
    [FEATURE_STUB_CALLERS] = "some callers of the stubs for safepoints and exceptions",
    [FEATURE_REBUILT_FRAMES] = "the names of frames that deoptimisation is rebuilding",
};

// Marks the feature as missing if the field is. The message uses the field's newest name, since only a new JDK lacks
// one.
static void need(struct vm_offsets *offsets, enum jvm_feature feature, const int64_t *value)
{
    const struct member *member = members;
    while ((const char *)offsets + member->offset != (const char *)value)
        member++;
    for (size_t i = 0; *value < 0 && i < COUNT_OF(member->names) && member->names[i]; i++)
        offsets->missing[feature] = member->names[i];
}

void vm_offsets__read(struct vm_offsets *offsets, const struct vmstructs *structs, int release)
{
    *offsets = (struct vm_offsets){
        .release = release,
        .last_static = structs->last_static,
        .one_code_heap = vmstructs__find(structs, "CodeCache::_heap") >= 0,
        .blob_pointers = vmstructs__find(structs, "CodeBlob::_code_begin") >= 0,
        .has_sweeper = vmstructs__find(structs, "nmethod::_stack_traversal_mark") >= 0,
        .has_thread_array = vmstructs__find(structs, "Threads::_thread_list") < 0,
    };
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        int64_t *value = (int64_t *)((char *)offsets + member->offset);
        *value = -1;
        for (size_t i = 0; i < COUNT_OF(member->names) && member->names[i] && *value < 0; i++)
            *value = vmstructs__find(structs, member->names[i]);
        need(offsets, member->feature, value);
    }

    if (!offsets->one_code_heap) {
        need(offsets, FEATURE_JAVA_FRAMES, &offsets->array_length);
        need(offsets, FEATURE_JAVA_FRAMES, &offsets->array_data);
    }
    if (release >= JDK_IMMUTABLE_DATA)
        need(offsets, FEATURE_INLINING, &offsets->nmethod_immutable_data);
    if (release >= JDK_MUTABLE_DATA)
        need(offsets, FEATURE_INLINING, &offsets->blob_mutable_data);
    need(offsets, FEATURE_THREADS, offsets->has_thread_array ? &offsets->thread_list_threads : &offsets->thread_next);
}

void vm_offsets__describe_limitations(const struct vm_offsets *offsets, char *text, size_t capacity)
{
    size_t length = 0;
    text[0] = '\0';
    for (int feature = 0; feature < FEATURE_COUNT && length < capacity; feature++) {
        if (limitations[feature] && offsets->missing[feature])
            length += snprintf(text + length, capacity - length, "%sits VMStructs have no %s, so stacks lack %s",
                               length ? "; " : "", offsets->missing[feature], limitations[feature]);
    }
}
