// The table of every HotSpot field that weft reads, with the VMStructs names that it has had. Each field belongs to a
// feature. If a JVM lacks a field, weft does without that feature and tells the user what the stacks lack.
#pragma once

#include "hotspot/releases.h"
#include "hotspot/vmstructs.h"

// What a field is needed for. vm_offsets.c says what stacks lack without each feature.
enum jvm_feature {
    FEATURE_NONE, // the field is optional, or vm_offsets__read knows which releases need it
    FEATURE_JAVA_FRAMES,
    FEATURE_COMPILED_NAMES,
    FEATURE_INLINING,
    FEATURE_TIERS,
    FEATURE_CALL_STUBS,
    FEATURE_DEOPTIMIZED,
    FEATURE_LINES,
    FEATURE_LOADERS,
    FEATURE_CODELETS,
    FEATURE_ENTRY_FRAMES,
    FEATURE_ENTRY_ANCHORS,
    FEATURE_ANCHORS,
    FEATURE_THREADS,
    FEATURE_GC_COUNT,
    FEATURE_PERF_DATA,
    FEATURE_STUB_CALLERS,
    FEATURE_REBUILT_FRAMES,
    FEATURE_LOCKS,
    FEATURE_COUNT,
};

// X(member, feature, names...): the member gets the offset, address or size of the first name that VMStructs has, or -1
// if it has none of them.
#define VM_OFFSETS_MEMBERS(X)                                                                                          \
    X(static_code_heaps, FEATURE_JAVA_FRAMES, "CodeCache::_heap", "CodeCache::_heaps")                                 \
    X(heap_memory, FEATURE_JAVA_FRAMES, "CodeHeap::_memory")                                                           \
    X(heap_segment_map, FEATURE_JAVA_FRAMES, "CodeHeap::_segmap")                                                      \
    X(heap_segment_shift, FEATURE_JAVA_FRAMES, "CodeHeap::_log2_segment_size")                                         \
    X(space_low, FEATURE_JAVA_FRAMES, "VirtualSpace::_low_boundary")                                                   \
    X(space_high, FEATURE_JAVA_FRAMES, "VirtualSpace::_high_boundary")                                                 \
    X(block_bytes, FEATURE_JAVA_FRAMES, "HeapBlock")                                                                   \
    X(blob_name, FEATURE_JAVA_FRAMES, "CodeBlob::_name")                                                               \
    X(blob_frame_size, FEATURE_JAVA_FRAMES, "CodeBlob::_frame_size")                                                   \
    X(blob_code, FEATURE_JAVA_FRAMES, "CodeBlob::_code_begin", "CodeBlob::_code_offset")                               \
    X(blob_data, FEATURE_JAVA_FRAMES, "CodeBlob::_data_offset")                                                        \
    X(method_const, FEATURE_JAVA_FRAMES, "Method::_constMethod")                                                       \
    X(const_bytes, FEATURE_JAVA_FRAMES, "ConstMethod")                                                                 \
    X(const_pool, FEATURE_JAVA_FRAMES, "ConstMethod::_constants")                                                      \
    X(const_code_size, FEATURE_JAVA_FRAMES, "ConstMethod::_code_size")                                                 \
    X(const_name, FEATURE_JAVA_FRAMES, "ConstMethod::_name_index")                                                     \
    X(const_signature, FEATURE_JAVA_FRAMES, "ConstMethod::_signature_index")                                           \
    X(pool_bytes, FEATURE_JAVA_FRAMES, "ConstantPool")                                                                 \
    X(pool_holder, FEATURE_JAVA_FRAMES, "ConstantPool::_pool_holder")                                                  \
    X(class_name, FEATURE_JAVA_FRAMES, "Klass::_name")                                                                 \
    X(symbol_length, FEATURE_JAVA_FRAMES, "Symbol::_length")                                                           \
    X(symbol_body, FEATURE_JAVA_FRAMES, "Symbol::_body")                                                               \
    X(block_used, FEATURE_COMPILED_NAMES, "HeapBlock::Header::_used")                                                  \
    X(nmethod_method, FEATURE_COMPILED_NAMES, "CompiledMethod::_method", "nmethod::_method")                           \
    X(nmethod_id, FEATURE_COMPILED_NAMES, "nmethod::_compile_id")                                                      \
    X(nmethod_descs, FEATURE_INLINING, "nmethod::_scopes_pcs_offset")                                                  \
    X(nmethod_descs_end, FEATURE_INLINING, "nmethod::_dependencies_offset", "nmethod::_scopes_data_offset")            \
    X(nmethod_scopes, FEATURE_INLINING, "CompiledMethod::_scopes_data_begin", "nmethod::_scopes_data_offset")          \
    X(nmethod_metadata, FEATURE_INLINING, "nmethod::_metadata_offset", "CodeBlob::_relocation_size")                   \
    X(desc_bytes, FEATURE_INLINING, "PcDesc")                                                                          \
    X(desc_pc, FEATURE_INLINING, "PcDesc::_pc_offset")                                                                 \
    X(desc_scope, FEATURE_INLINING, "PcDesc::_scope_decode_offset")                                                    \
    X(nmethod_level, FEATURE_TIERS, "nmethod::_comp_level")                                                            \
    X(nmethod_stubs, FEATURE_CALL_STUBS, "nmethod::_stub_offset")                                                      \
    X(nmethod_handlers, FEATURE_CALL_STUBS, "nmethod::_exception_offset")                                              \
    X(nmethod_deopt, FEATURE_DEOPTIMIZED, "CompiledMethod::_deopt_handler_begin", "nmethod::_deoptimize_offset",       \
      "nmethod::_deopt_handler_offset", "nmethod::_deopt_handler_entry_offset")                                        \
    X(nmethod_original_pc, FEATURE_DEOPTIMIZED, "nmethod::_orig_pc_offset")                                            \
    X(const_flags, FEATURE_LINES, "ConstMethod::_flags", "ConstMethod::_flags._flags")                                 \
    X(class_loader, FEATURE_LOADERS, "InstanceKlass::_class_loader_data", "Klass::_class_loader_data")                 \
    X(loader_bytes, FEATURE_LOADERS, "ClassLoaderData")                                                                \
    X(loader_object, FEATURE_LOADERS, "ClassLoaderData::_class_loader")                                                \
    X(loader_next, FEATURE_LOADERS, "ClassLoaderData::_next")                                                          \
    X(static_interpreter, FEATURE_CODELETS, "AbstractInterpreter::_code")                                              \
    X(queue_buffer, FEATURE_CODELETS, "StubQueue::_stub_buffer")                                                       \
    X(queue_end, FEATURE_CODELETS, "StubQueue::_queue_end")                                                            \
    X(codelet_size, FEATURE_CODELETS, "InterpreterCodelet::_size")                                                     \
    X(codelet_description, FEATURE_CODELETS, "InterpreterCodelet::_description")                                       \
    X(static_entry_return, FEATURE_ENTRY_FRAMES, "StubRoutines::_call_stub_return_address")                            \
    X(wrapper_anchor, FEATURE_ENTRY_ANCHORS, "JavaCallWrapper::_anchor")                                               \
    X(anchor_sp, FEATURE_ANCHORS, "JavaFrameAnchor::_last_Java_sp")                                                    \
    X(anchor_pc, FEATURE_ANCHORS, "JavaFrameAnchor::_last_Java_pc")                                                    \
    X(anchor_fp, FEATURE_ANCHORS, "JavaFrameAnchor::_last_Java_fp")                                                    \
    X(static_threads, FEATURE_THREADS, "Threads::_thread_list", "ThreadsSMRSupport::_java_thread_list")                \
    X(thread_anchor, FEATURE_THREADS, "JavaThread::_anchor")                                                           \
    X(thread_os, FEATURE_THREADS, "JavaThread::_osthread", "Thread::_osthread")                                        \
    X(os_thread_pthread, FEATURE_THREADS, "OSThread::_pthread_id")                                                     \
    X(static_java_heap, FEATURE_GC_COUNT, "Universe::_collectedHeap")                                                  \
    X(java_heap_gc_count, FEATURE_GC_COUNT, "CollectedHeap::_total_collections")                                       \
    X(static_counters, FEATURE_PERF_DATA, "PerfMemory::_prologue")                                                     \
    X(counters_ready, FEATURE_PERF_DATA, "PerfDataPrologue::accessible")                                               \
    X(counters_first, FEATURE_PERF_DATA, "PerfDataPrologue::entry_offset")                                             \
    X(counters_count, FEATURE_PERF_DATA, "PerfDataPrologue::num_entries")                                              \
    X(counter_bytes, FEATURE_PERF_DATA, "PerfDataEntry::entry_length")                                                 \
    X(counter_name, FEATURE_PERF_DATA, "PerfDataEntry::name_offset")                                                   \
    X(counter_value, FEATURE_PERF_DATA, "PerfDataEntry::data_offset")                                                  \
    X(thread_saved_pc, FEATURE_STUB_CALLERS, "JavaThread::_saved_exception_pc")                                        \
    X(thread_exception_pc, FEATURE_STUB_CALLERS, "JavaThread::_exception_pc")                                          \
    X(thread_vframe_array, FEATURE_REBUILT_FRAMES, "JavaThread::_vframe_array_head")                                   \
    X(vframe_array_original, FEATURE_REBUILT_FRAMES, "vframeArray::_original")                                         \
    X(java_heap_reserved, FEATURE_NONE, "CollectedHeap::_reserved")                                                    \
    X(static_loaders, FEATURE_NONE, "ClassLoaderDataGraph::_head")                                                     \
    X(thread_bytes, FEATURE_LOCKS, "JavaThread")                                                                       \
    X(thread_pending_monitor, FEATURE_LOCKS, "Thread::_current_pending_monitor",                                       \
      "JavaThread::_current_pending_monitor")                                                                          \
    X(thread_waiting_monitor, FEATURE_LOCKS, "Thread::_current_waiting_monitor",                                       \
      "JavaThread::_current_waiting_monitor")                                                                          \
    X(thread_stack_base, FEATURE_LOCKS, "JavaThread::_stack_base", "Thread::_stack_base")                              \
    X(thread_stack_size, FEATURE_LOCKS, "JavaThread::_stack_size", "Thread::_stack_size")                              \
    X(thread_tlab, FEATURE_LOCKS, "Thread::_tlab")                                                                     \
    X(tlab_top, FEATURE_LOCKS, "ThreadLocalAllocBuffer::_top")                                                         \
    X(monitor_owner, FEATURE_LOCKS, "ObjectMonitor::_owner")                                                           \
    X(monitor_object, FEATURE_LOCKS, "ObjectMonitor::_object")                                                         \
    X(class_supers, FEATURE_LOCKS, "Klass::_primary_supers[0]")                                                        \
    X(thread_allocated, FEATURE_NONE, "Thread::_allocated_bytes")                                                      \
    X(tlab_start, FEATURE_NONE, "ThreadLocalAllocBuffer::_start")                                                      \
    X(tlab_end, FEATURE_NONE, "ThreadLocalAllocBuffer::_end")                                                          \
    X(static_tlab_reserve, FEATURE_NONE, "Abstract_VM_Version::_reserve_for_allocation_prefetch")                      \
    X(thread_owner_id, FEATURE_NONE, "JavaThread::_monitor_owner_id")                                                  \
    X(thread_lock_stack, FEATURE_NONE, "JavaThread::_lock_stack")                                                      \
    X(lock_stack_top, FEATURE_NONE, "LockStack::_top")                                                                 \
    X(lock_stack_base, FEATURE_NONE, "LockStack::_base[0]")                                                            \
    X(array_length, FEATURE_NONE, "GenericGrowableArray::_len", "GrowableArrayBase::_len")                             \
    X(array_data, FEATURE_NONE, "GrowableArray<int>::_data")                                                           \
    X(nmethod_immutable_data, FEATURE_NONE, "nmethod::_immutable_data")                                                \
    X(blob_mutable_data, FEATURE_NONE, "CodeBlob::_mutable_data")                                                      \
    X(thread_list_threads, FEATURE_NONE, "ThreadsList::_threads")                                                      \
    X(thread_next, FEATURE_NONE, "JavaThread::_next")                                                                  \
    X(blob_size, FEATURE_NONE, "CodeBlob::_size")                                                                      \
    X(blob_frame_complete, FEATURE_NONE, "CodeBlob::_frame_complete_offset")                                           \
    X(nmethod_handle_deopt, FEATURE_NONE, "CompiledMethod::_deopt_mh_handler_begin", "nmethod::_deoptimize_mh_offset", \
      "nmethod::_deopt_mh_handler_offset")                                                                             \
    X(pool_length, FEATURE_NONE, "ConstantPool::_length")                                                              \
    X(loader_is_hidden, FEATURE_NONE, "ClassLoaderData::_has_class_mirror_holder", "ClassLoaderData::_is_anonymous",   \
      "ClassLoaderData::_is_unsafe_anonymous")                                                                         \
    X(thread_continuation, FEATURE_NONE, "JavaThread::_cont_entry")                                                    \
    X(continuation_bytes, FEATURE_NONE, "ContinuationEntry")                                                           \
    X(continuation_parent, FEATURE_NONE, "ContinuationEntry::_parent")                                                 \
    X(static_shared_low, FEATURE_NONE, "MetaspaceObj::_shared_metaspace_base", "MetaspaceObj::_aot_metaspace_base")    \
    X(static_shared_high, FEATURE_NONE, "MetaspaceObj::_shared_metaspace_top", "MetaspaceObj::_aot_metaspace_top")     \
    X(thread_state, FEATURE_NONE, "JavaThread::_thread_state")                                                         \
    X(named_thread_name, FEATURE_NONE, "NamedThread::_name")                                                           \
    X(os_thread_id, FEATURE_NONE, "OSThread::_thread_id")                                                              \
    X(static_thread_count, FEATURE_NONE, "Threads::_number_of_threads")

#define VM_OFFSETS_MEMBER(member, ...) int64_t member;

struct vm_offsets {
    VM_OFFSETS_MEMBERS(VM_OFFSETS_MEMBER)
    int release;
    uint64_t last_static;               // see struct vmstructs
    const char *missing[FEATURE_COUNT]; // a field that the feature needs and this JVM lacks, or NULL
    bool one_code_heap;                 // JDK 8
    bool blob_pointers;                 // JDK 9 to 22 store pointers in a CodeBlob, the others offsets
    bool has_sweeper;                   // up to JDK 19 the sweeper frees code at any time; later only a GC does
    bool has_thread_array;              // otherwise the threads form a linked list
};

void vm_offsets__read(struct vm_offsets *offsets, const struct vmstructs *structs, int release);
// Describes the missing fields and their effect, as a phrase to follow "pid 4121: ". Empty if nothing is lost.
void vm_offsets__describe_limitations(const struct vm_offsets *offsets, char *text, size_t capacity);

static inline bool vm_offsets__monitors_pin(const struct vm_offsets *offsets)
{
    return offsets->release >= JDK_CONTINUATIONS && offsets->release < JDK_MONITORS_UNPINNED;
}

static inline bool vm_offsets__has(const struct vm_offsets *offsets, enum jvm_feature feature)
{
    return !offsets->missing[feature];
}
