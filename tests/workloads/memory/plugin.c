// A library that is loaded and unloaded over and over. With RTLD_DEEPBIND it may get another allocator than the
// program.
#include <stdlib.h>
#include <unistd.h>

int use_memory(void);

int use_memory(void)
{
    void *volatile block = malloc(100000);
    usleep(200);
    free(block);
    return 0;
}
