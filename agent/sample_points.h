// Where in a thread's allocated bytes its samples fall. The bytes are divided into stretches of one interval, and each
// stretch has one point, at a random place. So every byte has the same chance whatever the program's rhythm, and the
// weights of a thread's samples add up to its bytes, to within one interval.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sample_points {
    uint64_t interval;
    uint64_t random;
    uint64_t to_point; // bytes before the next point
    uint64_t rest;     // bytes of its stretch from there on
    uint64_t owed;     // bytes that passed unseen; until they are made up for, each byte counts twice
    uint64_t longest;  // run of those, which no object among them can have exceeded
};

// `seed` / 2^64 is where in its stretch the first point lies.
struct sample_points sample_points__new(uint64_t interval, uint64_t seed);

// How many bytes may be allocated before one has a point.
uint64_t sample_points__distance(const struct sample_points *points);
// Bytes of objects that the JVM did not offer. False if they had a point, for which an interval is then owed.
bool sample_points__skip(struct sample_points *points, uint64_t bytes);
// Bytes that are known to have had no chance.
void sample_points__owe(struct sample_points *points, uint64_t bytes);
// The bytes that this object stands for, or 0. One of an interval or more always stands for itself.
uint64_t sample_points__weigh(struct sample_points *points, uint64_t size);
