#include "hotspot/methods.h"

#include <xxhash.h>

#include "base/clock.h"
#include "hotspot/stream.h"

#define HAS_LINE_TABLE 0x1
#define MOST_LINES 65536
#define MOST_LOADER_TAIL 64

// A class that has been seen at an address. If the same one is there now, it has been there ever since.
struct sighting {
    uint64_t fingerprint;
    uint64_t first_ns, last_ns;
    bool used;
};

struct methods {
    struct vm *vm;
    uint64_t archive_low, archive_high;
    struct map by_address;         // Method* -> java_method
    struct map sightings;          // Klass* -> sighting
    ARRAY(uint64_t) read_for_code; // Method*, in the batch that follows
    uint64_t code_batch;
};

// A method as it is in the JVM now.
struct reading {
    struct java_method method;
    uint64_t fingerprint;
    bool nameless_loader; // nothing tells its loader from an earlier one at the same address
};

struct methods *methods__new(struct vm *vm)
{
    struct methods *methods = mem_new(struct methods);
    methods->vm = vm;
    methods->archive_low = pages__word(vm->pages, vm->layout.static_shared_low);
    methods->archive_high = methods->archive_low ? pages__word(vm->pages, vm->layout.static_shared_high) : 0;
    return methods;
}

static void clear_method(struct java_method *method)
{
    profile_release(method->method);
    map__each (slot, &method->interpreted)
        profile_release(slot->value);
    map__free(&method->interpreted);
    array__free(&method->lines);
}

static bool keep_method(const struct map_slot *slot, void *keep_used)
{
    struct java_method *method = slot->value;
    if (keep_used && method->used) {
        method->used = false;
        return true;
    }
    clear_method(method);
    free(method);
    return false;
}

static bool keep_sighting(const struct map_slot *slot, void *keep_used)
{
    struct sighting *sighting = slot->value;
    if (keep_used && sighting->used) {
        sighting->used = false;
        return true;
    }
    free(sighting);
    return false;
}

void methods__trim(struct methods *methods)
{
    map__filter(&methods->by_address, keep_method, methods);
    // A class is looked at only when an epoch ends, and that is when the sighting is needed.
    map__each (slot, &methods->by_address) {
        struct sighting *sighting = map__get(&methods->sightings, ((struct java_method *)slot->value)->class_address);
        if (sighting)
            sighting->used = true;
    }
    map__filter(&methods->sightings, keep_sighting, methods);
}

void methods__free(struct methods *methods)
{
    if (!methods)
        return;
    map__filter(&methods->by_address, keep_method, NULL);
    map__filter(&methods->sightings, keep_sighting, NULL);
    map__free(&methods->by_address);
    map__free(&methods->sightings);
    array__free(&methods->read_for_code);
    free(methods);
}

struct text {
    size_t length;
    char bytes[SYMBOL_MOST_BYTES + 1];
};

static bool read_symbol(const struct vm *vm, uint64_t symbol, struct text *text)
{
    text->length = pages__short(vm->pages, symbol + vm->layout.symbol_length);
    if (text->length > SYMBOL_MOST_BYTES)
        text->length = SYMBOL_MOST_BYTES;
    text->bytes[text->length] = '\0';
    // Modified UTF-8 has no zero byte, and most other memory has.
    return text->length && pages__read(vm->pages, symbol + vm->layout.symbol_body, text->bytes, text->length) &&
           strlen(text->bytes) == text->length;
}

static bool read_pool_symbol(const struct vm *vm, uint64_t pool, uint64_t index, struct text *text)
{
    return (vm->layout.pool_length < 0 || (int64_t)index < pages__int(vm->pages, pool + vm->layout.pool_length)) &&
           read_symbol(vm, pages__word(vm->pages, pool + vm->layout.pool_bytes + WORD * index), text);
}

// Inside the JVM a hidden class is Lambda+0x1f00, and everywhere else Lambda.0x1f00.
static void spell_hidden_name(char *name)
{
    char *plus = strrchr(name, '+');
    if (plus && strncmp(plus, "+0x", 3) == 0 && plus[3] && !plus[3 + strspn(plus + 3, "0123456789abcdef")])
        *plus = '.';
}

static bool read_loader(const struct vm *vm, uint64_t class, struct reading *reading, bool *bootstrap)
{
    const struct layout *layout = &vm->layout;
    uint64_t loader = pages__word(vm->pages, class + layout->class_loader);
    // What follows the link to the next loader never changes: the loader's class, its name with its identity hash,
    // and a serial number. So it tells one loader from another that later has the same address.
    uint64_t tail[MOST_LOADER_TAIL / WORD] = { 0 };
    uint64_t tail_offset = layout->loader_next + WORD, tail_size = layout->loader_bytes - tail_offset;
    if (!pages__read(vm->pages, loader + tail_offset, tail, tail_size < sizeof(tail) ? tail_size : sizeof(tail)))
        return false;

    *bootstrap = !pages__word(vm->pages, loader + layout->loader_object);
    reading->method.lasting = *bootstrap && !pages__word(vm->pages, loader + layout->loader_next);
    reading->fingerprint = XXH3_64bits_withSeed(tail, sizeof(tail), loader);
    reading->nameless_loader = layout->loader_is_hidden >= 0
                                   ? pages__number(vm->pages, loader + layout->loader_is_hidden, 1)
                                   : layout->release >= JDK_HIDDEN_CLASSES;
    return true;
}

static const struct type *read_class(const struct vm *vm, uint64_t address, struct reading *reading)
{
    const struct layout *layout = &vm->layout;
    struct text name;
    bool bootstrap = false;
    reading->nameless_loader = true;
    if (!read_symbol(vm, pages__word(vm->pages, address + layout->class_name), &name) ||
        (layout__has(layout, FEATURE_LOADERS) && !read_loader(vm, address, reading, &bootstrap)))
        return NULL;

    reading->method.class_address = address;
    reading->fingerprint = XXH3_64bits_withSeed(name.bytes, name.length, reading->fingerprint);
    if (layout->release >= JDK_HIDDEN_CLASSES)
        spell_hidden_name(name.bytes);
    return profile__type(vm->profile, profile__symbol(vm->profile, name.bytes, name.length),
                         bootstrap ? TYPE_BOOTSTRAP : TYPE_APPLICATION);
}

static bool read_method(const struct vm *vm, uint64_t address, struct reading *reading)
{
    const struct layout *layout = &vm->layout;
    struct java_method *method = &reading->method;
    struct watch *watch = &method->watch;
    *reading = (struct reading){ .method.watch.address = pages__word(vm->pages, address + layout->method_const) };
    if ((address | watch->address) % WORD)
        return false;

    struct text name, descriptor;
    uint64_t pool = watch__add(watch, vm->pages, layout->const_pool, WORD);
    if (!read_pool_symbol(vm, pool, watch__add(watch, vm->pages, layout->const_name, 2), &name) ||
        !read_pool_symbol(vm, pool, watch__add(watch, vm->pages, layout->const_signature, 2), &descriptor) ||
        descriptor.bytes[0] != '(')
        return false;
    const struct type *type = read_class(vm, pages__word(vm->pages, pool + layout->pool_holder), reading);
    if (!type)
        return false;

    method->method = profile__method(vm->profile, type, profile__symbol(vm->profile, name.bytes, name.length),
                                     profile__symbol(vm->profile, descriptor.bytes, descriptor.length));
    method->code = watch->address + layout->const_bytes;
    method->code_size = watch__add(watch, vm->pages, layout->const_code_size, 2);
    method->is_native = method->code_size == 0; // an abstract method is on no stack
    return true;
}

// Steps of bci and line from (0, 0): five bits and three in one byte, or else 0xff and two numbers.
static void read_lines(const struct vm *vm, struct java_method *method)
{
    if (!layout__has(&vm->layout, FEATURE_LINES) ||
        !(pages__short(vm->pages, method->watch.address + vm->layout.const_flags) & HAS_LINE_TABLE))
        return;
    struct stream stream = stream__at(vm->pages, &vm->layout, method->code + method->code_size);
    struct line_start start = { 0 };
    for (uint8_t byte; method->lines.count < MOST_LINES && (byte = stream__byte(&stream));) {
        start.bci += byte == 0xff ? (uint32_t)stream__signed(&stream) : byte >> 3U;
        start.line += byte == 0xff ? (uint32_t)stream__signed(&stream) : byte & 7U;
        array__push(&method->lines, start);
    }

    // A later version of the method often gets the very same addresses, and may differ in its lines alone.
    uint64_t table = method->code + method->code_size;
    struct watch *watch = &method->watch;
    if (stream.address - watch->address > WATCH_SPAN_MOST) {
        watch = &method->far_lines;
        watch->address = table;
    }
    watch__add_stretch(watch, vm->pages, table - watch->address, stream.address - table);
    method->has_unwatched_lines = stream.address - table > WATCH_SPAN_MOST;
}

// Notes that the class is there now, and returns whether it was there before `time_ns` too.
static bool seen_before(struct methods *methods, const struct reading *reading, const struct moment *moment)
{
    struct sighting *sighting = map__get(&methods->sightings, reading->method.class_address);
    if (!sighting)
        map__put(&methods->sightings, reading->method.class_address, sighting = mem_new(struct sighting));

    uint64_t now_ns = clock_now_ns();
    // A namesake may have come and gone. That is allowed for only where no counter could ever settle it.
    bool doubtful = reading->nameless_loader && (moment->class_epoch || now_ns - sighting->last_ns > SECOND);
    if (sighting->fingerprint != reading->fingerprint && sighting->fingerprint)
        methods->vm->history.churn_ns = now_ns;
    if (sighting->fingerprint != reading->fingerprint || doubtful)
        *sighting = (struct sighting){ .fingerprint = reading->fingerprint, .first_ns = now_ns };
    sighting->last_ns = now_ns;
    sighting->used = true;
    return sighting->first_ns <= moment->time_ns;
}

static bool nothing_unloaded_since(struct vm *vm, const struct moment *moment)
{
    return same_epoch(history__now(&vm->history).class_epoch, moment->class_epoch);
}

static bool reads_the_same(const struct java_method *a, const struct java_method *b)
{
    return a->method == b->method && a->watch.stretch_hash == b->watch.stretch_hash &&
           a->far_lines.stretch_hash == b->far_lines.stretch_hash;
}

static bool is_unchanged(struct vm *vm, struct java_method *method, bool may_trust)
{
    if (method->has_unwatched_lines && method->watch.checked != vm->watchlist.batch)
        return false;
    return watch__holds(&method->watch, &vm->watchlist, &vm->history, may_trust) &&
           (!method->far_lines.span || watch__holds(&method->far_lines, &vm->watchlist, &vm->history, may_trust));
}

static enum finding load(struct methods *methods, uint64_t address, const struct moment *moment,
                         struct java_method **found)
{
    struct vm *vm = methods->vm;
    struct reading reading;
    if (!read_method(vm, address, &reading))
        return nothing_unloaded_since(vm, moment) ? FINDING_NOTHING : FINDING_UNPROVEN;

    struct java_method *fresh = &reading.method;
    fresh->archived = address >= methods->archive_low && address < methods->archive_high;
    fresh->lasting |= fresh->archived;
    read_lines(vm, fresh);
    if (!seen_before(methods, &reading, moment) && !fresh->archived && !nothing_unloaded_since(vm, moment)) {
        array__free(&fresh->lines);
        return FINDING_UNPROVEN;
    }

    // Replaced in place, because the watchlist may point to it.
    struct java_method *method = map__get(&methods->by_address, address);
    if (!method)
        map__put(&methods->by_address, address, method = mem_new(struct java_method));
    if (method->watch.listed == vm->watchlist.batch && !reads_the_same(method, fresh))
        vm->watchlist.misled = true;
    clear_method(method);
    *method = *fresh;
    profile_hold(method->method);
    method->epoch = moment->class_epoch;
    method->watch.checked = method->far_lines.checked = vm->watchlist.batch;
    method->used = true;
    *found = method;
    return FINDING_PROVEN;
}

// For a site this is charged a second time, with the reading of its code; that errs on the safe side.
static enum finding load_on_credit(struct methods *methods, uint64_t address, const struct moment *moment,
                                   struct java_method **found)
{
    uint64_t start_ns = clock_now_ns();
    if (!credit__is_left(&methods->vm->credit, start_ns))
        return FINDING_UNPROVEN;
    enum finding finding = load(methods, address, moment, found);
    credit__charge(&methods->vm->credit, start_ns);
    return finding;
}

enum finding methods__find(struct methods *methods, uint64_t address, const struct moment *moment, enum method_use use,
                           struct java_method **found)
{
    struct vm *vm = methods->vm;
    struct java_method *method = map__get(&methods->by_address, address);
    if (!method || use == METHOD_AFRESH || !(method->lasting || same_epoch(method->epoch, moment->class_epoch)))
        return load_on_credit(methods, address, moment, found);

    // Its class was there. What the watch looks for is a version that redefinition has freed, which is the only
    // explanation for a change unless classes have been unloaded since.
    bool may_trust = use == METHOD_FOR_SAMPLE || vm->watchlist.caching_on_trust;
    if (!method->archived && !is_unchanged(vm, method, may_trust) &&
        (method->lasting || nothing_unloaded_since(vm, moment)))
        return load_on_credit(methods, address, moment, found);
    method->used = true;
    *found = method;
    return FINDING_PROVEN;
}

static enum finding find_anew_for_code(struct methods *methods, uint64_t address, const struct moment *moment,
                                       struct java_method **found)
{
    if (methods->code_batch != methods->vm->watchlist.batch)
        methods->read_for_code.count = 0;
    methods->code_batch = methods->vm->watchlist.batch;
    const struct java_method *known = map__get(&methods->by_address, address);
    if (!known || known->watch.changed || !(known->lasting || same_epoch(known->epoch, moment->class_epoch)))
        array__push(&methods->read_for_code, address);
    return methods__find(methods, address, moment, METHOD_FOR_CACHE, found);
}

void methods__doubt_code(struct methods *methods)
{
    array__each (address, &methods->read_for_code) {
        struct java_method *method = map__get(&methods->by_address, *address);
        if (method && methods->code_batch == methods->vm->watchlist.batch)
            method->epoch = 0;
    }
    methods->read_for_code.count = 0;
}

enum finding methods__find_for_code(struct methods *methods, uint64_t address, const struct moment *moment,
                                    uint64_t code_batch, struct java_method **found)
{
    // What was at the address while the code pointed to it is the code's own method, whatever has become of it since.
    struct java_method *method = *found = map__get(&methods->by_address, address);
    if (!method || method->watch.changed || method->far_lines.changed || method->watch.checked < code_batch ||
        !(method->lasting || same_epoch(method->epoch, moment->class_epoch)))
        return find_anew_for_code(methods, address, moment, found);
    method->used = true;
    return FINDING_PROVEN;
}

// The table is in no order. The line is that of the last start at or before `bci`, as in the JVM's own traces.
static uint32_t line_of(const struct java_method *method, uint32_t bci)
{
    struct line_start best = { 0 };
    array__each (start, &method->lines) {
        if (start->bci == bci)
            return start->line;
        if (start->bci < bci && start->bci >= best.bci)
            best = *start;
    }
    return best.line;
}

const struct frame *methods__frame(const struct methods *methods, const struct java_method *method,
                                   enum frame_kind kind, uint32_t bci)
{
    if (method->is_native)
        return profile__frame(methods->vm->profile, method->method, FRAME_NATIVE, 0, 0);
    return profile__frame(methods->vm->profile, method->method, kind, line_of(method, bci), bci);
}

const struct frame *methods__interpreted_frame(const struct methods *methods, struct java_method *method, uint32_t bci)
{
    const struct frame *frame = map__get(&method->interpreted, bci);
    if (!frame) {
        frame = methods__frame(methods, method, FRAME_INTERPRETED, bci);
        profile_hold(frame);
        map__put(&method->interpreted, bci, frame);
    }
    return frame;
}
