// Takes a fuzzer's input apart. Past its end, everything is zero.
#pragma once

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

struct fuzz_input {
    const uint8_t *at;
    size_t left;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void take_bytes(struct fuzz_input *input, void *into, size_t size)
{
    size_t there = MIN(size, input->left);
    memset(mempcpy(into, input->at, there), 0, size - there);
    input->at += there;
    input->left -= there;
}

static inline uint64_t take(struct fuzz_input *input, size_t size)
{
    uint64_t number = 0;
    take_bytes(input, &number, size);
    return number;
}
