// The x86-64 side of sync_cfi.h. It is never called, because compilers for this CPU emit CFI for every instruction.
#include "native/sync_cfi.h"

bool sync_cfi_function__rule(__attribute__((unused)) const struct sync_cfi_function *function,
                             __attribute__((unused)) struct symexec *symexec, __attribute__((unused)) uint64_t address,
                             __attribute__((unused)) struct rule_builder *builder)
{
    return false;
}
