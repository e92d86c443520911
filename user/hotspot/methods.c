#include "hotspot/methods.h"

#include <xxhash.h>

#include "base/clock.h"
#include "hotspot/stream.h"

#define HAS_LINE_TABLE 0x1
#define MAX_LINES 65536
#define MAX_LOADER_TAIL 64

// A class that was seen at an address. If a class with the same fingerprint is there now, it has been there ever since.
struct class_record {
    uint64_t fingerprint;
    uint64_t first_ns, last_ns;
    bool used;
};

struct methods {
    struct vm *vm;
    uint64_t archive_low, archive_high;
    struct map by_address;         // Method* -> java_method
    struct map classes;            // Klass* -> struct class_record
    ARRAY(uint64_t) read_for_code; // the Method* that were read for nmethods in `code_batch`
    uint64_t code_batch;
};

// A method as just read from the JVM, with the fingerprint of its class and loader.
struct parsed_method {
    struct java_method method;
    uint64_t fingerprint;
    bool anonymous_loader; // its loader cannot be told from an earlier one at the same address
};

struct methods *methods__new(struct vm *vm)
{
    struct methods *methods = mem_new(struct methods);
    methods->vm = vm;
    methods->archive_low = remote_mem__word(vm->remote, vm->offsets.static_shared_low);
    methods->archive_high = methods->archive_low ? remote_mem__word(vm->remote, vm->offsets.static_shared_high) : 0;
    return methods;
}

static void clear_method(struct java_method *method)
{
    dictionary_unref(method->method);
    map__each (slot, &method->interpreted)
        dictionary_unref(slot->value);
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

static bool keep_class_record(const struct map_slot *slot, void *keep_used)
{
    struct class_record *record = slot->value;
    if (keep_used && record->used) {
        record->used = false;
        return true;
    }
    free(record);
    return false;
}

void methods__trim(struct methods *methods)
{
    map__filter(&methods->by_address, keep_method, methods);
    // A class record is used only when an epoch ends, which may be rare, so keep it as long as any of its methods.
    map__each (slot, &methods->by_address) {
        struct class_record *record = map__get(&methods->classes, ((struct java_method *)slot->value)->class_address);
        if (record)
            record->used = true;
    }
    map__filter(&methods->classes, keep_class_record, methods);
}

void methods__free(struct methods *methods)
{
    if (!methods)
        return;
    map__filter(&methods->by_address, keep_method, NULL);
    map__filter(&methods->classes, keep_class_record, NULL);
    map__free(&methods->by_address);
    map__free(&methods->classes);
    array__free(&methods->read_for_code);
    free(methods);
}

struct text {
    size_t length;
    char bytes[MAX_SYMBOL_BYTES + 1];
};

static bool read_symbol(const struct vm *vm, uint64_t symbol, struct text *text)
{
    text->length = remote_mem__short(vm->remote, symbol + vm->offsets.symbol_length);
    if (text->length > MAX_SYMBOL_BYTES)
        text->length = MAX_SYMBOL_BYTES;
    text->bytes[text->length] = '\0';
    // Modified UTF-8 contains no zero byte, so a zero shows that this is not a Symbol.
    return text->length && remote_mem__read(vm->remote, symbol + vm->offsets.symbol_body, text->bytes, text->length) &&
           strlen(text->bytes) == text->length;
}

static bool read_pool_symbol(const struct vm *vm, uint64_t pool, uint64_t index, struct text *text)
{
    return (vm->offsets.pool_length < 0 ||
            (int64_t)index < remote_mem__int(vm->remote, pool + vm->offsets.pool_length)) &&
           read_symbol(vm, remote_mem__word(vm->remote, pool + vm->offsets.pool_bytes + WORD * index), text);
}

// A hidden class is named Lambda+0x1f00 inside the JVM, and Lambda.0x1f00 everywhere else.
static void spell_hidden_name(char *name)
{
    char *plus = strrchr(name, '+');
    if (plus && strncmp(plus, "+0x", 3) == 0 && plus[3] && !plus[3 + strspn(plus + 3, "0123456789abcdef")])
        *plus = '.';
}

static bool read_loader(const struct vm *vm, uint64_t class, struct parsed_method *parsed, bool *bootstrap)
{
    const struct vm_offsets *offsets = &vm->offsets;
    uint64_t loader = remote_mem__word(vm->remote, class + offsets->class_loader);
    // The fields after ClassLoaderData::_next never change: the loader's class, its name with its identity hash, and a
    // serial number. So they distinguish this loader from a later one at the same address.
    uint64_t tail[MAX_LOADER_TAIL / WORD] = { 0 };
    uint64_t tail_offset = offsets->loader_next + WORD, tail_size = offsets->loader_bytes - tail_offset;
    if (!remote_mem__read(vm->remote, loader + tail_offset, tail, tail_size < sizeof(tail) ? tail_size : sizeof(tail)))
        return false;

    *bootstrap = !remote_mem__word(vm->remote, loader + offsets->loader_object);
    parsed->method.permanent = *bootstrap && !remote_mem__word(vm->remote, loader + offsets->loader_next);
    parsed->fingerprint = XXH3_64bits_withSeed(tail, sizeof(tail), loader);
    parsed->anonymous_loader = offsets->loader_is_hidden >= 0
                                   ? remote_mem__number(vm->remote, loader + offsets->loader_is_hidden, 1)
                                   : offsets->release >= JDK_HIDDEN_CLASSES;
    return true;
}

static const struct type *read_class(const struct vm *vm, uint64_t address, struct parsed_method *parsed)
{
    const struct vm_offsets *offsets = &vm->offsets;
    struct text name;
    bool bootstrap = false;
    parsed->anonymous_loader = true;
    if (!read_symbol(vm, remote_mem__word(vm->remote, address + offsets->class_name), &name) ||
        (vm_offsets__has(offsets, FEATURE_LOADERS) && !read_loader(vm, address, parsed, &bootstrap)))
        return NULL;

    parsed->method.class_address = address;
    parsed->fingerprint = XXH3_64bits_withSeed(name.bytes, name.length, parsed->fingerprint);
    if (offsets->release >= JDK_HIDDEN_CLASSES)
        spell_hidden_name(name.bytes);
    return dictionary__type(vm->dict, dictionary__symbol(vm->dict, name.bytes, name.length),
                            bootstrap ? TYPE_BOOTSTRAP : TYPE_APPLICATION);
}

static bool read_method(const struct vm *vm, uint64_t address, struct parsed_method *parsed)
{
    const struct vm_offsets *offsets = &vm->offsets;
    struct java_method *method = &parsed->method;
    struct guard *guard = &method->guard;
    *parsed =
        (struct parsed_method){ .method.guard.address = remote_mem__word(vm->remote, address + offsets->method_const) };
    if ((address | guard->address) % WORD)
        return false;

    struct text name, descriptor;
    uint64_t pool = guard__add(guard, vm->remote, offsets->const_pool, WORD);
    if (!read_pool_symbol(vm, pool, guard__add(guard, vm->remote, offsets->const_name, 2), &name) ||
        !read_pool_symbol(vm, pool, guard__add(guard, vm->remote, offsets->const_signature, 2), &descriptor) ||
        descriptor.bytes[0] != '(')
        return false;
    const struct type *type = read_class(vm, remote_mem__word(vm->remote, pool + offsets->pool_holder), parsed);
    if (!type)
        return false;

    method->method = dictionary__method(vm->dict, type, dictionary__symbol(vm->dict, name.bytes, name.length),
                                        dictionary__symbol(vm->dict, descriptor.bytes, descriptor.length));
    method->code = guard->address + offsets->const_bytes;
    method->code_size = guard__add(guard, vm->remote, offsets->const_code_size, 2);
    method->is_native = method->code_size == 0; // abstract methods have no bytecodes either, but are never on a stack
    return true;
}

// Reads the compressed line number table: deltas of bci and line from (0, 0). A delta is one byte, with five bits of
// bci and three of line, or else 0xff and two signed numbers.
static void read_lines(const struct vm *vm, struct java_method *method)
{
    if (!vm_offsets__has(&vm->offsets, FEATURE_LINES) ||
        !(remote_mem__short(vm->remote, method->guard.address + vm->offsets.const_flags) & HAS_LINE_TABLE))
        return;
    struct compressed_stream stream = compressed_stream__at(vm->remote, &vm->offsets, method->code + method->code_size);
    struct line_start start = { 0 };
    for (uint8_t byte; method->lines.count < MAX_LINES && (byte = compressed_stream__byte(&stream));) {
        start.bci += byte == 0xff ? (uint32_t)compressed_stream__signed(&stream) : byte >> 3U;
        start.line += byte == 0xff ? (uint32_t)compressed_stream__signed(&stream) : byte & 7U;
        array__push(&method->lines, start);
    }

    // Guard the table too: a redefined method often gets the same addresses, and may differ only in its line numbers.
    uint64_t table = method->code + method->code_size;
    struct guard *guard = &method->guard;
    if (stream.address - guard->address > MAX_GUARD_SPAN) {
        guard = &method->far_lines;
        guard->address = table;
    }
    guard__add_hashed_range(guard, vm->remote, table - guard->address, stream.address - table);
    method->has_unguarded_lines = stream.address - table > MAX_GUARD_SPAN;
}

// Records that the class is at its address now, and returns whether it was already seen there before the sample.
static bool seen_before(struct methods *methods, const struct parsed_method *parsed, const struct epoch_stamp *stamp)
{
    struct class_record *record = map__get(&methods->classes, parsed->method.class_address);
    if (!record)
        map__put(&methods->classes, parsed->method.class_address, record = mem_new(struct class_record));

    uint64_t now_ns = clock_now_ns();
    // With an anonymous loader, another class of the same name may have come and gone in between. That risk is accepted
    // only if there is no class epoch to rule it out, and only across gaps of up to a second.
    bool ambiguous = parsed->anonymous_loader && (stamp->class_epoch || now_ns - record->last_ns > SECOND);
    if (record->fingerprint != parsed->fingerprint && record->fingerprint)
        methods->vm->epochs.churn_ns = now_ns;
    if (record->fingerprint != parsed->fingerprint || ambiguous)
        *record = (struct class_record){ .fingerprint = parsed->fingerprint, .first_ns = now_ns };
    record->last_ns = now_ns;
    record->used = true;
    return record->first_ns <= stamp->time_ns;
}

static bool nothing_unloaded_since(struct vm *vm, const struct epoch_stamp *stamp)
{
    return same_epoch(epochs__now(&vm->epochs).class_epoch, stamp->class_epoch);
}

static bool same_method(const struct java_method *a, const struct java_method *b)
{
    return a->method == b->method && a->guard.hash == b->guard.hash && a->far_lines.hash == b->far_lines.hash;
}

static bool is_unchanged(struct vm *vm, struct java_method *method, bool may_be_optimistic)
{
    if (method->has_unguarded_lines && method->guard.checked_batch != vm->guards.batch)
        return false;
    return guard__holds(&method->guard, &vm->guards, &vm->epochs, may_be_optimistic) &&
           (!method->far_lines.span || guard__holds(&method->far_lines, &vm->guards, &vm->epochs, may_be_optimistic));
}

// Reads a method from the JVM and caches it, unless its class may have been loaded only after the sample.
static enum lookup_result load(struct methods *methods, uint64_t address, const struct epoch_stamp *stamp,
                               struct java_method **found)
{
    struct vm *vm = methods->vm;
    struct parsed_method parsed;
    if (!read_method(vm, address, &parsed))
        return nothing_unloaded_since(vm, stamp) ? RESULT_NONE : RESULT_STALE;

    struct java_method *fresh = &parsed.method;
    fresh->archived = address >= methods->archive_low && address < methods->archive_high;
    fresh->permanent |= fresh->archived;
    read_lines(vm, fresh);
    if (!seen_before(methods, &parsed, stamp) && !fresh->archived && !nothing_unloaded_since(vm, stamp)) {
        array__free(&fresh->lines);
        return RESULT_STALE;
    }

    // Replace the entry in place, because the guard set may point to its guard.
    struct java_method *method = map__get(&methods->by_address, address);
    if (!method)
        map__put(&methods->by_address, address, method = mem_new(struct java_method));
    if (method->guard.queued_batch == vm->guards.batch && !same_method(method, fresh))
        vm->guards.saw_stale = true;
    clear_method(method);
    *method = *fresh;
    dictionary_ref(method->method);
    method->epoch = stamp->class_epoch;
    method->guard.checked_batch = method->far_lines.checked_batch = vm->guards.batch;
    method->used = true;
    *found = method;
    return RESULT_VALID;
}

// For compiled code this time is charged twice, as pc_cache.c also charges the whole analysis. That errs on the safe
// side.
static enum lookup_result load_within_budget(struct methods *methods, uint64_t address, const struct epoch_stamp *stamp,
                                             struct java_method **found)
{
    uint64_t start_ns = clock_now_ns();
    if (!time_budget__is_left(&methods->vm->time_budget, start_ns))
        return RESULT_STALE;
    enum lookup_result result = load(methods, address, stamp, found);
    time_budget__charge(&methods->vm->time_budget, start_ns);
    return result;
}

enum lookup_result methods__find(struct methods *methods, uint64_t address, const struct epoch_stamp *stamp,
                                 enum method_use use, struct java_method **found)
{
    struct vm *vm = methods->vm;
    struct java_method *method = map__get(&methods->by_address, address);
    if (!method || use == METHOD_RELOAD || !(method->permanent || same_epoch(method->epoch, stamp->class_epoch)))
        return load_within_budget(methods, address, stamp, found);

    // The class was there at the time of the sample. The guard detects that redefinition has freed the method, which is
    // the only explanation for a change unless classes have been unloaded since.
    bool may_be_optimistic = use == METHOD_FOR_SAMPLE || vm->guards.caches_optimistically;
    if (!method->archived && !is_unchanged(vm, method, may_be_optimistic) &&
        (method->permanent || nothing_unloaded_since(vm, stamp)))
        return load_within_budget(methods, address, stamp, found);
    method->used = true;
    *found = method;
    return RESULT_VALID;
}

static enum lookup_result reload_for_code(struct methods *methods, uint64_t address, const struct epoch_stamp *stamp,
                                          struct java_method **found)
{
    if (methods->code_batch != methods->vm->guards.batch)
        methods->read_for_code.count = 0;
    methods->code_batch = methods->vm->guards.batch;
    const struct java_method *known = map__get(&methods->by_address, address);
    if (!known || known->guard.changed || !(known->permanent || same_epoch(known->epoch, stamp->class_epoch)))
        array__push(&methods->read_for_code, address);
    return methods__find(methods, address, stamp, METHOD_FOR_CACHE, found);
}

void methods__invalidate_code(struct methods *methods)
{
    array__each (address, &methods->read_for_code) {
        struct java_method *method = map__get(&methods->by_address, *address);
        if (method && methods->code_batch == methods->vm->guards.batch)
            method->epoch = 0;
    }
    methods->read_for_code.count = 0;
}

enum lookup_result methods__find_for_code(struct methods *methods, uint64_t address, const struct epoch_stamp *stamp,
                                          uint64_t code_batch, struct java_method **found)
{
    // A method that was checked while the nmethod pointed to it is that nmethod's method, whatever has happened since.
    struct java_method *method = *found = map__get(&methods->by_address, address);
    if (!method || method->guard.changed || method->far_lines.changed || method->guard.checked_batch < code_batch ||
        !(method->permanent || same_epoch(method->epoch, stamp->class_epoch)))
        return reload_for_code(methods, address, stamp, found);
    method->used = true;
    return RESULT_VALID;
}

// The table is unsorted. As in the JVM's own stack traces, the line is that of the last entry at or before `bci`.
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
        return dictionary__frame(methods->vm->dict, method->method, FRAME_NATIVE, 0, 0);
    return dictionary__frame(methods->vm->dict, method->method, kind, line_of(method, bci), bci);
}

const struct frame *methods__interpreted_frame(const struct methods *methods, struct java_method *method, uint32_t bci)
{
    const struct frame *frame = map__get(&method->interpreted, bci);
    if (!frame) {
        frame = methods__frame(methods, method, FRAME_INTERPRETED, bci);
        dictionary_ref(frame);
        map__put(&method->interpreted, bci, frame);
    }
    return frame;
}
