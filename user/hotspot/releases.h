// The changes in HotSpot that matter to weft, by JDK release, oldest first. Start here to support a new JDK.
//
// A renamed field needs no constant: vm_offsets.h lists all its names. A change that VMStructs does not reveal has a
// constant, whose value is the first release with the change. For releases that weft is not tested on, that number
// comes from HotSpot's history.
#pragma once

enum jdk_release {
    // 9: CodeCache::_heap becomes an array, _heaps. A CodeBlob stores pointers instead of offsets.
    // An interpreted frame gains a slot, and always holds the bytecode's address, never its index.
    JDK_BYTECODE_POINTER = 9,

    // 10: a Klass refers to its java.lang.Class through an OopHandle.
    JDK_MIRROR_HANDLE = 10,

    // After 11: the linked list of threads is gone, and ThreadsSMRSupport has an array of them.

    // 13: the counter sun.rt.safepointTime no longer includes the time to reach the safepoint.
    // A safepoint for housekeeping is a VM operation too. Threads no longer take Safepoint_lock to stop.
    JDK_SAFEPOINT_TRACING = 13,

    // 14: a deleted attach socket is opened again (JDK-8225690). Some updates of 8 and 11 do that too.
    JDK_REOPENS_ATTACH_SOCKET = 14,

    // 15: hidden classes, which are spelled Lambda+0x1f00 inside the JVM.
    JDK_HIDDEN_CLASSES = 15,

    // 16: a JavaThread refers to its java.lang.Thread through an OopHandle.
    JDK_THREAD_HANDLE = 16,
    // An ObjectMonitor refers to its object through a WeakHandle.
    JDK_MONITOR_HANDLE = 16,

    // 19: virtual threads.
    JDK_CONTINUATIONS = 19,

    // 20: the sweeper is removed, so only a GC frees compiled code (JDK-8290025).
    // Compressed streams never use the zero byte (JDK-8292758).
    JDK_STREAMS_WITHOUT_ZERO = 20,
    // arm64 passes the caller's sp in x19, and no longer in x13.
    JDK_CALLER_SP_IN_X19 = 20,

    // 23: a CodeBlob stores offsets again. CompiledMethod is merged into nmethod.
    // Debug information moves out of the code cache, to nmethod::_immutable_data.
    JDK_IMMUTABLE_DATA = 23,
    // The elements of a byte array follow its length directly.
    JDK_PACKED_ARRAYS = 23,

    // 24: a monitor no longer pins a virtual thread to its carrier (JEP 491).
    JDK_MONITORS_UNPINNED = 24,

    // 25: an nmethod's metadata table moves out of the code cache, to CodeBlob::_mutable_data.
    JDK_MUTABLE_DATA = 25,
    // The link to the parent ContinuationEntry moves from the entry's first word to its second.
    JDK_CONTINUATION_PARENT_SECOND = 25,

    // 26: MetaspaceObj::_shared_metaspace_* become _aot_metaspace_*. ContinuationEntry is exported.
    // Method handles have no deoptimization handler of their own.
    // Stubs are called "Stub Generator NAME_stub" (stubs.c).
    // A long thread name loses its middle, as in "Signal ..atcher", and no longer its end (attach/attach_target.c).
    // The call stub is made after the first thread (identify.c).
    // A jmethodID is a serial number, which is freed with its class (JDK-8268406; agent/jmethodid_budget.c).
    // C2's code has no exception handler, and the deoptimization handler is entered just past its call (JDK-8371458).
    JDK_DEOPT_ENTRY_AFTER_CALL = 26,

    // 27: stubs are called "NAME_stub (stub gen)". ContinuationEntry::_parent is exported.
    // SafepointBlob is called "polling_page_safepoint_handler_blob (shared runtime)".
    // -XX:+HotCodeHeap adds a fourth code heap, and moves compiled methods there.

    // 28: CodeBlob::_frame_complete_offset is an int again.
    // Value objects renumber the flags of a field, and add flat fields (heap_layout.c).
    JDK_NEWEST = 28,
};
