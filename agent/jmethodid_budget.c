// Up to JDK 25 a jmethodID is the address of a slot. HotSpot allocates blocks of eight slots for a class loader, and
// does not free them when the loader is unloaded. So no address is ever reused, and the ids fall into at least as many
// distinct 64-byte spans as there are blocks. HyperLogLog counts those spans to within 3%, in 1 KiB.
#include "agent/jmethodid_budget.h"

#include <stdatomic.h>

#include "agent/hash.h"
#include "agent/jvm.h"

#define FIRST_JDK_THAT_FREES 26
#define SPAN_BITS 6
#define BLOCK_BYTES 112 // the slots and their list node, with malloc's overhead

#define REGISTER_BITS 10
#define REGISTERS (1U << REGISTER_BITS)
#define MAX_RANK 32
#define BIAS 0.72 // of the estimator, for this many registers

static bool kept;
static _Atomic uint8_t ranks[REGISTERS];
static _Atomic uint64_t harmonic_sum = (uint64_t)REGISTERS << MAX_RANK; // of 2^(MAX_RANK - rank)

void jmethodid_budget__start(void)
{
    kept = jvm__release() < FIRST_JDK_THAT_FREES;
}

void jmethodid_budget__note(const jvmtiFrameInfo *frames, jint count)
{
    for (jint i = 0; kept && i < count; i++) {
        uint64_t hash = hash_word((uintptr_t)frames[i].method >> SPAN_BITS);
        _Atomic uint8_t *highest = &ranks[hash >> (64 - REGISTER_BITS)];
        uint8_t rank = 1 + __builtin_ctzll(hash | 1ULL << (MAX_RANK - 1)), before = *highest;
        while (rank > before && !atomic_compare_exchange_weak(highest, &before, rank))
            continue;
        if (rank > before)
            harmonic_sum -= (1ULL << (MAX_RANK - before)) - (1ULL << (MAX_RANK - rank));
    }
}

bool jmethodid_budget__exceed(uint64_t bytes)
{
    double spans = BIAS * REGISTERS * REGISTERS * (double)(1ULL << MAX_RANK) / (double)harmonic_sum;
    return spans * BLOCK_BYTES > (double)bytes;
}
