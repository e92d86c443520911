// Hashes.
#pragma once

#include <stdint.h>

// SplitMix64's last step: numbers that lie close together give bits that look unrelated.
static inline uint64_t scatter(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bits ^ bits >> 31;
}

// FNV-1a. NULL stands for an empty text.
static inline uint32_t scatter_text(const char *text)
{
    uint32_t hash = 2166136261U;
    for (; text && *text; text++)
        hash = (hash ^ (uint8_t)*text) * 16777619U;
    return hash;
}
