#include "agent/roots.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/fields.h"
#include "agent/heap_walk.h"
#include "agent/live_objects.h"
#include "agent/ring_writer.h"

#define RING_WAIT_US 10000
#define MAX_RING_WAITS 100     // for all paths together
#define STEPS_NEAR_SURVIVOR 16 // of a long path; the other steps that are kept are those nearest the root

struct survivor {
    uint32_t site, slot;
    uint32_t place; // its rank among the objects of its allocation site
    uint64_t site_kilobytes;
};

struct step {
    struct wire_step wire;
    struct class_name class;
    char *field;          // for jvmti_call__free
    const char *relation; // where there is no field
};

static uint32_t ring_waits;

// A path ends at a static field. What holds the class seldom matters, and the walk's path to it is seldom direct.
static bool is_last(const struct node *node)
{
    return node->parent >= NODE_UNREACHED || node->kind == JVMTI_HEAP_REFERENCE_STATIC_FIELD;
}

static enum wire_root root_of(jvmtiHeapReferenceKind kind)
{
    switch (kind) {
    case JVMTI_HEAP_REFERENCE_STATIC_FIELD:
        return WIRE_ROOT_STATIC;
    case JVMTI_HEAP_REFERENCE_STACK_LOCAL:
        return WIRE_ROOT_STACK;
    case JVMTI_HEAP_REFERENCE_JNI_LOCAL:
        return WIRE_ROOT_JNI_LOCAL;
    case JVMTI_HEAP_REFERENCE_JNI_GLOBAL:
        return WIRE_ROOT_JNI_GLOBAL;
    case JVMTI_HEAP_REFERENCE_THREAD:
        return WIRE_ROOT_THREAD;
    case JVMTI_HEAP_REFERENCE_MONITOR:
        return WIRE_ROOT_MONITOR;
    case JVMTI_HEAP_REFERENCE_SYSTEM_CLASS:
        return WIRE_ROOT_CLASS;
    default:
        return WIRE_ROOT_OTHER;
    }
}

static const char *relation_of(jvmtiHeapReferenceKind kind)
{
    switch (kind) {
    case JVMTI_HEAP_REFERENCE_FIELD:
    case JVMTI_HEAP_REFERENCE_STATIC_FIELD:
        return "<field>";
    case JVMTI_HEAP_REFERENCE_CLASS:
        return "<class>";
    case JVMTI_HEAP_REFERENCE_CLASS_LOADER:
        return "<class loader>";
    case JVMTI_HEAP_REFERENCE_CONSTANT_POOL:
        return "<constant pool>";
    default:
        return "<class data>";
    }
}

static jclass class_at(const struct heap_walk *walk, uint32_t node)
{
    return node < walk->class_count && jvmti_call__is_valid_ref(walk->classes[node]) ? walk->classes[node] : NULL;
}

// With `linked`, also says how the node's parent refers to it.
static struct step describe(const struct heap_walk *walk, JNIEnv *jni, uint32_t at, bool linked)
{
    const struct node *node = &walk->nodes[at];
    struct step step = { .wire.object = at, .class = jvm__class_name(jni, class_at(walk, node->class)) };
    if (!linked || node->parent >= NODE_UNREACHED)
        return step;
    const struct node *parent = &walk->nodes[node->parent];
    if (node->kind == JVMTI_HEAP_REFERENCE_ARRAY_ELEMENT) {
        step.wire.array_index = node->index;
        step.wire.array_length = parent->length;
        return step;
    }
    jclass holder = node->kind == JVMTI_HEAP_REFERENCE_FIELD          ? class_at(walk, parent->class)
                    : node->kind == JVMTI_HEAP_REFERENCE_STATIC_FIELD ? class_at(walk, node->parent)
                                                                      : NULL;
    step.field = holder ? fields__name(jni, holder, node->index) : NULL;
    step.relation = relation_of(node->kind);
    return step;
}

static const char *link_name(const struct step *step)
{
    return step->field ? step->field : step->relation;
}

static void send_steps(struct wire_path head, const struct step *steps, struct class_name root)
{
    size_t size = sizeof(head) + class_bytes(root);
    for (uint32_t i = 0; i < head.length; i++)
        size += sizeof(steps[i].wire) + class_bytes(steps[i].class) + text_bytes(link_name(&steps[i]));
    struct record_builder builder;
    ring_writer__lock();
    bool room;
    for (; !(room = record_builder__begin(&builder, WIRE_PATH, size)) && ring_waits < MAX_RING_WAITS; ring_waits++) {
        ring_writer__unlock();
        usleep(RING_WAIT_US);
        ring_writer__lock();
    }
    if (room) {
        record_builder__head(&builder, &head, sizeof(head));
        for (uint32_t i = 0; i < head.length; i++) {
            record_builder__bytes(&builder, &steps[i].wire, sizeof(steps[i].wire));
            record_builder__class(&builder, steps[i].class);
            record_builder__text(&builder, link_name(&steps[i]));
        }
        record_builder__class(&builder, root);
        record_builder__commit(&builder);
    } else {
        ring_writer__count_loss(WIRE_LOST_PATHS);
    }
    ring_writer__unlock();
}

// No node gets a parent once it has children, so the loops end.
static void send_path(const struct heap_walk *walk, JNIEnv *jni, uint32_t slot)
{
    uint32_t at = walk->class_count + slot, last = at, length = 1;
    for (; !is_last(&walk->nodes[last]); last = walk->nodes[last].parent)
        length++;
    uint32_t skipped = length >= WIRE_MAX_PATH ? length - (WIRE_MAX_PATH - 1) : 0;

    struct wire_path head = { .slot = slot, .root = root_of(walk->nodes[last].kind) };
    struct step steps[WIRE_MAX_PATH];
    for (uint32_t i = 0; i < length; i++, at = walk->nodes[at].parent)
        if (i < STEPS_NEAR_SURVIVOR || i >= STEPS_NEAR_SURVIVOR + skipped)
            steps[head.length++] = describe(walk, jni, at, true);
    if (skipped)
        steps[STEPS_NEAR_SURVIVOR - 1].wire.skipped = skipped;
    struct class_name root = { 0 };
    if (head.root == WIRE_ROOT_STATIC && at < NODE_UNREACHED) {
        steps[head.length++] = describe(walk, jni, at, false);
        root = jvm__class_name(jni, class_at(walk, at));
    }

    send_steps(head, steps, root);
    jvmti_call__free(root.signature);
    for (uint32_t i = 0; i < head.length; i++) {
        jvmti_call__free(steps[i].class.signature);
        jvmti_call__free(steps[i].field);
    }
}

static int leading_first(const void *left, const void *right)
{
    const struct survivor *a = left, *b = right;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    if (a->site_kilobytes != b->site_kilobytes)
        return a->site_kilobytes > b->site_kilobytes ? -1 : 1;
    return a->site != b->site ? (a->site > b->site) - (a->site < b->site) : (a->slot > b->slot) - (a->slot < b->slot);
}

// Lists the tracked objects that the walk has reached, and returns their number. One object of each allocation site
// comes first, with the sites that retain most in front; then a second of each, and so on.
static size_t rank_survivors(const struct heap_walk *walk, struct survivor *survivors)
{
    size_t count = 0;
    for (uint32_t slot = 0; slot < live_objects__slots(); slot++)
        if (live_objects__at(slot) && walk->nodes[walk->class_count + slot].parent != NODE_UNREACHED)
            survivors[count++] = (struct survivor){ .site = live_objects__at(slot)->site, .slot = slot };
    qsort(survivors, count, sizeof(*survivors), leading_first);
    for (size_t first = 0, end = 0; first < count;) {
        uint64_t kilobytes = 0;
        for (; end < count && survivors[end].site == survivors[first].site; end++)
            kilobytes += live_objects__at(survivors[end].slot)->kilobytes;
        for (uint32_t place = 0; first < end; first++, place++) {
            survivors[first].site_kilobytes = kilobytes;
            survivors[first].place = place;
        }
    }
    qsort(survivors, count, sizeof(*survivors), leading_first);
    return count;
}

static void send_leading(struct heap_walk *walk, JNIEnv *jni)
{
    struct survivor *survivors = malloc((live_objects__slots() + 1) * sizeof(*survivors));
    size_t count = survivors ? rank_survivors(walk, survivors) : 0;
    ring_waits = 0;
    for (size_t i = 0; i < count; i++) {
        if (i < WIRE_MAX_PATHS)
            send_path(walk, jni, survivors[i].slot);
        else
            walk->outcome.sites_left_out += survivors[i].place == 0;
    }
    free(survivors);
}

void roots__send(JavaVM *vm, JNIEnv *jni, uint64_t limit_ns)
{
    struct heap_walk walk = { 0 };
    bool framed = JNI(PushLocalFrame, 32) == JNI_OK;
    if (framed && heap_walk__run(&walk, vm, jni, limit_ns))
        send_leading(&walk, jni);
    else
        walk.outcome.end = WIRE_SEARCH_REFUSED;
    if (!ring_writer__send(WIRE_SEARCHED, &walk.outcome, sizeof(walk.outcome), NULL))
        ring_writer__count_loss(WIRE_LOST_PATHS);
    heap_walk__free(&walk);
    if (framed)
        JNI(PopLocalFrame, NULL);
    jvm__threw(jni);
}
