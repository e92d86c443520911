// Where this JVM keeps what weft reads. Releases are told apart by which fields they have, not by their numbers.
#pragma once

#include "hotspot/vmstructs.h"

// X(member, names...): the first name that VMStructs knows gives the member's offset, address or size.
#define LAYOUT_REQUIRED(X)                                                                  \
    X(heap_memory, "CodeHeap::_memory")                                                     \
    X(heap_segment_map, "CodeHeap::_segmap")                                                \
    X(heap_segment_shift, "CodeHeap::_log2_segment_size")                                   \
    X(space_low, "VirtualSpace::_low_boundary")                                             \
    X(space_high, "VirtualSpace::_high_boundary")                                           \
    X(block_used, "HeapBlock::Header::_used")                                               \
    X(block_bytes, "HeapBlock")                                                             \
    X(blob_name, "CodeBlob::_name")                                                         \
    X(blob_size, "CodeBlob::_size")                                                         \
    X(blob_frame_size, "CodeBlob::_frame_size")                                             \
    X(blob_frame_complete, "CodeBlob::_frame_complete_offset")                              \
    X(blob_code, "CodeBlob::_code_begin", "CodeBlob::_code_offset")                         \
    X(blob_data, "CodeBlob::_data_offset")                                                  \
    X(nmethod_method, "nmethod::_method", "CompiledMethod::_method")                        \
    X(nmethod_id, "nmethod::_compile_id")                                                   \
    X(nmethod_level, "nmethod::_comp_level")                                                \
    X(nmethod_stubs, "nmethod::_stub_offset")                                               \
    X(nmethod_handlers, "nmethod::_exception_offset")                                       \
    X(nmethod_original_pc, "nmethod::_orig_pc_offset")                                      \
    X(nmethod_descs, "nmethod::_scopes_pcs_offset")                                         \
    X(nmethod_scopes, "CompiledMethod::_scopes_data_begin", "nmethod::_scopes_data_offset") \
    X(nmethod_descs_end, "nmethod::_dependencies_offset", "nmethod::_scopes_data_offset")   \
    X(nmethod_metadata, "nmethod::_metadata_offset", "CodeBlob::_relocation_size")          \
    X(nmethod_deopt, "CompiledMethod::_deopt_handler_begin", "nmethod::_deoptimize_offset", \
      "nmethod::_deopt_handler_offset")                                                     \
    X(desc_bytes, "PcDesc")                                                                 \
    X(desc_pc, "PcDesc::_pc_offset")                                                        \
    X(desc_scope, "PcDesc::_scope_decode_offset")                                           \
    X(method_const, "Method::_constMethod")                                                 \
    X(method_access, "Method::_access_flags")                                               \
    X(const_bytes, "ConstMethod")                                                           \
    X(const_pool, "ConstMethod::_constants")                                                \
    X(const_flags, "ConstMethod::_flags._flags", "ConstMethod::_flags")                     \
    X(const_code_size, "ConstMethod::_code_size")                                           \
    X(const_name, "ConstMethod::_name_index")                                               \
    X(const_signature, "ConstMethod::_signature_index")                                     \
    X(pool_bytes, "ConstantPool")                                                           \
    X(pool_holder, "ConstantPool::_pool_holder")                                            \
    X(pool_length, "ConstantPool::_length")                                                 \
    X(class_name, "Klass::_name")                                                           \
    X(class_loader, "Klass::_class_loader_data", "InstanceKlass::_class_loader_data")       \
    X(loader_bytes, "ClassLoaderData")                                                      \
    X(loader_object, "ClassLoaderData::_class_loader")                                      \
    X(loader_next, "ClassLoaderData::_next")                                                \
    X(symbol_length, "Symbol::_length")                                                     \
    X(symbol_body, "Symbol::_body")                                                         \
    X(thread_anchor, "JavaThread::_anchor")                                                 \
    X(thread_os, "JavaThread::_osthread", "Thread::_osthread")                              \
    X(thread_saved_pc, "JavaThread::_saved_exception_pc")                                   \
    X(thread_exception_pc, "JavaThread::_exception_pc")                                     \
    X(os_thread_pthread, "OSThread::_pthread_id")                                           \
    X(anchor_sp, "JavaFrameAnchor::_last_Java_sp")                                          \
    X(anchor_pc, "JavaFrameAnchor::_last_Java_pc")                                          \
    X(anchor_fp, "JavaFrameAnchor::_last_Java_fp")                                          \
    X(wrapper_anchor, "JavaCallWrapper::_anchor")                                           \
    X(queue_buffer, "StubQueue::_stub_buffer")                                              \
    X(queue_end, "StubQueue::_queue_end")                                                   \
    X(codelet_size, "InterpreterCodelet::_size")                                            \
    X(codelet_description, "InterpreterCodelet::_description")                              \
    X(java_heap_collections, "CollectedHeap::_total_collections")                           \
    X(static_code_heaps, "CodeCache::_heaps", "CodeCache::_heap")                           \
    X(static_interpreter, "AbstractInterpreter::_code")                                     \
    X(static_entry_return, "StubRoutines::_call_stub_return_address")                       \
    X(static_java_heap, "Universe::_collectedHeap")                                         \
    X(static_thread_count, "Threads::_number_of_threads")                                   \
    X(static_threads, "ThreadsSMRSupport::_java_thread_list", "Threads::_thread_list")

// These are -1 where a release has none.
#define LAYOUT_OPTIONAL(X)                                                                               \
    X(array_length, "GrowableArrayBase::_len", "GenericGrowableArray::_len")                             \
    X(array_data, "GrowableArray<int>::_data")                                                           \
    X(blob_mutable_data, "CodeBlob::_mutable_data")                                                      \
    X(nmethod_immutable_data, "nmethod::_immutable_data")                                                \
    X(nmethod_handle_deopt, "CompiledMethod::_deopt_mh_handler_begin", "nmethod::_deoptimize_mh_offset", \
      "nmethod::_deopt_mh_handler_offset")                                                               \
    X(loader_is_hidden, "ClassLoaderData::_has_class_mirror_holder", "ClassLoaderData::_is_anonymous",   \
      "ClassLoaderData::_is_unsafe_anonymous")                                                           \
    X(thread_next, "JavaThread::_next")                                                                  \
    X(thread_list_threads, "ThreadsList::_threads")                                                      \
    X(thread_continuation, "JavaThread::_cont_entry")                                                    \
    X(continuation_bytes, "ContinuationEntry")                                                           \
    X(static_shared_low, "MetaspaceObj::_shared_metaspace_base")                                         \
    X(static_shared_high, "MetaspaceObj::_shared_metaspace_top")                                         \
    X(static_counters, "PerfMemory::_prologue")                                                          \
    X(counters_ready, "PerfDataPrologue::accessible")                                                    \
    X(counters_first, "PerfDataPrologue::entry_offset")                                                  \
    X(counters_count, "PerfDataPrologue::num_entries")                                                   \
    X(counter_bytes, "PerfDataEntry::entry_length")                                                      \
    X(counter_name, "PerfDataEntry::name_offset")                                                        \
    X(counter_value, "PerfDataEntry::data_offset")

#define LAYOUT_MEMBER(member, ...) int64_t member;

struct layout {
    LAYOUT_REQUIRED(LAYOUT_MEMBER)
    LAYOUT_OPTIONAL(LAYOUT_MEMBER)
    int release;
    bool one_code_heap;    // JDK 8
    bool blob_pointers;    // JDK 9 to 22 keep pointers where the others keep offsets
    bool has_sweeper;      // up to JDK 19, code is freed at any time; later only by a collection
    bool has_thread_array; // else a linked list
};

// Returns NULL, or the name of something that weft needs and this JVM lacks.
const char *layout__read(struct layout *layout, const struct vmstructs *structs, int release);
