// Small non-cryptographic hash functions.
#pragma once

#include <stdint.h>
#include <string.h>

#define GOLDEN_GAMMA 0x9e3779b97f4a7c15ULL // 2^64 divided by the golden ratio

// The finalizer of SplitMix64: inputs that lie close together give outputs that look unrelated.
static inline uint64_t hash_word(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bits ^ bits >> 31;
}

// FNV-1a.
static inline uint32_t hash_bytes(const char *bytes, size_t size)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)bytes[i]) * 16777619U;
    return hash;
}

// NULL stands for an empty text.
static inline uint32_t hash_text(const char *text)
{
    return hash_bytes(text, text ? strlen(text) : 0);
}
