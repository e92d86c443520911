#include "report/request_parts.h"

#include <string.h>

#include "base/text.h"
#include "model/frames.h"

static bool is_io_call(const char *name)
{
    static const char *const prefixes[] = {
        "accept", "connect",   "copy_file_range",
        "epoll_", "fallocate", "fdatasync",
        "fsync",  "io_",       "msync",
        "open",   "poll",      "ppoll",
        "pread",  "pselect",   "pwrite",
        "read",   "recv",      "select",
        "send",   "splice",    "sync",
        "write",
    };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(name, prefixes[i]))
            return true;
    }
    return false;
}

static bool takes_lock(const struct frame *frame)
{
    const char *name = frame->method->name->text, *class = frame->method->type->name->text;
    if (!frame__is_java(frame))
        return strstr(name, "ObjectMonitor::enter") || strstr(name, "monitorenter") ||
               strstr(name, "complete_monitor_locking");
    return text_starts_with(class, "java/util/concurrent/locks/Reentrant") ||
           text_starts_with(class, "java/util/concurrent/locks/StampedLock") ||
           text_starts_with(class, "java/util/concurrent/Semaphore");
}

// Looks from the kernel's frames out to the first Java frame that is not about parking.
static enum request_part part_of_stack(const struct stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = stack->frames[i];
        const char *call = frame->kind == FRAME_KERNEL ? strstr(frame->method->name->text, "_sys_") : NULL;
        const char *class = frame->method->type->name->text;
        if (call && is_io_call(call + strlen("_sys_")))
            return REQUEST_IO;
        if (takes_lock(frame))
            return REQUEST_LOCKS;
        if (frame__is_java(frame) && !text_starts_with(class, "java/util/concurrent/locks/") &&
            !text_starts_with(class, "jdk/internal/") && !text_starts_with(class, "java/lang/VirtualThread") &&
            !text_starts_with(class, "java/lang/System$"))
            break;
    }
    return REQUEST_OTHER;
}

enum request_part request_part_of(const struct event *event, struct map *cache)
{
    switch (event->state) {
    case THREAD_RUNNING:
        return REQUEST_CPU;
    case THREAD_DISK_WAIT:
    case THREAD_SOCKET:
        return REQUEST_IO;
    case THREAD_PREEMPTED:
    case THREAD_THROTTLED:
    case THREAD_NO_CARRIER:
        return REQUEST_RUN_QUEUE;
    case THREAD_STOPPED:
        return REQUEST_STOPS;
    case THREAD_MONITOR:
        return REQUEST_LOCKS;
    default:
        break;
    }
    if (event->kind == EVENT_OFF_CPU && event->wait.call && is_io_call(event->wait.call->text))
        return REQUEST_IO;
    if (!event->stack)
        return REQUEST_OTHER;
    uint64_t known = map__number(cache, (uintptr_t)event->stack);
    if (!known)
        map__put_number(cache, (uintptr_t)event->stack, known = 1 + part_of_stack(event->stack));
    return known - 1;
}
