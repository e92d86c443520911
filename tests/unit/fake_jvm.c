#include "fake_jvm.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "hotspot/conventions.h"
#include "model/frames.h"

#define MEMORY_BYTES MIB
#define CODE_START (256 * KIB)
#define SEGMENT_MAP (128 * KIB)
#define SEGMENT_SHIFT 10 // large enough for a whole blob
#define STACK_BASE 0x7000000
#define BYTECODES 16

#ifdef FOR_ARM64
#define CALL_STUB "80003fd6 bf030091 fd7bc1a8 c0035fd6" // blr x4; mov sp, fp; ldp fp, lr, [sp], #16; ret
#define LAUNCHER 0x00, 0x00, 0x3f, 0xd6                 // blr x0
#define CALL_BYTES 4
#define DISPATCH "20011fd6" // br x9
#else
#define CALL_STUB "ffd6 c9 c3"    // call rsi; leave; ret
#define LAUNCHER 0xff, 0xd0, 0xf4 // call rax; hlt
#define CALL_BYTES 2
#define DISPATCH "909090f4"
#endif

struct symbol_object {
    uint16_t length;
    char body[62];
};

struct method_object {
    uint64_t constant;
    struct constant_object {
        uint64_t pool;
        uint16_t flags, code_size, name, signature;
    } constant_part;
    uint8_t bytecodes[BYTECODES], lines[BYTECODES + 4];
    struct pool_object {
        uint64_t holder, length;
    } pool;
    uint64_t symbols[2];
    struct class_object {
        uint64_t name, loader;
    } holder;
    struct loader_object {
        uint64_t object, is_hidden, next, serial;
    } loader;
    struct symbol_object name, signature, class_name;
};

struct blob_object {
    uint64_t used;
    struct blob_header {
        uint64_t name, method;
        int32_t size, frame_size, frame_complete, code, data;
        int32_t id, level, stubs, handlers, original_pc, descs, descs_end, scopes, metadata, deopt;
    } header;
    uint8_t code[256];
    struct desc_object {
        int32_t pc, scope;
    } descs[8];
    uint8_t scopes[128];
    uint64_t metadata[24];
    char name[32];
};

struct globals {
    uint64_t heap, entry_return, collections, unloaded;
    struct heap_object {
        uint64_t low, high, segment_map, shift;
    } code_heap;
    uint8_t launcher[16];
    uint64_t interpreter;
    struct queue_object {
        uint64_t buffer, end;
    } queue;
};

static uint64_t address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

static void read_memory(void *context, struct memory_range *ranges, size_t count)
{
    struct fake_jvm *jvm = context;
    jvm->reads += count > 0;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        uint64_t offset = range->address - address_of(jvm->memory);
        range->ok = !jvm->exited && offset < MEMORY_BYTES && range->size <= MEMORY_BYTES - offset;
        if (range->ok)
            memcpy(range->into, jvm->memory + offset, range->size);
    }
}

static struct vm_offsets offsets_of(const struct globals *globals)
{
    struct vm_offsets offsets;
    memset(&offsets, 0xff, sizeof(offsets));
#define AT(member, type, field) offsets.member = offsetof(struct type, field)
    AT(heap_memory, heap_object, low), AT(heap_segment_map, heap_object, segment_map);
    AT(heap_segment_shift, heap_object, shift), AT(space_low, heap_object, low), AT(space_high, heap_object, high);
    AT(block_used, blob_object, used), AT(block_bytes, blob_object, header);
    AT(blob_name, blob_header, name), AT(blob_size, blob_header, size), AT(blob_frame_size, blob_header, frame_size);
    AT(blob_frame_complete, blob_header, frame_complete), AT(blob_code, blob_header, code);
    AT(blob_data, blob_header, data), AT(nmethod_method, blob_header, method), AT(nmethod_id, blob_header, id);
    AT(nmethod_level, blob_header, level), AT(nmethod_stubs, blob_header, stubs);
    AT(nmethod_handlers, blob_header, handlers), AT(nmethod_original_pc, blob_header, original_pc);
    AT(nmethod_descs, blob_header, descs), AT(nmethod_descs_end, blob_header, descs_end);
    AT(nmethod_scopes, blob_header, scopes), AT(nmethod_metadata, blob_header, metadata);
    AT(nmethod_deopt, blob_header, deopt), AT(desc_pc, desc_object, pc), AT(desc_scope, desc_object, scope);
    AT(method_const, method_object, constant);
    AT(const_pool, constant_object, pool), AT(const_flags, constant_object, flags);
    AT(const_code_size, constant_object, code_size), AT(const_name, constant_object, name);
    AT(const_signature, constant_object, signature), AT(pool_holder, pool_object, holder);
    AT(pool_length, pool_object, length), AT(class_name, class_object, name), AT(class_loader, class_object, loader);
    AT(loader_object, loader_object, object), AT(loader_next, loader_object, next);
    AT(loader_is_hidden, loader_object, is_hidden);
    AT(symbol_length, symbol_object, length), AT(symbol_body, symbol_object, body);
    AT(queue_buffer, queue_object, buffer), AT(queue_end, queue_object, end);
#undef AT
    memset((void *)offsets.missing, 0, sizeof(offsets.missing));
    offsets.codelet_size = 0;
    offsets.codelet_description = WORD;
    offsets.static_interpreter = (int64_t)address_of(&globals->interpreter);
    offsets.desc_bytes = sizeof(struct desc_object);
    offsets.const_bytes = sizeof(struct constant_object);
    offsets.pool_bytes = sizeof(struct pool_object);
    offsets.loader_bytes = sizeof(struct loader_object);
    offsets.wrapper_anchor = offsets.anchor_sp = offsets.anchor_pc = offsets.anchor_fp = 0;
    offsets.static_code_heaps = (int64_t)address_of(&globals->heap);
    offsets.static_entry_return = (int64_t)address_of(&globals->entry_return);
    offsets.release = 17;
    offsets.one_code_heap = true;
    offsets.blob_pointers = offsets.has_sweeper = offsets.has_thread_array = false;
    return offsets;
}

struct fake_jvm *fake_jvm__new(void)
{
    struct fake_jvm *jvm = mem_new(struct fake_jvm);
    jvm->memory = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    jvm->used = 4 * KIB;
    memset(jvm->memory + SEGMENT_MAP, 0xff, MEMORY_BYTES >> SEGMENT_SHIFT);
    uint64_t base = address_of(jvm->memory);
    struct globals *globals = (struct globals *)jvm->memory;
    *globals = (struct globals){
        .heap = address_of(&globals->code_heap),
        .entry_return = fake_jvm__blob(jvm, "call_stub", CALL_STUB, 0, 0, NULL) + CALL_BYTES,
        .code_heap = { base + CODE_START, base + MEMORY_BYTES, base + SEGMENT_MAP, SEGMENT_SHIFT },
        .interpreter = address_of(&globals->queue),
        .launcher = { LAUNCHER },
    };
    jvm->interpreter = fake_jvm__codelet(jvm, "invoke return entry points", DISPATCH);
    jvm->unloaded = &globals->unloaded;
    jvm->collections = &globals->collections;
    jvm->registers = jvm->snapshot.head.registers;

    jvm->dict = dictionary__new(0);
    jvm->loaders = workers__new("loader", 1, 8, -1);
    jvm->target = (struct target_view){ .root = -1, .memory = { read_memory, jvm }, .space = address_space__new() };
    address_space__map(jvm->target.space,
                       &(struct mapping){ base, base + 4 * KIB, 0, 0, MAPPING_FOREVER, MAPPING_ANONYMOUS, NULL });
    struct pc_sources *sources = &jvm->cache.sources;
    *sources = (struct pc_sources){ &jvm->target,   library_cache__new(jvm->dict, jvm->loaders),
                                    jvm->dict,      remote_mem__new(),
                                    symexec__new(), &jvm->builder,
                                    .jvm = NULL };
    remote_mem__begin(sources->remote, &jvm->target.memory);
    struct vm vm = { jvm->dict, sources->remote, .symexec = sources->symexec, .offsets = offsets_of(globals) };
    sources->jvm = jvm__new(vm, &jvm->target.memory, &(struct vmstructs){ 0 });
    struct epochs *epochs = &sources->jvm->vm.epochs;
    epochs->started = epochs->counts_gcs = true;
    epochs->addresses[COUNTER_GCS] = address_of(jvm->collections);
    epochs->addresses[COUNTER_UNLOADED] = address_of(jvm->unloaded);
    return jvm;
}

void fake_jvm__free(struct fake_jvm *jvm)
{
    struct pc_sources *sources = &jvm->cache.sources;
    workers__free(jvm->loaders);
    pc_cache__free(&jvm->cache);
    jvm__free(sources->jvm);
    library_cache__forget(sources->libraries, &jvm->target);
    library_cache__free(sources->libraries);
    remote_mem__free(sources->remote);
    symexec__free(sources->symexec);
    array__free(&jvm->builder.frames);
    address_space__free(jvm->target.space);
    dictionary__free(jvm->dict);
    munmap(jvm->memory, MEMORY_BYTES);
    free(jvm);
}

static uint64_t set_symbol(struct symbol_object *symbol, const char *text, size_t length)
{
    symbol->length = length;
    memcpy(symbol->body, text, length);
    return address_of(symbol);
}

uint64_t fake_jvm__method(struct fake_jvm *jvm, const char *name)
{
    struct method_object *method = (struct method_object *)(jvm->memory + jvm->used);
    jvm->used += sizeof(*method);
    const char *dot = strrchr(name, '.');
    method->constant = address_of(&method->constant_part);
    method->constant_part = (struct constant_object){ address_of(&method->pool), 1, BYTECODES, 0, 1 };
    memcpy(method->lines, (uint8_t[]){ 0xff, 0, 200, 0 }, 4); // bci + 0, line + 100 in zigzag and two bytes
    memset(method->lines + 4, 1 << 3 | 1, BYTECODES - 1);
    method->pool = (struct pool_object){ address_of(&method->holder), 2 };
    method->symbols[0] = set_symbol(&method->name, dot + 1, strlen(dot + 1));
    method->symbols[1] = set_symbol(&method->signature, "()V", 3);
    method->holder =
        (struct class_object){ set_symbol(&method->class_name, name, dot - name), address_of(&method->loader) };
    method->loader = (struct loader_object){ 1, false, 1, jvm->used };
    return address_of(method);
}

uint8_t *fake_jvm__lengthen_lines(struct fake_jvm *jvm, uint64_t address, size_t bytes)
{
    struct method_object *method = (struct method_object *)address;
    uint8_t *moved = memcpy(jvm->memory + jvm->used, &method->constant_part, sizeof(method->constant_part));
    uint8_t *lines = moved + sizeof(method->constant_part) + BYTECODES;
    jvm->used += 2 * bytes;
    method->constant = address_of(moved);
    memset(lines, 1, bytes);
    lines[bytes - 1] = 1 << 3 | 1;
    return &lines[bytes - 1];
}

void fake_jvm__replace_class(struct fake_jvm *jvm, uint64_t address, const char *class_name)
{
    struct method_object *method = (struct method_object *)address;
    ++*jvm->unloaded;
    ++*jvm->collections;
    method->loader.serial++;
    set_symbol(&method->class_name, class_name, strlen(class_name));
}

uint64_t fake_jvm__blob(struct fake_jvm *jvm, const char *name, const char *hex, int frame_words, uint64_t method,
                        const struct fake_scope *scopes)
{
    static int32_t compile_id;
    struct blob_object *blob = (struct blob_object *)(jvm->memory + CODE_START + (jvm->code_used << SEGMENT_SHIFT));
    jvm->memory[SEGMENT_MAP + jvm->code_used++] = 0;
    *blob = (struct blob_object){ .used = 1 };
    snprintf(blob->name, sizeof(blob->name), "%s", name);
    int32_t size = 0;
    for (; *(hex += strspn(hex, " ")); hex += 2)
        blob->code[size++] = strtoul((char[]){ hex[0], hex[1], '\0' }, NULL, 16);

    size_t count = 0, scope_bytes = 1, methods = 0;
    for (; scopes && scopes[count].methods[0]; count++) {
        uint8_t caller = 0;
        for (size_t i = 0; i < COUNT_OF(scopes->methods) && scopes[count].methods[i]; i++) {
            blob->metadata[methods++] = scopes[count].methods[i];
            memcpy(blob->scopes + scope_bytes, (uint8_t[]){ caller, methods, i + 2 }, 3);
            caller = scope_bytes;
            scope_bytes += 3;
        }
        blob->descs[count] = (struct desc_object){ (int32_t)scopes[count].pc_offset, caller };
    }

#define FROM_HEADER(field) (int32_t)(offsetof(struct blob_object, field) - offsetof(struct blob_object, header))
    int32_t end = FROM_HEADER(code) + size + 2; // the second-last byte stands for the deoptimization handler
    blob->header = (struct blob_header){
        .name = address_of(blob->name),
        .method = method,
        .size = sizeof(*blob),
        .frame_size = frame_words,
        .code = FROM_HEADER(code),
        .data = end,
        .id = ++compile_id,
        .level = 4,
        .stubs = end,
        .handlers = end,
        .descs = FROM_HEADER(descs),
        .descs_end = FROM_HEADER(descs) + count * sizeof(struct desc_object),
        .scopes = FROM_HEADER(scopes),
        .metadata = FROM_HEADER(metadata),
        .deopt = end - 1,
    };
#undef FROM_HEADER
    return address_of(blob->code);
}

// A codelet is its size, its description and its code. Each one's size extends to the start of the next.
uint64_t fake_jvm__codelet(struct fake_jvm *jvm, const char *name, const char *hex)
{
    char whole[1024];
    snprintf(whole, sizeof(whole), "%032d %s", 0, hex);
    uint64_t *codelet = (uint64_t *)fake_jvm__blob(jvm, "Interpreter", whole, 0, 0, NULL);
    struct blob_object *blob = (struct blob_object *)((char *)codelet - offsetof(struct blob_object, code));
    snprintf((char *)blob->scopes, sizeof(blob->scopes), "%s", name);
    codelet[0] = blob->header.data - blob->header.code;
    codelet[1] = address_of(blob->scopes);

    struct queue_object *queue = &((struct globals *)jvm->memory)->queue;
    if (jvm->last_codelet)
        jvm->last_codelet[0] = address_of(codelet) - address_of(jvm->last_codelet);
    else
        queue->buffer = address_of(codelet);
    queue->end = address_of(codelet) + codelet[0] - queue->buffer;
    jvm->last_codelet = codelet;
    return address_of(&codelet[2]);
}

void fake_jvm__free_blob(struct fake_jvm *jvm, uint64_t code)
{
    ((struct blob_object *)(code - offsetof(struct blob_object, code)))->used = 0;
    jvm->memory[SEGMENT_MAP + --jvm->code_used] = 0xff;
    ++*jvm->collections;
}

void fake_jvm__push(struct fake_jvm *jvm, uint64_t word)
{
    jvm->registers[REGISTER_SP] -= WORD;
    jvm->snapshot.words[(jvm->registers[REGISTER_SP] - STACK_BASE) / WORD] = word;
}

void fake_jvm__call(struct fake_jvm *jvm, uint64_t return_address)
{
#ifdef FOR_ARM64
    jvm->registers[REGISTER_LR] = return_address;
#else
    fake_jvm__push(jvm, return_address);
#endif
}

// Pushes an interpreted or entry frame. Slot -1 gets the caller's sp, and the lowest slot gets `last`.
static void enter(struct fake_jvm *jvm, uint64_t method, int lowest_slot, uint64_t last)
{
#ifdef FOR_ARM64
    fake_jvm__push(jvm, jvm->registers[REGISTER_LR]);
#endif
    uint64_t caller_sp = jvm->registers[REGISTER_SP] + WORD;
    fake_jvm__push(jvm, jvm->registers[REGISTER_FP]);
    jvm->registers[REGISTER_FP] = jvm->registers[REGISTER_SP];
    for (int slot = -1; slot > lowest_slot; slot--)
        fake_jvm__push(jvm, slot == SLOT_CALLER_SP ? caller_sp : slot == SLOT_METHOD ? method : 0);
    fake_jvm__push(jvm, last);
}

void fake_jvm__start_thread(struct fake_jvm *jvm)
{
    const struct globals *globals = (const struct globals *)jvm->memory;
    memset(&jvm->snapshot, 0, sizeof(jvm->snapshot));
    jvm->snapshot.head = (struct snapshot){
        .record.time_ns = clock_now_ns(),
        .registers[REGISTER_SP] = STACK_BASE + sizeof(jvm->snapshot.words),
        .stack_address = STACK_BASE,
        .stack_size = sizeof(jvm->snapshot.words),
        .flags = SNAPSHOT_USER | SNAPSHOT_JVM_STATE,
        .jvm.globals = { [COUNTER_GCS] = *jvm->collections, [COUNTER_UNLOADED] = *jvm->unloaded },
    };
    fake_jvm__push(jvm, 0);
    uint64_t wrapper = jvm->registers[REGISTER_SP];
    fake_jvm__call(jvm, address_of(globals->launcher) + CALL_BYTES);
    enter(jvm, 0, SLOT_CALL_WRAPPER, wrapper);
    fake_jvm__call(jvm, globals->entry_return);
}

void fake_jvm__interpret(struct fake_jvm *jvm, uint64_t method, uint32_t bci)
{
    uint64_t bytecode = ((struct method_object *)method)->constant + sizeof(struct constant_object) + bci;
    enter(jvm, method, SLOT_BYTECODE, bytecode);
    fake_jvm__call(jvm, jvm->interpreter);
}

const char *fake_jvm__walk(struct fake_jvm *jvm, uint64_t pc)
{
    enum { MAX_FRAMES = 16 };
    static char names[4096];
    const struct frame *frames[MAX_FRAMES + THREAD_START_FRAMES + 1];
    struct walk walk = { .snapshot = &jvm->snapshot.head, .last_chance = true };
    jvm->registers[REGISTER_PC] = pc;

    size_t depth = 0;
    pc_cache__begin(&jvm->cache);
    do {
        depth = walk_user_stack(&jvm->cache, &walk, frames, MAX_FRAMES);
    } while (!pc_cache__end(&jvm->cache));

    size_t length = 0;
    names[0] = '\0';
    for (size_t i = walk.stack_end && depth <= MAX_FRAMES ? depth - 2 : depth; i-- > 0 && length < sizeof(names);) {
        const struct method *method = frames[i]->method;
        const char *gap = length ? " " : "";
        length += frame__is_java(frames[i])
                      ? snprintf(names + length, sizeof(names) - length, "%s%s.%s:%u", gap, method->type->name->text,
                                 method->name->text, frames[i]->line)
                      : snprintf(names + length, sizeof(names) - length, "%s%s", gap, method->name->text);
    }
    return names;
}
