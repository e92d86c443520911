#include "report/pools.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/frames.h"

enum {
    NETTY,
    JETTY,
    NIO,
    MEMTABLES,
    BLOCK_CACHE,
    CODE_CACHE,
    METASPACE,
    ARENAS,
    G1_TABLES,
    POOL_COUNT,
    NO_POOL = POOL_COUNT
};

static const struct pool pools[POOL_COUNT] = {
    [NETTY] = { "[Netty's buffer pool]",
                "It grows if buffers are not released. To find those, start the JVM with "
                "-Dio.netty.leakDetection.level=paranoid",
                false },
    [JETTY] = { "[Jetty's buffer pool]", "It grows if buffers are not released, or with the number of connections",
                false },
    [NIO] = { "[the JDK's temporary direct buffers]",
              "Each thread keeps those of its largest reads and writes. -Djdk.nio.maxCachedBufferSize limits them",
              false },
    [MEMTABLES] = { "[RocksDB's memtables]",
                    "A memtable is freed after its flush, unless an iterator that was not closed still refers to it",
                    false },
    [BLOCK_CACHE] = { "[RocksDB's block cache]",
                      "It grows up to its capacity, and beyond that by the blocks that open iterators pin", false },
    [CODE_CACHE] = { "[the JVM's code cache]",
                     "That is no leak. It grows while the JVM warms up, and stops at -XX:ReservedCodeCacheSize", true },
    [METASPACE] = { "[the JVM's metaspace]",
                    "It grows while the JVM warms up. If it never stops, see which loaders "
                    "have the classes: jcmd PID VM.classloader_stats",
                    true },
    [ARENAS] = { "[the JVM's arenas]",
                 "These are mostly the JIT compilers' working memory, which the JVM frees some "
                 "seconds after its last use",
                 true },
    [G1_TABLES] = { "[G1's tables]", "That is no leak. They grow with the Java heap, up to a few percent of -Xmx",
                    true },
};

// A class matches by the end of its name, since libraries are often shaded into another package. A native function
// matches by any part of its name. The innermost frame that matches decides.
static const struct {
    const char *class, *method;
    int pool;
} patterns[] = {
    // Netty takes very large buffers straight from the system.
    { "netty/buffer/PoolArena", "allocateHuge", NO_POOL },
    { "netty/buffer/AdaptivePoolingAllocator", "allocateFallback", NO_POOL },
    { "netty/buffer/PoolArena", "allocateNormal", NETTY },
    { "netty/buffer/AdaptivePoolingAllocator", "allocate", NETTY },
    { "jetty/io/ArrayByteBufferPool", "acquire", JETTY },
    { "sun/nio/ch/Util", "getTemporaryDirectBuffer", NIO },
    { NULL, "rocksdb::MemTable::Add", MEMTABLES },
    { NULL, "rocksdb::BlockFetcher::", BLOCK_CACHE },
    { NULL, "rocksdb::BlockCreateContext::Create", BLOCK_CACHE },
    { NULL, "rocksdb::BlockBasedTable::PutDataBlockToCache", BLOCK_CACHE },
    { NULL, "rocksdb::BlockBasedTable::MaybeReadBlockAndLoadToCache", BLOCK_CACHE },
};

// These match by any part of a name in libjvm.so. Every JVM extends them while it warms up.
static const struct {
    const char *function;
    int pool;
} jvm_patterns[] = {
    { "CodeHeap::expand_by", CODE_CACHE },
    { "VirtualSpaceNode::", METASPACE },
    { "ChunkPool::allocate", ARENAS },
    { "Arena::grow", ARENAS },
    { "G1PageBasedVirtualSpace::commit", G1_TABLES },
};

const struct pool *pool_extended_by(const struct stack *stack)
{
    for (size_t depth = 0; depth < stack->depth; depth++) {
        const struct method *method = stack->frames[depth]->method;
        for (size_t i = 0; i < COUNT_OF(jvm_patterns) && frame__is_in(stack->frames[depth], LIBRARY_JVM); i++) {
            if (strstr(method->name->text, jvm_patterns[i].function))
                return &pools[jvm_patterns[i].pool];
        }
        for (size_t i = 0; i < COUNT_OF(patterns); i++) {
            if (patterns[i].class ? strcmp(method->name->text, patterns[i].method) == 0 &&
                                        text_ends_with(method->type->name->text, patterns[i].class)
                                  : strstr(method->name->text, patterns[i].method) != NULL)
                return patterns[i].pool == NO_POOL ? NULL : &pools[patterns[i].pool];
        }
    }
    return NULL;
}

const struct pool *pool_of_frame(const struct frame *frame)
{
    for (size_t i = 0; i < POOL_COUNT && frame__is_in(frame, LIBRARY_ALLOCATOR); i++) {
        if (strcmp(frame->method->name->text, pools[i].name) == 0)
            return &pools[i];
    }
    return NULL;
}
