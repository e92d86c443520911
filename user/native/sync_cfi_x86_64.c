#include "native/sync_cfi.h"

// Never called: compilers for x86-64 emit CFI for every instruction (see CFI_MAY_BE_SYNCHRONOUS).
bool sync_cfi_function__rule(__attribute__((unused)) const struct sync_cfi_function *function,
                             __attribute__((unused)) struct symexec *symexec, __attribute__((unused)) uint64_t address,
                             __attribute__((unused)) struct rule_builder *builder)
{
    return false;
}
