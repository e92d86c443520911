// Calls functions whose first instructions the kernel treats differently under a uprobe: it emulates some, and runs
// the others from a page of its own. Each gets a third of a second.
#include <time.h>

#define FUNCTION(name, body)                                                                                        \
    __asm__(".pushsection .text\n.p2align 4\n.type " #name ", @function\n" #name ":\n.cfi_startproc\n" body "ret\n" \
            ".cfi_endproc\n.size " #name ", . - " #name "\n.p2align 4\n.popsection\n");                             \
    void name(void);                                                                                                \
    __attribute__((noinline)) static void call_##name(void)                                                         \
    {                                                                                                               \
        for (int i = 0; i < 100; i++)                                                                               \
            name();                                                                                                 \
    }

#ifdef __x86_64__
FUNCTION(saves, "push %rbx\n.cfi_def_cfa_offset 16\n.cfi_offset rbx, -16\npop %rbx\n.cfi_def_cfa_offset 8\n")
FUNCTION(reserves, "sub $24, %rsp\n.cfi_def_cfa_offset 32\nadd $24, %rsp\n.cfi_def_cfa_offset 8\n")
#else
FUNCTION(saves, "str x19, [sp, -16]!\n.cfi_def_cfa_offset 16\nldr x19, [sp], 16\n.cfi_def_cfa_offset 0\n")
FUNCTION(reserves, "sub sp, sp, 32\n.cfi_def_cfa_offset 32\nadd sp, sp, 32\n.cfi_def_cfa_offset 0\n")
#endif
FUNCTION(returns, "")

int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 3)
        call_saves();
    while (clock() < CLOCKS_PER_SEC * 2 / 3)
        call_reserves();
    while (clock() < CLOCKS_PER_SEC)
        call_returns();
    return 0;
}
