// With -DLIBRARY, a library whose function `work` returns 400. With -DMOVED too, the function starts a byte earlier,
// so that a breakpoint at its old place would change the constant. Without, a program that loads ./libwork.so,
// calls it for half a second and prints the last wrong result, or 400. With an argument it does so again and again.
#ifdef LIBRARY

#define TEXT(name) #name
#define NAME(name) TEXT(name)

#if defined(__x86_64__) && defined(MOVED)
#define PADDING ""
#elif defined(__x86_64__)
#define PADDING "nop\n"
#endif

#ifdef __x86_64__
__asm__(".text\n.p2align 4\n" PADDING ".globl " NAME(work) "\n.type " NAME(work) ", @function\n" NAME(
    work) ":\n"
          ".cfi_startproc\nmov $400, %eax\nret\n.cfi_endproc\n.size " NAME(work) ", 6\n");
#else
int work(void)
{
    return 400;
}
#endif

#else

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, __attribute__((unused)) char **argv)
{
    int (*work)(void) = (int (*)(void))dlsym(dlopen("./libwork.so", RTLD_NOW), "work");
    for (;;) {
        int shown = 400;
        for (int i = 0; i < 50; i++) {
            int result = work ? work() : 400;
            shown = result == 400 ? shown : result;
            usleep(10000);
        }
        printf("%d\n", shown);
        fflush(stdout);
        if (argc == 1)
            return 0;
    }
}

#endif
