// The native side of Natives.java. Each exported function takes a number, which for most is the MiB to allocate.
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <jni.h>
#include <malloc.h>
#include <new>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define EXPORT extern "C" __attribute__((noinline, visibility("default"))) long
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: " #condition "\n"), abort()))

static const size_t MIB = 1 << 20, BLOCK = 1024;
static void *volatile sink;

// Bursts are subsampled, which would widen the error.
#define REPEAT(mib, statement)                   \
    for (long i = 0; i < (mib) * 1024; i++) {    \
        if (i % 1024 == 0)                       \
            usleep(2000);                        \
        statement;                               \
    }                                            \
    return 0

// clang-format off
EXPORT leak_malloc(long mib) { REPEAT(mib, sink = malloc(BLOCK)); }
EXPORT leak_calloc(long mib) { REPEAT(mib, sink = calloc(BLOCK / 8, 8)); }
EXPORT leak_realloc(long mib) { REPEAT(mib, (sink = malloc(BLOCK / 2), sink = realloc(sink, BLOCK))); }
EXPORT leak_aligned(long mib) { REPEAT(mib, i % 2 ? (void)(sink = aligned_alloc(64, BLOCK)) : CHECK(!posix_memalign((void **)&sink, 64, BLOCK))); }
EXPORT leak_new(long mib) { REPEAT(mib, sink = new char[BLOCK]); }
EXPORT free_all(long mib) { REPEAT(mib, (free(sink = malloc(BLOCK / 2)), delete[] (char *)(sink = new char[BLOCK / 2]))); }
EXPORT leak_in_thread(long mib) { std::thread([=] { REPEAT(mib, sink = malloc(BLOCK)); }).join(); return 0; }
EXPORT leak_one_block(long mib) { sink = malloc(mib * MIB); return 0; } // which the allocator maps
// clang-format on

// Blocks so small that the allocator's overhead is as large again.
EXPORT leak_tiny(long mib)
{
    REPEAT(mib, for (int j = 0; j < 64; j++) sink = memset(malloc(16), 1, 16));
}

// As a library does that has kept free's address from before the hooks.
EXPORT free_unseen(long mib)
{
    auto real_free = (void (*)(void *))dlsym(RTLD_DEFAULT, "free");
    REPEAT(mib, real_free(sink = malloc(BLOCK)));
}

static char *map(size_t size, int protection, int flags = 0, void *at = nullptr)
{
    void *start = mmap(at, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    CHECK(start != MAP_FAILED);
    return (char *)start;
}

// Leaves half: a quarter is unmapped from the middle, and another replaced by a reservation.
EXPORT unmap_half(long mib)
{
    char *start = map(mib * MIB, PROT_READ | PROT_WRITE);
    CHECK(munmap(start + MIB, mib * MIB / 4) == 0 && munmap(start + 1, MIB) != 0);
    sink = map(mib * MIB / 4, PROT_NONE, MAP_FIXED, start + mib * MIB / 2);
    return 0;
}

EXPORT remap(long mib)
{
    void *start = map(MIB, PROT_READ | PROT_WRITE);
    for (long size = 1; size < mib; size++)
        CHECK((start = mremap(start, size * MIB, (size + 1) * MIB, MREMAP_MAYMOVE)) != MAP_FAILED);
    return 0;
}

EXPORT only_reserve(long mib)
{
    sink = map(mib * MIB, PROT_NONE);
    sink = map(mib * MIB, PROT_READ | PROT_WRITE, MAP_NORESERVE);
    return munmap(map(mib * MIB, PROT_READ | PROT_WRITE), mib * MIB);
}

// The block outlives a realloc that fails, and a child that frees its copy.
EXPORT keep_despite_all(long mib)
{
    void *volatile block = malloc(mib * MIB);
    errno = 0;
    CHECK(!(sink = realloc(block, (size_t)1 << 60)) && errno == ENOMEM);
    pid_t child = fork();
    if (child == 0) {
        free(block);
        _exit(0);
    }
    return waitpid(child, nullptr, 0) != child;
}

// Frees all but every 64th block, which keeps the allocator from giving the memory back.
EXPORT fragment(long mib)
{
    std::vector<void *> blocks(mib * 1024);
    for (auto &block : blocks)
        block = memset(malloc(BLOCK), 1, BLOCK);
    for (size_t i = 0; i < blocks.size(); i++)
        free(i % 64 ? blocks[i] : nullptr);
    return 0;
}

EXPORT pause_for(long seconds)
{
    return sleep(seconds);
}

EXPORT is_hooked(long)
{
    Dl_info info;
    void *volatile address = (void *)valloc;
    return dladdr(address, &info) && strstr(info.dli_fname, "libweft-agent");
}

// Returns the thread's CPU time in picoseconds for each malloc and free.
EXPORT time_pairs(long millions)
{
    timespec start, end;
    void *ring[64] = {};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    for (long i = 0; i < millions * 1000000; i++) {
        free(ring[i % 64]);
        sink = ring[i % 64] = malloc(16 + i % 7 * 16);
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    for (void *block : ring)
        free(block);
    return ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / millions / 1000;
}

EXPORT touch(long mib)
{
    sink = memset(malloc(mib * MIB), 1, mib * MIB);
    return 0;
}

// Returns the microseconds that the slowest mmap and munmap took.
EXPORT longest_mmap(long seconds)
{
    using clock = std::chrono::steady_clock;
    clock::duration longest{};
    for (auto end = clock::now() + std::chrono::seconds(seconds); clock::now() < end; usleep(100)) {
        auto start = clock::now();
        munmap(map(4096, PROT_READ | PROT_WRITE), 4096);
        longest = std::max(longest, clock::now() - start);
    }
    return std::chrono::duration_cast<std::chrono::microseconds>(longest).count();
}

static std::atomic<long> rounds[5];

static void allocate_and_verify(unsigned seed)
{
    size_t size = 1 + rand_r(&seed) % (seed % 8 ? 500 : 300000);
    errno = EDOM;
    char *block = (char *)malloc(size);
    block[0] = block[size - 1] = (char)size;
    sink = block = (char *)realloc(block, 2 * size);
    CHECK(block[0] == (char)size && block[size - 1] == (char)size);
    free(block);
    CHECK(errno == EDOM);
}

static void map_in_handler(int)
{
    munmap(map(4096, PROT_READ | PROT_WRITE), 4096);
}

static void end_a_thread()
{
    static pthread_key_t key = [] {
        pthread_key_t made;
        pthread_key_create(&made, [](void *block) { free(block), allocate_and_verify(8); });
        return made;
    }();
    std::thread([] { pthread_setspecific(key, malloc(300000)); }).join();
    try {
        sink = new char[(size_t)1 << 60];
        CHECK(false);
    } catch (std::bad_alloc &) {
    }
}

static void load_and_unload()
{
    long turn = rounds[3];
    void *library = dlopen(getenv("PLUGIN"), (turn % 2 ? RTLD_LAZY : RTLD_NOW) | (turn % 3 ? RTLD_DEEPBIND : 0));
    CHECK(library && ((int (*)())dlsym(library, "use_memory"))() == 0 && dlclose(library) == 0);
}

static void fork_a_child()
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        allocate_and_verify(16);
        _exit(0);
    }
    while (waitpid(child, &status, 0) != child)
        CHECK(errno == EINTR);
    CHECK(status == 0);
}

template <class Step> static pthread_t repeat(int index, int pause_us, Step step)
{
    std::thread thread([=] {
        for (;; rounds[index]++, pause_us ? usleep(pause_us) : 0)
            step();
    });
    pthread_t handle = thread.native_handle();
    thread.detach();
    return handle;
}

// Starts threads that allocate without pause, while others signal them, exit, throw, fork, and load and unload a library.
EXPORT stress(long threads)
{
    signal(SIGUSR1, map_in_handler);
    pthread_t target = 0;
    for (long i = 0; i < threads; i++)
        target = repeat(0, 0, [] { allocate_and_verify(rounds[0]); });
    repeat(1, 500, [=] { pthread_kill(target, SIGUSR1); });
    repeat(2, 2000, end_a_thread);
    repeat(3, 1000, load_and_unload);
    repeat(4, 50000, fork_a_child);
    return 0;
}

EXPORT rounds_of(long index)
{
    return rounds[index];
}

extern "C" JNIEXPORT jlong JNICALL Java_Natives_call(JNIEnv *jni, jclass, jstring name, jlong number)
{
    Dl_info own;
    dladdr((void *)Java_Natives_call, &own);
    const char *text = jni->GetStringUTFChars(name, nullptr);
    auto function = (long (*)(long))dlsym(dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD), text);
    jlong result = function(number);
    jni->ReleaseStringUTFChars(name, text);
    return result;
}
