#include "agent_client/method_slots.h"

#include <string.h>

#include "base/mem.h"
#include "model/frames.h"

#define CACHED_FRAMES 16384
#define MAX_BYTES (64 * MIB) // of names and lines; a full cache of ordinary methods takes a tenth of it

struct slot {
    const struct method *method; // held
    uint32_t version;            // distinguishes it from the methods that had the slot before
    uint32_t line_count;
    size_t bytes;
    struct wire_line lines[]; // by bci
};

struct cached_frame {
    const struct frame *frame; // held
    uint32_t version, bci;
};

struct method_slots {
    struct dictionary *dict;
    uint32_t versions;
    size_t bytes;
    struct slot *slots[WIRE_METHOD_SLOTS];
    struct cached_frame frames[CACHED_FRAMES];
};

struct method_slots *method_slots__new(struct dictionary *dict)
{
    struct method_slots *slots = mem_new(struct method_slots);
    slots->dict = dict;
    return slots;
}

static void empty(struct method_slots *slots, size_t index)
{
    struct slot *slot = slots->slots[index];
    if (!slot)
        return;
    slots->bytes -= slot->bytes;
    dictionary_unref(slot->method);
    free(slot);
    slots->slots[index] = NULL;
}

void method_slots__free(struct method_slots *slots)
{
    if (!slots)
        return;
    for (size_t i = 0; i < WIRE_METHOD_SLOTS; i++)
        empty(slots, i);
    for (size_t i = 0; i < CACHED_FRAMES; i++)
        dictionary_unref(slots->frames[i].frame);
    free(slots);
}

static int by_bci(const void *left, const void *right)
{
    return ((const struct wire_line *)left)->bci - ((const struct wire_line *)right)->bci;
}

bool method_slots__define(struct method_slots *slots, struct record_reader *reader)
{
    struct wire_method head;
    record_reader__copy(reader, &head, sizeof(head));
    const void *lines = record_reader__skip(reader, head.line_count, sizeof(struct wire_line));
    const struct type *type = record_reader__class(reader);
    const struct symbol *name = record_reader__text(reader), *descriptor = record_reader__text(reader);
    if (reader->broken || head.slot >= WIRE_METHOD_SLOTS)
        return false;

    empty(slots, head.slot);
    if (!type || !name || !descriptor || slots->bytes > MAX_BYTES)
        return true;
    size_t line_bytes = head.line_count * sizeof(struct wire_line);
    struct slot *slot = slots->slots[head.slot] = mem_zeroed(1, sizeof(*slot) + line_bytes);
    slot->method = dictionary__method(slots->dict, type, name, descriptor);
    dictionary_ref(slot->method);
    slot->version = ++slots->versions;
    slot->line_count = head.line_count;
    slots->bytes += slot->bytes = line_bytes + type->name->length + name->length + descriptor->length;
    memcpy(slot->lines, lines, line_bytes);
    qsort(slot->lines, slot->line_count, sizeof(slot->lines[0]), by_bci);
    return true;
}

// As in the JVM's own stack traces: the first entry at `bci`, or else the last one before it.
static uint32_t line_at(const struct slot *slot, uint32_t bci)
{
    size_t low = 0, high = slot->line_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (slot->lines[middle].bci < bci)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < slot->line_count && slot->lines[low].bci == bci)
        return slot->lines[low].line;
    return low > 0 ? slot->lines[low - 1].line : 0;
}

const struct frame *method_slots__frame(struct method_slots *slots, struct wire_frame wire)
{
    const struct slot *slot = wire.slot < WIRE_METHOD_SLOTS ? slots->slots[wire.slot] : NULL;
    if (!slot)
        return dictionary__marker(slots->dict, MARKER_UNNAMED);

    uint64_t key = (uint64_t)slot->version << 16 | wire.bci;
    struct cached_frame *cached = &slots->frames[(key * 0x9e3779b97f4a7c15ULL >> 32) % CACHED_FRAMES];
    if (cached->frame && cached->version == slot->version && cached->bci == wire.bci)
        return cached->frame;

    // JVMTI does not say whether a frame is interpreted or compiled.
    const struct frame *frame =
        wire.bci == WIRE_BCI_NATIVE
            ? dictionary__frame(slots->dict, slot->method, FRAME_NATIVE, 0, 0)
            : dictionary__frame(slots->dict, slot->method, FRAME_COMPILED, line_at(slot, wire.bci), wire.bci);
    dictionary_ref(frame);
    dictionary_unref(cached->frame);
    *cached = (struct cached_frame){ frame, slot->version, wire.bci };
    return frame;
}
