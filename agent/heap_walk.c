// Each object that the walk passes is tagged with its node's index plus one. A tag costs the JVM memory. So the number
// of tags is bounded, objects without references get none, and the tags belong to a JVMTI environment of their own,
// which frees them all when it is disposed of.
#include "agent/heap_walk.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/fields.h"
#include "agent/hash.h"
#include "agent/live_objects.h"
#include "agent/ring_writer.h"
#include "base/clock.h"

#define BYTES_PER_NODE 80 // with the JVM's entry for the tag
#define MIN_BYTES (32 << 20)
#define SHARE_OF_HEAP 20
#define REFERENCES_PER_CLOCK_READ 1024
#define MAX_CANDIDATES 4096
#define TAGS_PER_LOOK_UP 32   // the JVM compares each with every tag, and cannot reach a safepoint meanwhile
#define SHARE_FOR_ONE_ARRAY 6 // one array may take up to twice 1/6 of the nodes that are left

struct class_traits {
    bool leaf;     // its objects refer to nothing of interest
    jint referent; // the field by which a java.lang.ref.Reference holds its object weakly, or -1
};

// A tracked humongous array. The agent holds no reference to it, and so cannot tag it before the walk.
struct unreferenced {
    uint64_t size;
    jint hash;
    uint32_t slot;
};

struct walker {
    struct heap_walk *walk;
    struct class_traits *traits;
    uint32_t first_other, count, capacity; // of nodes
    uint32_t finalized;                    // tracked objects whose holder is final
    uint64_t deadline_ns, references;
    jlong own_thread_id;
    struct unreferenced *unreferenced; // by size
    size_t unreferenced_count;
    jlong *candidates; // the tags of the arrays that have one of those sizes
    size_t candidate_count;
    jlong array_tag;                // of the array whose elements the JVM is reporting
    uint32_t unconditional, stride; // follow this many more of its elements, and then one in `stride`
    bool skipped, tracks_classes;
};

static bool is_leaf(const char *signature)
{
    static const char *const leaves[] = { "Ljava/lang/Integer;", "Ljava/lang/Long;" };
    for (size_t i = 0; i < sizeof(leaves) / sizeof(leaves[0]); i++)
        if (strcmp(signature, leaves[i]) == 0)
            return true;
    return signature[0] == '[' && strlen(signature) == 2;
}

// The position of `referent` among the fields that java.lang.ref.Reference declares, or -1.
static jint referent_place(JNIEnv *jni, jclass reference)
{
    jint first = fields__first(jni, reference, reference);
    for (jint place = 0; first >= 0; place++) {
        char *name = fields__name(jni, reference, first + place);
        bool found = name && strcmp(name, "referent") == 0;
        jvmti_call__free(name);
        if (found || !name)
            return found ? place : -1;
    }
    return -1;
}

static void tag_classes(struct walker *walker, jvmtiEnv *tagger, JNIEnv *jni)
{
    jclass reference = jvm__find_class(jni, "java/lang/ref/Reference");
    jint place = reference ? referent_place(jni, reference) : -1;
    for (uint32_t i = 0; i < walker->walk->class_count; i++) {
        jclass class = walker->walk->classes[i];
        char *signature;
        walker->traits[i].referent = -1;
        if (!jvmti_call__is_valid_ref(class) || !JVMTI_IN(tagger, SetTag, class, i + 1))
            continue;
        walker->traits[i].leaf = JVMTI_GET(signature, GetClassSignature, class, &signature, NULL) && is_leaf(signature);
        jvmti_call__free(signature);
        jint first = place >= 0 && JNI(IsAssignableFrom, class, reference) ? fields__first(jni, class, reference) : -1;
        if (first >= 0)
            walker->traits[i].referent = first + place;
    }
}

static int by_size(const void *left, const void *right)
{
    const struct unreferenced *a = left, *b = right;
    return (a->size > b->size) - (a->size < b->size);
}

static void tag_survivors(struct walker *walker, jvmtiEnv *tagger, JNIEnv *jni)
{
    struct heap_walk *walk = walker->walk;
    for (uint32_t slot = 0; slot < live_objects__slots(); slot++) {
        const struct tracked_object *tracked = live_objects__at(slot);
        if (tracked && tracked->humongous && !humongous__is_dead(tracked->humongous)) {
            walker->unreferenced[walker->unreferenced_count++] =
                (struct unreferenced){ humongous__size(tracked->humongous), humongous__hash(tracked->humongous), slot };
            walk->outcome.wanted++;
        }
        jobject object = tracked && tracked->reference ? JNI(NewLocalRef, tracked->reference) : NULL;
        if (!object)
            continue;
        bool is_class = JNI(IsInstanceOf, object, java.class_class);
        walker->tracks_classes |= is_class;
        if (is_class || JVMTI_IN(tagger, SetTag, object, walk->class_count + slot + 1))
            walk->outcome.wanted++;
        JNI(DeleteLocalRef, object);
    }
    qsort(walker->unreferenced, walker->unreferenced_count, sizeof(*walker->unreferenced), by_size);
}

// A class object is already tagged with its class node. After the walk, copy that node for each one that is tracked.
static void identify_classes(struct heap_walk *walk, jvmtiEnv *tagger, JNIEnv *jni)
{
    for (uint32_t slot = 0; slot < live_objects__slots(); slot++) {
        const struct tracked_object *tracked = live_objects__at(slot);
        jobject object = tracked && tracked->reference ? JNI(NewLocalRef, tracked->reference) : NULL;
        jlong tag = 0;
        if (object && JVMTI_IN(tagger, GetTag, object, &tag) && tag > 0 && tag <= walk->class_count)
            walk->nodes[walk->class_count + slot] = walk->nodes[tag - 1];
        if (object)
            JNI(DeleteLocalRef, object);
    }
}

static bool is_candidate(const struct walker *walker, uint64_t size)
{
    return size >= humongous__threshold() && walker->candidate_count < MAX_CANDIDATES &&
           bsearch(&(struct unreferenced){ .size = size }, walker->unreferenced, walker->unreferenced_count,
                   sizeof(*walker->unreferenced), by_size);
}

static void identify(struct walker *walker, jobject array, jlong tag)
{
    jint hash;
    jlong size;
    if (!JVMTI(GetObjectHashCode, array, &hash) || !JVMTI(GetObjectSize, array, &size))
        return;
    struct heap_walk *walk = walker->walk;
    for (size_t i = 0; i < walker->unreferenced_count; i++)
        if (walker->unreferenced[i].hash == hash && walker->unreferenced[i].size == (uint64_t)size)
            walk->nodes[walk->class_count + walker->unreferenced[i].slot] = walk->nodes[tag - 1];
}

// After the walk, gives each unreferenced array the node of the same-sized array that has its identity hash.
static void identify_candidates(struct walker *walker, jvmtiEnv *tagger, JNIEnv *jni)
{
    for (size_t first = 0; first < walker->candidate_count; first += TAGS_PER_LOOK_UP) {
        jint asked = (jint)MIN(TAGS_PER_LOOK_UP, walker->candidate_count - first), count = 0;
        jobject *arrays = NULL;
        jlong *tags = NULL;
        if (!JVMTI_IN(tagger, GetObjectsWithTags, asked, walker->candidates + first, &count, &arrays, &tags))
            return;
        for (jint i = 0; i < count && jvmti_call__is_valid_ref(arrays) && jvmti_call__is_valid_ref(tags); i++) {
            identify(walker, arrays[i], tags[i]);
            JNI(DeleteLocalRef, arrays[i]);
        }
        jvmti_call__free(arrays);
        jvmti_call__free(tags);
    }
}

// The JVM reports all the elements of an array before it follows any. The elements of a large table would use up every
// node, and leave none for the paths from them to the tracked objects. So a large array's elements are sampled.
static bool skips_element(struct walker *walker, jlong array_tag, jint index)
{
    if (array_tag != walker->array_tag) {
        uint32_t allowed = (walker->capacity - walker->count) / SHARE_FOR_ONE_ARRAY + 1;
        walker->array_tag = array_tag;
        walker->unconditional = allowed;
        walker->stride = (uint32_t)walker->walk->nodes[array_tag - 1].length / allowed + 1;
    }
    if (walker->unconditional > 0) {
        walker->unconditional--;
        return false;
    }
    bool skips = hash_word(index) % walker->stride != 0;
    walker->skipped |= skips;
    return skips;
}

static bool is_weak(const struct walker *walker, jlong referrer_class_tag, jint field)
{
    return referrer_class_tag > 0 && referrer_class_tag <= walker->walk->class_count &&
           walker->traits[referrer_class_tag - 1].referent == field;
}

static jint stop(struct walker *walker, enum wire_search_end end)
{
    walker->walk->outcome.end = end;
    return JVMTI_VISIT_ABORT;
}

// Stack and JNI roots are poor explanations of a leak, so they are provisional. The JVM reports all roots before it
// follows any, and follows these last. Until the walk goes on from such an object, a static field that also leads to it
// can become its parent without creating a cycle.
static bool is_provisional(jvmtiHeapReferenceKind kind)
{
    return kind == JVMTI_HEAP_REFERENCE_STACK_LOCAL || kind == JVMTI_HEAP_REFERENCE_JNI_LOCAL ||
           kind == JVMTI_HEAP_REFERENCE_JNI_GLOBAL;
}

// Makes the node's parent final. Returns whether that was the last of the tracked objects.
static bool finalize_parent(struct walker *walker, jlong tag)
{
    struct heap_walk *walk = walker->walk;
    walk->nodes[tag - 1].provisional = false;
    return tag > walk->class_count && tag <= walker->first_other && ++walker->finalized == walk->outcome.wanted;
}

static jint JNICALL visit(jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info, jlong class_tag,
                          jlong referrer_class_tag, jlong size, jlong *tag, jlong *referrer_tag, jint length,
                          void *context)
{
    struct walker *walker = context;
    struct heap_walk *walk = walker->walk;
    if (++walker->references % REFERENCES_PER_CLOCK_READ == 0 && clock_now_ns() > walker->deadline_ns)
        return stop(walker, WIRE_SEARCH_OUT_OF_TIME);
    // The agent's own thread holds a reference to every class, and would otherwise seem to retain each loader.
    if (kind == JVMTI_HEAP_REFERENCE_JNI_LOCAL && info->jni_local.thread_id == walker->own_thread_id)
        return 0;
    if (kind == JVMTI_HEAP_REFERENCE_FIELD && is_weak(walker, referrer_class_tag, info->field.index))
        return 0;
    if ((uint64_t)*tag > walker->count || (referrer_tag && (uint64_t)*referrer_tag - 1 >= walker->count))
        return 0;
    if (referrer_tag && walk->nodes[*referrer_tag - 1].provisional && finalize_parent(walker, *referrer_tag))
        return stop(walker, WIRE_SEARCH_COMPLETE);

    bool class_known = class_tag > 0 && class_tag <= walk->class_count;
    if (*tag == 0) {
        bool candidate = is_candidate(walker, size);
        if (!candidate && class_known && walker->traits[class_tag - 1].leaf)
            return 0;
        if (!candidate && referrer_tag && kind == JVMTI_HEAP_REFERENCE_ARRAY_ELEMENT &&
            skips_element(walker, *referrer_tag, info->array.index))
            return 0;
        if (walker->count == walker->capacity)
            return stop(walker, WIRE_SEARCH_OUT_OF_MEMORY);
        *tag = ++walker->count;
        if (candidate)
            walker->candidates[walker->candidate_count++] = *tag;
    } else if (walk->nodes[*tag - 1].parent != NODE_UNREACHED &&
               !(walk->nodes[*tag - 1].provisional && !is_provisional(kind))) {
        return JVMTI_VISIT_OBJECTS;
    }

    bool indexed = kind == JVMTI_HEAP_REFERENCE_FIELD || kind == JVMTI_HEAP_REFERENCE_STATIC_FIELD;
    walk->nodes[*tag - 1] = (struct node){
        .parent = referrer_tag ? *referrer_tag - 1 : NODE_ROOT,
        .class = class_known ? class_tag - 1 : WIRE_NONE,
        .index = indexed                                      ? info->field.index
                 : kind == JVMTI_HEAP_REFERENCE_ARRAY_ELEMENT ? info->array.index
                                                              : 0,
        .length = length,
        .kind = kind,
        .provisional = true,
    };
    if (!is_provisional(kind) && finalize_parent(walker, *tag))
        return stop(walker, WIRE_SEARCH_COMPLETE);
    return JVMTI_VISIT_OBJECTS;
}

static bool walk_with(struct heap_walk *walk, jvmtiEnv *tagger, JNIEnv *jni, uint64_t limit_ns)
{
    uint64_t bytes = channel->heap_committed / SHARE_OF_HEAP;
    uint64_t others = (bytes > MIN_BYTES ? bytes : MIN_BYTES) / BYTES_PER_NODE;
    struct walker walker = { .walk = walk, .first_other = walk->class_count + live_objects__slots() };
    jthread own;
    walker.own_thread_id = JVMTI_GET(own, GetCurrentThread, &own) ? (jlong)jvm__thread_id(jni, own) : -1;
    walker.count = walker.first_other;
    walker.capacity = walker.first_other + (others < INT32_MAX ? others : INT32_MAX);
    walk->nodes = calloc(walker.capacity, sizeof(*walk->nodes));
    walker.traits = calloc(walk->class_count, sizeof(*walker.traits));
    walker.unreferenced = calloc(live_objects__slots() + 1, sizeof(*walker.unreferenced));
    walker.candidates = calloc(MAX_CANDIDATES, sizeof(*walker.candidates));

    bool walked = walk->nodes && walker.traits && walker.unreferenced && walker.candidates;
    if (walked) {
        for (uint32_t i = 0; i < walker.first_other; i++)
            walk->nodes[i].parent = NODE_UNREACHED;
        tag_classes(&walker, tagger, jni);
        tag_survivors(&walker, tagger, jni);
        uint64_t start_ns = clock_now_ns();
        walker.deadline_ns = start_ns + limit_ns;
        walked =
            walk->outcome.wanted == 0 || JVMTI_IN(tagger, FollowReferences, 0, NULL, NULL,
                                                  &(jvmtiHeapCallbacks){ .heap_reference_callback = visit }, &walker);
        walk->outcome.pause_ns = clock_now_ns() - start_ns;
        walk->outcome.objects = walker.count - walker.first_other;
        identify_candidates(&walker, tagger, jni);
        if (walker.tracks_classes)
            identify_classes(walk, tagger, jni);
        for (uint32_t i = walk->class_count; i < walker.first_other; i++)
            walk->outcome.reached += walk->nodes[i].parent != NODE_UNREACHED;
        if (walk->outcome.reached == walk->outcome.wanted)
            walk->outcome.end = WIRE_SEARCH_COMPLETE;
        else if (walk->outcome.end == WIRE_SEARCH_COMPLETE &&
                 (walker.skipped || walker.candidate_count == MAX_CANDIDATES))
            walk->outcome.end = WIRE_SEARCH_OUT_OF_MEMORY;
    }
    free(walker.candidates);
    free(walker.unreferenced);
    free(walker.traits);
    return walked;
}

bool heap_walk__run(struct heap_walk *walk, JavaVM *vm, JNIEnv *jni, uint64_t limit_ns)
{
    jvmtiEnv *tagger = NULL;
    if ((*vm)->GetEnv(vm, (void **)&tagger, JVMTI_VERSION_1_2) != JNI_OK || !jvmti_call__is_valid_ref(tagger))
        return false;
    jint count = 0;
    bool walked = JVMTI_IN(tagger, AddCapabilities, CAPABILITY(can_tag_objects)) &&
                  JVMTI_GET(walk->classes, GetLoadedClasses, &count, &walk->classes) && count > 0;
    if (walked) {
        JNI(EnsureLocalCapacity, count + 32);
        jvm__threw(jni);
        walk->class_count = count;
        walked = walk_with(walk, tagger, jni, limit_ns);
    }
    JVMTI_ERROR_IN(tagger, DisposeEnvironment);
    return walked;
}

void heap_walk__free(struct heap_walk *walk)
{
    jvmti_call__free(walk->classes);
    free(walk->nodes);
}
