// Stratified sampling of the bytes that a thread allocates. The bytes are divided into strata of one interval, and each
// stratum has one sample point, at a random place. So every byte has the same chance even if the program allocates in a
// regular pattern, and the weights of a thread's samples add up to its bytes, to within one interval.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sample_points {
    uint64_t interval;
    uint64_t random;
    uint64_t to_point; // bytes before the next point
    uint64_t rest;     // bytes from that point to the end of its stratum
    uint64_t owed;     // bytes that passed unseen; until they are made up for, each byte counts twice
    uint64_t longest;  // the longest run of such bytes, which no object among them can have exceeded
};

// `seed` / 2^64 is where in its stratum the first point lies.
struct sample_points sample_points__new(uint64_t interval, uint64_t seed);

// The number of bytes before the next sample point.
uint64_t sample_points__distance(const struct sample_points *points);
// Passes over bytes for which the JVM made no callback. False if they held a sample point; an interval is then owed.
bool sample_points__skip(struct sample_points *points, uint64_t bytes);
// Adds bytes that are known to have had no chance of being sampled.
void sample_points__owe(struct sample_points *points, uint64_t bytes);
// The bytes that this object stands for, or 0 if it is no sample. An object of an interval or more stands for itself.
uint64_t sample_points__weigh(struct sample_points *points, uint64_t size);
