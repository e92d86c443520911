#include "native/coarse.h"

// Compilers for x86-64 describe every instruction, so nothing counts as coarse and nobody asks.
bool coarse_function__rule(__attribute__((unused)) const struct coarse_function *function,
                           __attribute__((unused)) struct flow *flow, __attribute__((unused)) uint64_t address,
                           __attribute__((unused)) struct rule_draft *draft)
{
    return false;
}
