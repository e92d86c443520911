// Prints how many of 16 return addresses are signed where they lie on the stack. A signature is 0 by chance one time in
// 128. Only for arm64, where a frame record is the frame pointer and then the return address.
#include <stdio.h>

__attribute__((noinline)) static int count_signed(int depth) // NOLINT(misc-no-recursion)
{
    void *const volatile *record = (void *const volatile *)__builtin_frame_address(0);
    int deeper = depth > 1 ? count_signed(depth - 1) : 0;
    return deeper + (record[1] != __builtin_return_address(0));
}

int main(void)
{
    printf("%d\n", count_signed(16));
}
