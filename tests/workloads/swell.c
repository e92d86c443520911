// Takes a mebibyte more for each line of its input, and answers with the total.
#include <stdio.h>
#include <sys/mman.h>

int main(void)
{
    char line[16];
    for (int taken = 0; printf("%d\n", taken) > 0 && fflush(stdout) == 0 && fgets(line, sizeof(line), stdin); taken++) {
        if (mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) ==
            MAP_FAILED)
            return 1;
    }
    return 0;
}
