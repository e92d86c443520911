// A call of `size` bytes is sampled with probability size / interval, and then stands for `interval` bytes; a larger
// one always is, and stands for itself. Each draw is independent, so no thread needs a count of bytes of its own.
#include "agent/malloc_hooks.h"

#include <sys/mman.h>

#include "base/clock.h"

#define GOLDEN 0x9e3779b97f4a7c15ULL
#define GENERATOR_BITS 10
#define FILTER_BITS 16
#define BUCKET_SLOTS 16
#define MAX_TRACKED (MALLOC_SLOTS / 8 * 3) // at this load, one block in 5,000 finds its bucket full
#define IN_REALLOC 1                       // a bit of a tracked address

// An interval below the size of the blocks would thin nothing, and leave no room for the later samples.
#define MIN_CROWDED_INTERVAL (64 << 10)

#define WINDOW_NS (100 * MILLISECOND)
#define KEPT_PER_WINDOW 200 // in one size class; each time this many are kept in a window, the probability halves
#define MAX_SHIFT 20
#define SIZE_CLASSES 64

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

struct rate_limit {
    _Atomic uint64_t window;
    _Atomic uint32_t kept, shift;
};

// The kernel zeroes all this in a forked child, whose wrappers then sample nothing and find no block to be tracked.
struct state {
    _Atomic uint64_t interval; // 0 for no samples
    _Atomic uint64_t asked_interval;
    _Atomic uint32_t session;
    _Atomic bool samples_mappings;

    _Alignas(64) _Atomic uint64_t serial;
    _Atomic int32_t tracked;
    struct rate_limit limits[FAMILY_COUNT][SIZE_CLASSES];

    // A thread uses the generator that its thread pointer hashes to. Threads that share one may draw the same number
    // twice, which biases nothing.
    struct {
        _Alignas(64) _Atomic uint64_t value;
    } generators[1 << GENERATOR_BITS];

    // The number of tracked addresses with each hash. It is small enough to stay in the cache, and spares nearly every
    // free a look at the table.
    _Atomic uint8_t filter[1 << FILTER_BITS];
    _Atomic uint64_t addresses[MALLOC_SLOTS]; // of the block in each of the channel's slots, or 0
};

static struct state *state;
static struct malloc_channel *shared;

// In assembly, so that no compiler can inline it or drop its argument. The kernel emulates a plain nop, and so has no
// instruction to run out of line.
__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl malloc_hooks__probe\n"
        ".hidden malloc_hooks__probe\n"
        ".type malloc_hooks__probe, %function\n"
        "malloc_hooks__probe:\n"
        ".cfi_startproc\n"
        "nop\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size malloc_hooks__probe, . - malloc_hooks__probe\n"
        ".popsection");

// Returns a number below `limit`, from the high bits of a linear congruential generator.
static inline uint64_t draw(uint64_t limit)
{
    _Atomic uint64_t *generator =
        &state->generators[(uintptr_t)__builtin_thread_pointer() * GOLDEN >> (64 - GENERATOR_BITS)].value;
    uint64_t value = LOAD(*generator) * 6364136223846793005ULL + 1442695040888963407ULL;
    STORE(*generator, value);
    return (unsigned __int128)value * limit >> 64;
}

static inline size_t hash_of(uint64_t address)
{
    return address * GOLDEN >> (64 - FILTER_BITS);
}

static inline bool may_be_tracked(uint64_t address)
{
    return __builtin_expect(LOAD(state->filter[hash_of(address)]), 0);
}

static uint32_t bucket_of(uint64_t address)
{
    return hash_of(address) % (MALLOC_SLOTS / BUCKET_SLOTS) * BUCKET_SLOTS;
}

static uint32_t find(uint64_t address)
{
    uint32_t first = bucket_of(address);
    for (uint32_t slot = first; address && slot < first + BUCKET_SLOTS; slot++) {
        if (LOAD(state->addresses[slot]) == address)
            return slot;
    }
    return MALLOC_NO_SLOT;
}

static bool replace(uint32_t slot, uint64_t expected, uint64_t address)
{
    return atomic_compare_exchange_strong(&state->addresses[slot], &expected, address);
}

static void release(uint32_t slot, uint64_t entry)
{
    if (!replace(slot, entry, 0))
        return;
    state->filter[hash_of(entry & ~(uint64_t)IN_REALLOC)]--;
    state->tracked--;
}

static void end_life(uint32_t slot, uint64_t entry)
{
    shared->slots[slot].lifetime_ns = (clock_now_ns() - shared->slots[slot].allocated_ns) | 1;
    release(slot, entry);
}

static __attribute__((noinline)) void untrack(uint64_t address)
{
    uint32_t slot = find(address);
    if (slot != MALLOC_NO_SLOT)
        end_life(slot, address);
}

// The search starts at another slot each time, so that weft can read a block's lifetime before its slot is reused.
static uint32_t track(uint64_t address, uint64_t serial)
{
    for (uint32_t i = 0; i < BUCKET_SLOTS && !(address & IN_REALLOC); i++) {
        uint32_t slot = bucket_of(address) + (serial + i) % BUCKET_SLOTS;
        if (LOAD(state->addresses[slot]) || !replace(slot, 0, address))
            continue;
        shared->slots[slot].serial = serial;
        shared->slots[slot].lifetime_ns = 0;
        shared->slots[slot].allocated_ns = clock_now_ns();
        state->filter[hash_of(address)]++;
        state->tracked++;
        return slot;
    }
    return MALLOC_NO_SLOT;
}

// Once the table is half full, the interval quadruples each time the remaining room halves. So the table never fills,
// and no block has to be dropped from it.
void malloc_hooks__tick(void)
{
    int32_t room = MAX_TRACKED - LOAD(state->tracked);
    uint64_t interval = LOAD(state->interval), asked = LOAD(state->asked_interval), wanted = asked;
    for (int32_t half = MAX_TRACKED / 2; half > 0 && room < half; half /= 2)
        wanted = wanted < MIN_CROWDED_INTERVAL ? MIN_CROWDED_INTERVAL : 4 * wanted;
    if (interval && asked && wanted != interval) // never turns sampling back on
        atomic_compare_exchange_strong(&state->interval, &interval, wanted);
}

// A probe costs microseconds, so a loop that allocates large blocks must not raise one each time. Returns the number of
// calls that this one stands for, or 0 to skip it. The limit is for each size class, so that such a loop leaves the
// samples of most other code alone.
static uint64_t limit_rate(enum hook_family family, uint64_t size)
{
    struct rate_limit *limit = &state->limits[family][__builtin_clzll(size | 1)];
    uint64_t window = clock_read_ns(CLOCK_MONOTONIC_COARSE) / WINDOW_NS, before = LOAD(limit->window);
    uint32_t shift = LOAD(limit->shift), kept = LOAD(limit->kept);
    if (window > before) {
        shift = window > before + 1 ? 0 : shift - (shift > 0 && kept < KEPT_PER_WINDOW / 2);
        STORE(limit->window, window);
        STORE(limit->shift, shift);
        STORE(limit->kept, kept = 0);
    }
    if (draw(1ULL << shift) != 0)
        return 0;
    STORE(limit->kept, ++kept);
    if (kept % KEPT_PER_WINDOW == 0 && shift < MAX_SHIFT)
        STORE(limit->shift, shift + 1);
    return 1ULL << shift;
}

static __attribute__((noinline)) void sample_block(enum malloc_call call, uint64_t address, uint64_t size,
                                                   uint64_t interval)
{
    uint64_t calls = limit_rate(FAMILY_MALLOC, size);
    if (!calls)
        return;
    struct malloc_sample sample = { .session = LOAD(state->session),
                                    .call = call,
                                    .address = address,
                                    .size = size,
                                    .weight = calls * (size > interval ? size : interval),
                                    .serial = ++state->serial };
    sample.slot = track(address, sample.serial);
    malloc_hooks__tick();
    malloc_hooks__probe(&sample);
}

// This comes before the real free, after which another thread may get the same address.
static inline void note_free(uint64_t address)
{
    if (may_be_tracked(address))
        untrack(address);
}

static inline void *note_allocation(enum malloc_call call, void *block, uint64_t size)
{
    // If the address is still tracked, its last block was freed through a pointer that is not hooked.
    note_free((uintptr_t)block);
    uint64_t interval = LOAD(state->interval);
    if (__builtin_expect(draw(interval) < size, 0) && interval && block)
        sample_block(call, (uintptr_t)block, size, interval);
    return block;
}

// No function takes more than three arguments, all of them in integer registers, so one type serves for all.
typedef void *allocator_function(uintptr_t a, uintptr_t b, uintptr_t c);

// The block stays tracked during the call, which may fail, but is marked so that no other thread takes it for its own.
static void *reallocate(allocator_function *real, uintptr_t old, uintptr_t size, uintptr_t flags)
{
    uint32_t slot = may_be_tracked(old) ? find(old) : MALLOC_NO_SLOT;
    bool is_held = slot != MALLOC_NO_SLOT && replace(slot, old, old | IN_REALLOC);
    void *block = real(old, size, flags);
    if (is_held && (block || !size))
        end_life(slot, old | IN_REALLOC);
    else if (is_held)
        replace(slot, old | IN_REALLOC, old);
    return note_allocation(CALL_REALLOC, block, size);
}

// operator new is hooked only if the allocator's library defines it. That of the C++ library calls malloc.
// X(name, is core, call, size)
#define ALLOCATING(X)                                         \
    X(malloc, true, CALL_MALLOC, a)                           \
    X(calloc, true, CALL_CALLOC, (a) * (b))                   \
    X(aligned_alloc, false, CALL_ALIGNED, b)                  \
    X(memalign, false, CALL_ALIGNED, b)                       \
    X(valloc, false, CALL_ALIGNED, a)                         \
    X(pvalloc, false, CALL_ALIGNED, a)                        \
    X(mallocx, false, CALL_MALLOC, a)                         \
    X(_Znwm, false, CALL_NEW, a)                              \
    X(_Znam, false, CALL_NEW, a)                              \
    X(_ZnwmRKSt9nothrow_t, false, CALL_NEW, a)                \
    X(_ZnamRKSt9nothrow_t, false, CALL_NEW, a)                \
    X(_ZnwmSt11align_val_t, false, CALL_NEW, a)               \
    X(_ZnamSt11align_val_t, false, CALL_NEW, a)               \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, false, CALL_NEW, a) \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, false, CALL_NEW, a)

// X(name, is core)
#define REALLOCATING(X) X(realloc, true) X(rallocx, false)
#define FREEING(X)                                \
    X(free, true)                                 \
    X(free_sized, false)                          \
    X(free_aligned_sized, false)                  \
    X(dallocx, false)                             \
    X(sdallocx, false)                            \
    X(_ZdlPv, false)                              \
    X(_ZdaPv, false)                              \
    X(_ZdlPvm, false)                             \
    X(_ZdaPvm, false)                             \
    X(_ZdlPvRKSt9nothrow_t, false)                \
    X(_ZdaPvRKSt9nothrow_t, false)                \
    X(_ZdlPvSt11align_val_t, false)               \
    X(_ZdaPvSt11align_val_t, false)               \
    X(_ZdlPvmSt11align_val_t, false)              \
    X(_ZdaPvmSt11align_val_t, false)              \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, false) \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t, false)

#define WRAPPER(name)                       \
    static allocator_function *real_##name; \
    static void *weft_##name(uintptr_t a, uintptr_t b, uintptr_t c)
#define WRAP_ALLOCATING(name, is_core, call, size)                \
    WRAPPER(name)                                                 \
    {                                                             \
        return note_allocation(call, real_##name(a, b, c), size); \
    }
#define WRAP_REALLOCATING(name, is_core)         \
    WRAPPER(name)                                \
    {                                            \
        return reallocate(real_##name, a, b, c); \
    }
#define WRAP_FREEING(name, is_core)  \
    WRAPPER(name)                    \
    {                                \
        note_free(a);                \
        return real_##name(a, b, c); \
    }

ALLOCATING(WRAP_ALLOCATING)
REALLOCATING(WRAP_REALLOCATING)
FREEING(WRAP_FREEING)

static int (*real_posix_memalign)(void **block, size_t alignment, size_t size);

static int weft_posix_memalign(void **block, size_t alignment, size_t size)
{
    int result = real_posix_memalign(block, alignment, size);
    if (result == 0)
        note_allocation(CALL_ALIGNED, *block, size);
    return result;
}

// Mappings can be unmapped in part, so weft keeps their table, and the wrappers only log what is unmapped. An entry's
// place is taken before the call, so that it precedes any mapping that reuses the addresses. Returns the position plus
// 1, or 0 if there is no session.
static uint64_t begin_unmap(void)
{
    return LOAD(state->samples_mappings) ? ++shared->header.unmap_count : 0;
}

static void end_unmap(uint64_t ticket, const void *start, size_t length)
{
    if (!ticket)
        return;
    struct malloc_unmap *entry = &shared->unmaps[(ticket - 1) % MALLOC_UNMAPS];
    entry->start = (uintptr_t)start;
    entry->length = length;
    entry->position = ticket;
}

static __attribute__((noinline)) void sample_mapping(enum malloc_call call, void *start, size_t size, void *old)
{
    uint64_t calls = LOAD(state->samples_mappings) ? limit_rate(FAMILY_MMAP, size) : 0;
    if (calls)
        malloc_hooks__probe(&(struct malloc_sample){ .session = LOAD(state->session),
                                                     .call = call,
                                                     .address = (uintptr_t)start,
                                                     .size = size,
                                                     .weight = calls * size,
                                                     .serial = shared->header.unmap_count,
                                                     .old_address = (uintptr_t)old });
}

typedef void *mmap_function(void *address, size_t size, int protection, int flags, int fd, off_t offset);

static void *map(mmap_function *real, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    uint64_t ticket = flags & MAP_FIXED ? begin_unmap() : 0;
    void *start = real(address, size, protection, flags, fd, offset);
    end_unmap(ticket, start, start == MAP_FAILED ? 0 : size);
    bool is_only_reserved = protection == PROT_NONE || flags & MAP_NORESERVE;
    if (start != MAP_FAILED && flags & MAP_ANONYMOUS && !is_only_reserved)
        sample_mapping(CALL_MMAP, start, size, NULL);
    return start;
}

static mmap_function *real_mmap, *real_mmap64;
static int (*real_munmap)(void *start, size_t size);
static void *(*real_mremap)(void *old, size_t old_size, size_t size, int flags, ...);

static void *weft_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return map(real_mmap, address, size, protection, flags, fd, offset);
}

static void *weft_mmap64(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return map(real_mmap64, address, size, protection, flags, fd, offset);
}

static int weft_munmap(void *start, size_t size)
{
    uint64_t ticket = begin_unmap();
    int result = real_munmap(start, size);
    end_unmap(ticket, start, result == 0 ? size : 0);
    return result;
}

// The last argument is optional. It comes in a register, so it can be passed on whether it was given or not.
static void *weft_mremap(void *old, size_t old_size, size_t size, int flags, void *address)
{
    uint64_t ticket = begin_unmap();
    void *start = real_mremap(old, old_size, size, flags, address);
    end_unmap(ticket, old, start == MAP_FAILED ? 0 : old_size);
    if (start != MAP_FAILED)
        sample_mapping(CALL_MREMAP, start, size, old);
    return start;
}

#define ROW(name, family, is_core) { #name, (void *)weft_##name, (void **)&real_##name, family, is_core },
#define MALLOC_ROW(name, is_core, ...) ROW(name, FAMILY_MALLOC, is_core)

// clang-format off
const struct hook hooks[] = {
    ALLOCATING(MALLOC_ROW) REALLOCATING(MALLOC_ROW) FREEING(MALLOC_ROW) MALLOC_ROW(posix_memalign, false)
    ROW(mmap, FAMILY_MMAP, true) ROW(mmap64, FAMILY_MMAP, false) ROW(munmap, FAMILY_MMAP, true)
    ROW(mremap, FAMILY_MMAP, false)
};
// clang-format on
const size_t hook_count = sizeof(hooks) / sizeof(*hooks);

bool malloc_hooks__init(struct malloc_channel *channel)
{
    void *memory = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    if (madvise(memory, sizeof(*state), MADV_WIPEONFORK) != 0) {
        munmap(memory, sizeof(*state));
        return false;
    }
    state = memory;
    shared = channel;
    uint64_t seed = clock_now_ns();
    for (size_t i = 0; i < 1 << GENERATOR_BITS; i++) {
        seed = (seed ^ seed >> 29) * GOLDEN + i;
        STORE(state->generators[i].value, seed);
    }
    return true;
}

// Threads may be inside the wrappers meanwhile, so the blocks are released one by one, as a free would do it.
void malloc_hooks__begin(uint32_t session, uint64_t malloc_interval, bool samples_mappings)
{
    state->interval = 0;
    state->samples_mappings = false;
    for (uint32_t slot = 0; slot < MALLOC_SLOTS; slot++) {
        uint64_t entry = LOAD(state->addresses[slot]);
        if (entry)
            release(slot, entry);
    }
    state->session = session;
    state->asked_interval = malloc_interval;
    state->interval = malloc_interval;
    state->samples_mappings = samples_mappings;
}
