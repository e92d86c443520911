#include "agent/gate.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

struct wire_request request;

static _Atomic bool is_open;
static _Atomic uint32_t inside;
static pthread_t keeper;

void gate__open(void)
{
    keeper = pthread_self();
    is_open = true;
}

void gate__close(void)
{
    is_open = false;
    while (inside > 0)
        usleep(1000);
}

bool gate__enter(void)
{
    if (!is_open)
        return false;
    inside++;
    if (is_open && keeper != pthread_self())
        return true;
    inside--;
    return false;
}

void gate__leave(void)
{
    inside--;
}

uint32_t current_tid(void)
{
    return syscall(SYS_gettid); // glibc has gettid only from 2.30
}
