#include "agent/callback_guard.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

struct wire_request request;

static _Atomic bool is_open;
static _Atomic uint32_t in_flight;
static pthread_t agent_thread;
static pthread_key_t tid_key;
static bool has_key;

void callback_guard__open(void)
{
    if (!has_key)
        has_key = pthread_key_create(&tid_key, NULL) == 0;
    agent_thread = pthread_self();
    is_open = true;
}

void callback_guard__close(void)
{
    is_open = false;
    while (in_flight > 0)
        usleep(1000);
}

bool callback_guard__enter(void)
{
    if (!is_open)
        return false;
    in_flight++;
    if (is_open && agent_thread != pthread_self())
        return true;
    in_flight--;
    return false;
}

void callback_guard__leave(void)
{
    in_flight--;
}

uint32_t current_tid(void)
{
    uintptr_t tid = has_key ? (uintptr_t)pthread_getspecific(tid_key) : 0;
    if (tid)
        return tid;
    tid = syscall(SYS_gettid); // glibc has gettid only from 2.30
    if (has_key)
        pthread_setspecific(tid_key, (void *)tid);
    return tid;
}
