#include "libjvm.h"

#include "hotspot/vm_offsets.h"

#define OBJECT_BYTES MOCK_OBJECT_BYTES
#define ABSENT UINT64_MAX // a row with this value counts as missing

static struct mock_jvm mock;
static size_t field_count, type_count, words_used;

uint64_t gHotSpotVMStructs, gHotSpotVMStructEntryArrayStride, gHotSpotVMStructEntryTypeNameOffset,
    gHotSpotVMStructEntryFieldNameOffset, gHotSpotVMStructEntryIsStaticOffset, gHotSpotVMStructEntryOffsetOffset,
    gHotSpotVMStructEntryAddressOffset, gHotSpotVMTypes, gHotSpotVMTypeEntryArrayStride,
    gHotSpotVMTypeEntryTypeNameOffset, gHotSpotVMTypeEntrySizeOffset, gHotSpotVMIntConstants,
    gHotSpotVMIntConstantEntryArrayStride, gHotSpotVMIntConstantEntryNameOffset, gHotSpotVMIntConstantEntryValueOffset;

static void export_tables(void)
{
    uint64_t **next = mock.exports;
    *(*next++ = &gHotSpotVMStructs) = (uintptr_t)mock.world.fields;
    *(*next++ = &gHotSpotVMStructEntryArrayStride) = sizeof(struct mock_field);
    *(*next++ = &gHotSpotVMStructEntryTypeNameOffset) = offsetof(struct mock_field, type);
    *(*next++ = &gHotSpotVMStructEntryFieldNameOffset) = offsetof(struct mock_field, name);
    *(*next++ = &gHotSpotVMStructEntryIsStaticOffset) = offsetof(struct mock_field, is_static);
    *(*next++ = &gHotSpotVMStructEntryOffsetOffset) = offsetof(struct mock_field, offset);
    *(*next++ = &gHotSpotVMStructEntryAddressOffset) = offsetof(struct mock_field, address);
    *(*next++ = &gHotSpotVMTypes) = (uintptr_t)mock.world.types;
    *(*next++ = &gHotSpotVMTypeEntryArrayStride) = sizeof(struct mock_type);
    *(*next++ = &gHotSpotVMTypeEntryTypeNameOffset) = offsetof(struct mock_type, name);
    *(*next++ = &gHotSpotVMTypeEntrySizeOffset) = offsetof(struct mock_type, size);
    // A constant is a name and a number too, so the same rows serve.
    *(*next++ = &gHotSpotVMIntConstants) = (uintptr_t)mock.world.types;
    *(*next++ = &gHotSpotVMIntConstantEntryArrayStride) = sizeof(struct mock_type);
    *(*next++ = &gHotSpotVMIntConstantEntryNameOffset) = offsetof(struct mock_type, name);
    *(*next++ = &gHotSpotVMIntConstantEntryValueOffset) = offsetof(struct mock_type, size);
}

static void *allocate(size_t size)
{
    void *object = &mock.world.objects[words_used];
    words_used += (size + 7) / 8;
    if (words_used > COUNT_OF(mock.world.objects))
        abort();
    return object;
}

static char *text(const char *bytes, size_t length)
{
    return memcpy(allocate(length + 1), bytes, length);
}

static struct mock_field *row_of(const char *name)
{
    for (struct mock_field *row = mock.world.fields; row->type; row++) {
        size_t length = strlen(row->type);
        if (strncmp(name, row->type, length) == 0 && name[length] == ':' && strcmp(name + length + 2, row->name) == 0)
            return row;
    }
    return NULL;
}

static bool is_retired(const char *name)
{
    static const char *const retired[] = {
        "CodeCache::_heap",    "CompiledMethod::_method",    "InstanceKlass::_class_loader_data",
        "ConstMethod::_flags", "GenericGrowableArray::_len", "Threads::_thread_list",
    };
    for (size_t i = 0; i < COUNT_OF(retired); i++) {
        if (strcmp(name, retired[i]) == 0)
            return true;
    }
    return false;
}

// A type shares its offsets with the one that it extends.
static const char *base_type(const char *type)
{
    static const char *const bases[][2] = {
        { "nmethod", "CodeBlob" },
        { "CompiledMethod", "CodeBlob" },
        { "GrowableArray<int>", "GrowableArrayBase" },
    };
    for (size_t i = 0; i < COUNT_OF(bases); i++) {
        if (strcmp(type, bases[i][0]) == 0)
            return bases[i][1];
    }
    return type;
}

static uint64_t next_offset(const char *type)
{
    uint64_t offset = 0;
    for (const struct mock_field *row = mock.world.fields; row->type; row++)
        offset += row->offset != ABSENT && strcmp(base_type(row->type), base_type(type)) == 0 ? 8 : 0;
    return offset;
}

// Only the first of a member's names that is not retired is in force.
static void declare(bool is_static, const char *const *names)
{
    names += is_retired(*names);
    for (const char *const *name = names; *name; name++) {
        const char *colons = strrchr(*name, ':');
        if (!colons) {
            mock.world.types[type_count++] = (struct mock_type){ *name, OBJECT_BYTES };
        } else if (!row_of(*name)) {
            const char *type = text(*name, colons - 1 - *name);
            uint64_t offset = name == names ? next_offset(type) : ABSENT;
            mock.world.fields[field_count++] = (struct mock_field){
                .type = type,
                .name = colons + 1,
                .is_static = is_static && name == names,
                .offset = offset,
                .address = (uintptr_t)allocate(8),
            };
        }
    }
}

uint64_t *mock_jvm__field(void *object, const char *name)
{
    const struct mock_field *row = row_of(name);
    return (uint64_t *)(row->is_static ? row->address : (uintptr_t)object + row->offset);
}

#define SET(object, name, value) (*mock_jvm__field(object, name) = (uint64_t)(value))
#define DECLARE(member, ...) declare(strncmp(#member, "static_", 7) == 0, (const char *[]){ __VA_ARGS__, NULL });
#define DECLARE_MEMBER(member, feature, ...) DECLARE(member, __VA_ARGS__)

static void declare_all(void)
{
    VM_OFFSETS_MEMBERS(DECLARE_MEMBER)
    DECLARE(static_stubs, "StubCodeDesc::_list") // HotSpot does not declare it, and weft searches for it
    DECLARE(static_version, "Abstract_VM_Version::_s_internal_vm_info_string")
    DECLARE(static_flags, "JVMFlag::flags")
    DECLARE(static_flag_count, "JVMFlag::numFlags")
    DECLARE(flag_bytes, "JVMFlag")
    DECLARE(flag_name, "JVMFlag::_name")
    DECLARE(flag_type, "JVMFlag::_type")
    DECLARE(flag_address, "JVMFlag::_addr")
    DECLARE(sweeper, "nmethod::_none", "nmethod::_stack_traversal_mark")
    row_of("CodeBlob::_mutable_data")->offset = row_of("nmethod::_immutable_data")->offset = ABSENT;
    row_of("CodeHeap::_segmap")->offset = 128; // it has fields of its own
}

static void add_flags(void)
{
    static const char *const names[] = { "DisableAttachMechanism", "UseSerialGC" };
    SET(NULL, "JVMFlag::flags", allocate(0));
    SET(NULL, "JVMFlag::numFlags", COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        void *flag = allocate(OBJECT_BYTES);
        SET(flag, "JVMFlag::_name", names[i]);
        SET(flag, "JVMFlag::_addr", allocate(8)); // of type 0, a bool
    }
}

static void add_counters(void)
{
    static const char name[] = "java.cls.unloadedClasses";
    char *prologue = allocate(OBJECT_BYTES), *entry = allocate(OBJECT_BYTES);
    mock.unloaded_classes = allocate(8);
    SET(NULL, "PerfMemory::_prologue", prologue);
    SET(prologue, "PerfDataPrologue::accessible", 1);
    SET(prologue, "PerfDataPrologue::num_entries", 1);
    SET(prologue, "PerfDataPrologue::entry_offset", entry - prologue);
    SET(entry, "PerfDataEntry::name_offset", text(name, strlen(name)) - entry);
    SET(entry, "PerfDataEntry::data_offset", (char *)mock.unloaded_classes - entry);
}

static void add_thread(void)
{
    void *list = allocate(OBJECT_BYTES), *thread = allocate(OBJECT_BYTES), *os_thread = allocate(OBJECT_BYTES);
    void **local = allocate(16);
    local[1] = thread;
    SET(NULL, "Threads::_number_of_threads", 1);
    SET(NULL, "StubRoutines::_call_stub_return_address", 1);
    SET(NULL, "ThreadsSMRSupport::_java_thread_list", list);
    SET(list, "ThreadsList::_threads", &local[1]);
    SET(thread, "JavaThread::_osthread", os_thread);
    SET(os_thread, "OSThread::_pthread_id", local);
}

static void *new_symbol(const char *name)
{
    void *symbol = allocate(OBJECT_BYTES + strlen(name));
    SET(symbol, "Symbol::_length", strlen(name));
    stpcpy((char *)mock_jvm__field(symbol, "Symbol::_body"), name);
    return symbol;
}

static void add_method(const char *class_name)
{
    void *holder = allocate(OBJECT_BYTES), *loader = mock.loader = allocate(OBJECT_BYTES),
         *pool = allocate(OBJECT_BYTES);
    void **symbols = allocate(16), *constant = allocate(OBJECT_BYTES);
    memcpy(allocate(16), "bytecode\x09\x09", 11); // and two lines
    symbols[0] = new_symbol("run");
    symbols[1] = new_symbol("()V");
    mock.method = allocate(OBJECT_BYTES);
    SET(mock.method, "Method::_constMethod", constant);
    SET(constant, "ConstMethod::_constants", pool);
    SET(constant, "ConstMethod::_signature_index", 1);
    SET(constant, "ConstMethod::_code_size", 8);
    SET(constant, "ConstMethod::_flags._flags", 1);
    SET(pool, "ConstantPool::_length", 2);
    SET(pool, "ConstantPool::_pool_holder", holder);
    SET(holder, "Klass::_name", new_symbol(class_name));
    SET(holder, "Klass::_class_loader_data", loader);
    SET(loader, "ClassLoaderData::_class_loader", loader);
}

// As JDK 20 and later write it.
static uint8_t *put_number(uint8_t *at, uint32_t number)
{
    for (; number >= 191; number = (number - 191) / 64)
        *at++ = 192 + (number - 191) % 64;
    *at++ = number + 1;
    return at;
}

static void add_code(int inlined)
{
    char *heap = allocate(OBJECT_BYTES), *heaps = allocate(OBJECT_BYTES), *block = allocate(OBJECT_BYTES);
    char *blob = mock.blob = allocate(OBJECT_BYTES);
    mock.code = allocate(MOCK_CODE_BYTES);
    char *end = allocate(0), *desc = allocate(OBJECT_BYTES);
    void **pointers = allocate(16);
    pointers[0] = heap;
    pointers[1] = mock.method;
    SET(NULL, "CodeCache::_heaps", heaps);
    SET(heaps, "GrowableArrayBase::_len", 1);
    SET(heaps, "GrowableArray<int>::_data", &pointers[0]);
    SET(heap, "CodeHeap::_log2_segment_size", 12);
    SET(mock_jvm__field(heap, "CodeHeap::_memory"), "VirtualSpace::_low_boundary", block);
    SET(mock_jvm__field(heap, "CodeHeap::_memory"), "VirtualSpace::_high_boundary", end);
    SET(mock_jvm__field(heap, "CodeHeap::_segmap"), "VirtualSpace::_low_boundary", allocate(8));
    SET(block, "HeapBlock::Header::_used", 1);

    uint8_t *scopes = allocate(8 + 5 * inlined), *at = scopes + 1;
    uint32_t scope = 0;
    for (int i = 0; i <= inlined; i++) {
        uint32_t caller = scope;
        scope = at - scopes;
        at = put_number(put_number(put_number(at, caller), 1), 2);
    }
    SET(desc, "PcDesc::_scope_decode_offset", scope);

    SET(blob, "CodeBlob::_name", mock.blob_name = strcpy(allocate(32), "nmethod"));
    SET(blob, "CodeBlob::_size", end - blob);
    SET(blob, "CodeBlob::_frame_size", 2);
    SET(blob, "CodeBlob::_code_begin", mock.code);
    SET(blob, "CodeBlob::_data_offset", end - blob);
    SET(blob, "nmethod::_method", mock.method);
    SET(blob, "nmethod::_stub_offset", end - blob);
    SET(blob, "nmethod::_exception_offset", end - blob);
    SET(blob, "nmethod::_scopes_pcs_offset", desc - blob);
    SET(blob, "nmethod::_dependencies_offset", desc + OBJECT_BYTES - blob);
    SET(blob, "CompiledMethod::_scopes_data_begin", scopes);
    SET(blob, "nmethod::_metadata_offset", (char *)&pointers[1] - blob);
    mock.compile_id = mock_jvm__field(blob, "nmethod::_compile_id");
}

static void add_stub(void)
{
    const void *stub[] = { "and no more", "StubRoutines", "a stub", mock.code, mock.code + MOCK_CODE_BYTES, NULL };
    SET(NULL, "StubCodeDesc::_list", memcpy(allocate(sizeof(stub)), stub, sizeof(stub)));
}

struct mock_jvm *mock_jvm__build(const char *class_name, int inlined)
{
    static const char version[] = "Mock VM (21+0) for linux JRE (21+0), built on a whim";
    memset(&mock, 0, sizeof(mock));
    field_count = type_count = words_used = 0;
    declare_all();
    SET(NULL, "Abstract_VM_Version::_s_internal_vm_info_string", text(version, strlen(version)));
    SET(NULL, "Universe::_collectedHeap", allocate(OBJECT_BYTES));
    add_flags();
    add_counters();
    add_thread();
    add_method(class_name);
    add_code(inlined);
    add_stub();
    export_tables();
    return &mock;
}
