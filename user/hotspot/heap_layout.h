// What weft must know of a JVM to read its objects: the encoding of references and headers, and the offsets of the
// HotSpot fields that describe classes and threads. All of it comes from VMStructs and the JVM's flags.
#pragma once

#include "base/error.h"
#include "bpf/oop_format.h"
#include "hotspot/releases.h"
#include "hotspot/vmstructs.h"

// X(member, is required, names...): as VM_OFFSETS_MEMBERS in vm_offsets.h.
#define HEAP_LAYOUT_MEMBERS(X)                                                                                        \
    X(static_heap, true, "Universe::_collectedHeap")                                                                  \
    X(heap_gc_count, true, "CollectedHeap::_total_collections")                                                       \
    X(heap_gc_active, true, "CollectedHeap::_is_gc_active", "CollectedHeap::_is_stw_gc_active")                       \
    X(static_base, true, "Universe::_narrow_oop._base", "CompressedOops::_narrow_oop._base", "CompressedOops::_base") \
    X(static_shift, true, "Universe::_narrow_oop._shift", "CompressedOops::_narrow_oop._shift",                       \
      "CompressedOops::_shift")                                                                                       \
    X(static_klass_base, true, "Universe::_narrow_klass._base", "CompressedKlassPointers::_narrow_klass._base",       \
      "CompressedKlassPointers::_base")                                                                               \
    X(static_klass_shift, true, "Universe::_narrow_klass._shift", "CompressedKlassPointers::_narrow_klass._shift",    \
      "CompressedKlassPointers::_shift")                                                                              \
    X(static_string_class, true, "SystemDictionary::_well_known_klasses[SystemDictionary::String_klass_knum]",        \
      "vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)]")                                          \
    X(class_name, true, "Klass::_name")                                                                               \
    X(class_super, true, "Klass::_super")                                                                             \
    X(class_layout, true, "Klass::_layout_helper")                                                                    \
    X(class_mirror, true, "Klass::_java_mirror")                                                                      \
    X(class_loader, true, "InstanceKlass::_class_loader_data", "Klass::_class_loader_data")                           \
    X(class_sibling, true, "Klass::_next_sibling")                                                                    \
    X(class_next, false, "Klass::_next_link")                                                                         \
    X(class_state, true, "InstanceKlass::_init_state")                                                                \
    X(class_pool, true, "InstanceKlass::_constants")                                                                  \
    X(class_fields, true, "InstanceKlass::_fields", "InstanceKlass::_fieldinfo_stream")                               \
    X(class_field_count, false, "InstanceKlass::_java_fields_count")                                                  \
    X(static_loaders, false, "ClassLoaderDataGraph::_head")                                                           \
    X(loader_next, false, "ClassLoaderData::_next")                                                                   \
    X(loader_bytes, true, "ClassLoaderData")                                                                          \
    X(loader_classes, false, "ClassLoaderData::_klasses")                                                             \
    X(pool_bytes, true, "ConstantPool")                                                                               \
    X(symbol_length, true, "Symbol::_length")                                                                         \
    X(symbol_body, true, "Symbol::_body")                                                                             \
    X(static_threads, true, "Threads::_thread_list", "ThreadsSMRSupport::_java_thread_list")                          \
    X(thread_next, false, "JavaThread::_next")                                                                        \
    X(list_length, false, "ThreadsList::_length")                                                                     \
    X(list_threads, false, "ThreadsList::_threads")                                                                   \
    X(thread_object, true, "JavaThread::_threadObj")                                                                  \
    X(thread_mounted, false, "JavaThread::_vthread")                                                                  \
    X(thread_pending_monitor, false, "JavaThread::_current_pending_monitor")                                          \
    X(thread_os, true, "JavaThread::_osthread", "Thread::_osthread")                                                  \
    X(os_thread_id, true, "OSThread::_thread_id")

#define HEAP_LAYOUT_MEMBER(member, ...) int64_t member;

struct heap_layout {
    HEAP_LAYOUT_MEMBERS(HEAP_LAYOUT_MEMBER)
    int release;
    uint64_t gc_count; // the address of the number of GCs
    struct oop_format format;
    // Masks for a field's flags, from JDK 21 on. Each flag in the first announces one more number in its record.
    uint32_t field_flags_with_number, field_flag_flat;
};

// Call it once the JVM can run Java code. On failure, `why_not` is a phrase to follow "pid 4121: ".
int heap_layout__read(struct heap_layout *layout, const struct vmstructs *structs, int release,
                      struct remote_mem *remote, struct error *why_not);
