#include "hotspot/layout.h"

#include <stdio.h>

#include "base/mem.h"

struct member {
    size_t offset;
    enum jvm_feature feature;
    const char *names[4];
};

#define DESCRIBE(member, feature, ...) { offsetof(struct layout, member), feature, { __VA_ARGS__ } },
static const struct member members[] = { LAYOUT_MEMBERS(DESCRIBE) };

// What stacks lack without each feature. Without the counters they lack nothing that a marker does not show.
static const char *const losses[FEATURE_COUNT] = {
    [FEATURE_JAVA_FRAMES] = "Java frames",
    [FEATURE_COMPILED_NAMES] = "the names of compiled methods",
    [FEATURE_INLINING] = "inlined methods, and the lines of compiled ones",
    [FEATURE_TIERS] = "the difference between C1's code and C2's",
    [FEATURE_CALL_STUBS] = "the callers of a compiled method's last instructions",
    [FEATURE_DEOPTIMISED] = "deoptimised frames and their callers",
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

// The name in the message is the newest, since it is a new release that lacks one.
static void need(struct layout *layout, enum jvm_feature feature, const int64_t *value)
{
    const struct member *member = members;
    while ((const char *)layout + member->offset != (const char *)value)
        member++;
    for (size_t i = 0; *value < 0 && i < COUNT_OF(member->names) && member->names[i]; i++)
        layout->missing[feature] = member->names[i];
}

void layout__read(struct layout *layout, const struct vmstructs *structs, int release)
{
    *layout = (struct layout){
        .release = release,
        .one_code_heap = vmstructs__find(structs, "CodeCache::_heap") >= 0,
        .blob_pointers = vmstructs__find(structs, "CodeBlob::_code_begin") >= 0,
        .has_sweeper = vmstructs__find(structs, "nmethod::_stack_traversal_mark") >= 0,
        .has_thread_array = vmstructs__find(structs, "Threads::_thread_list") < 0,
    };
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        int64_t *value = (int64_t *)((char *)layout + member->offset);
        *value = -1;
        for (size_t i = 0; i < COUNT_OF(member->names) && member->names[i] && *value < 0; i++)
            *value = vmstructs__find(structs, member->names[i]);
        need(layout, member->feature, value);
    }

    if (!layout->one_code_heap) {
        need(layout, FEATURE_JAVA_FRAMES, &layout->array_length);
        need(layout, FEATURE_JAVA_FRAMES, &layout->array_data);
    }
    if (release >= JDK_IMMUTABLE_DATA)
        need(layout, FEATURE_INLINING, &layout->nmethod_immutable_data);
    if (release >= JDK_MUTABLE_DATA)
        need(layout, FEATURE_INLINING, &layout->blob_mutable_data);
    need(layout, FEATURE_THREADS, layout->has_thread_array ? &layout->thread_list_threads : &layout->thread_next);
}

void layout__describe_losses(const struct layout *layout, char *text, size_t capacity)
{
    size_t length = 0;
    text[0] = '\0';
    for (int feature = 0; feature < FEATURE_COUNT && length < capacity; feature++) {
        if (losses[feature] && layout->missing[feature])
            length += snprintf(text + length, capacity - length, "%sits VMStructs have no %s, so stacks lack %s",
                               length ? "; " : "", layout->missing[feature], losses[feature]);
    }
}
