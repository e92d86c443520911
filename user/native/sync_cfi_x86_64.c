#include "native/sync_cfi.h"

// Compilers for x86-64 describe every instruction, so nothing counts as coarse and nobody asks.
bool sync_cfi_function__rule(__attribute__((unused)) const struct sync_cfi_function *function,
                             __attribute__((unused)) struct symexec *symexec, __attribute__((unused)) uint64_t address,
                             __attribute__((unused)) struct rule_builder *builder)
{
    return false;
}
