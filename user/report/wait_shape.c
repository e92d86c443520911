#include "report/wait_shape.h"

#include "base/mem.h"
#include "base/text.h"
#include "report/frame_names.h"

#define NEAR_FRAMES 4

// The first row that fits decides. A name fits if it contains the text.
struct blocking_pattern {
    const char *class, *method;
    enum blocking_call call;
};

// For the JDK's method that the application called.
static const struct blocking_pattern java_calls[] = {
    { "java/", "sleep", BLOCKS_IN_SLEEP },
    { "Future", "", BLOCKS_ON_FUTURE },
    { "ForkJoinTask", "", BLOCKS_ON_FUTURE },
    { "java/util/concurrent/", "take", BLOCKS_ON_QUEUE },
    { "java/util/concurrent/", "poll", BLOCKS_ON_QUEUE },
    { "WatchService", "", BLOCKS_ON_QUEUE },
    { "java/util/concurrent/", "await", BLOCKS_ON_SIGNAL },
    { "java/lang/Object", "wait", BLOCKS_ON_SIGNAL },
    { "java/lang/Thread", "join", BLOCKS_ON_SIGNAL },
    { "java/lang/Process", "waitFor", BLOCKS_ON_SIGNAL },
    { "LockSupport", "park", BLOCKS_ON_SIGNAL },
    { "misc/Unsafe", "park", BLOCKS_ON_SIGNAL },
    { "Synchronizer", "cquireShared", BLOCKS_ON_SIGNAL }, // a latch of the caller's own, as in Scala's promises
    { "java/util/concurrent/locks/", "", BLOCKS_ON_LOCK },
    { "Semaphore", "cquire", BLOCKS_ON_SEMAPHORE },
};

// For the functions of the C library and the kernel, in a thread without Java frames.
static const struct blocking_pattern native_calls[] = {
    { "", "epoll_", BLOCKS_ON_QUEUE },         { "", "accept", BLOCKS_ON_QUEUE },
    { "", "pthread_cond_", BLOCKS_ON_SIGNAL }, { "", "sys_poll", BLOCKS_ON_SIGNAL },
    { "", "sys_ppoll", BLOCKS_ON_SIGNAL },     { "", "do_select", BLOCKS_ON_SIGNAL },
    { "", "sigtimedwait", BLOCKS_ON_SIGNAL },  { "", "sigsuspend", BLOCKS_ON_SIGNAL },
    { "", "do_wait", BLOCKS_ON_SIGNAL },       { "", "nanosleep", BLOCKS_IN_SLEEP },
    { "", "tty_read", BLOCKS_ON_INPUT },       { "", "pipe_read", BLOCKS_ON_INPUT },
};

// For any frame inside the call site.
static const struct blocking_pattern inner_calls[] = {
    { "java/util/concurrent/locks/Reentrant", "ock", BLOCKS_ON_LOCK }, // such as a PrintStream's
    { "", "monitorenter", BLOCKS_ON_LOCK },
    { "", "monitor_locking", BLOCKS_ON_LOCK },
    { "", "ObjectMonitor::enter", BLOCKS_ON_LOCK },
    { "", "pthread_mutex_lock", BLOCKS_ON_LOCK },
    { "Socket", "", BLOCKS_ON_SOCKET },
    { "sun/nio/ch/Net", "", BLOCKS_ON_SOCKET },
    { "sun/nio/ch/SelectorImpl", "lockAndDoSelect", BLOCKS_ON_SOCKET }, // an event loop's is idle by its name
    { "", "sock_recvmsg", BLOCKS_ON_SOCKET },
    { "", "sock_sendmsg", BLOCKS_ON_SOCKET },
    { "java/io/FileInputStream", "read", BLOCKS_ON_INPUT }, // a wait for a file is in another state than a sleep
};

static enum blocking_call match(const struct blocking_pattern *patterns, size_t count, const struct stack *stack,
                                size_t from, size_t to)
{
    for (const struct blocking_pattern *pattern = patterns; pattern < patterns + count; pattern++) {
        for (size_t i = from; i < to; i++) {
            const struct method *method = stack->frames[i]->method;
            if (strstr(method->type->name->text, pattern->class) && strstr(method->name->text, pattern->method))
                return pattern->call;
        }
    }
    return BLOCKS_OTHERWISE;
}

static enum blocking_call call_of(const struct stack *stack, size_t site)
{
    const struct frame *frame = stack->frames[site];
    enum blocking_call call = BLOCKS_OTHERWISE;
    if (frame_is_of_application(frame))
        call = match(java_calls, COUNT_OF(java_calls), stack, site ? site - 1 : 0, site);
    else if (!frame__is_java(frame))
        call = match(native_calls, COUNT_OF(native_calls), stack, 0, site + 1);
    // Without a frame of the application, the call site is the JDK's innermost method, and its callers say more.
    bool is_in_jdk = frame__is_java(frame) && !frame_is_of_application(frame);
    if (call == BLOCKS_OTHERWISE)
        call = match(inner_calls, COUNT_OF(inner_calls), stack, 0, is_in_jdk ? stack->depth : site);
    return call == BLOCKS_OTHERWISE && is_in_jdk ? match(java_calls, COUNT_OF(java_calls), stack, 0, stack->depth)
                                                 : call;
}

static bool runs_tasks(const struct frame *frame)
{
    static const char *const methods[][2] = {
        { "ThreadPoolExecutor", "runWorker" }, // Tomcat has its own copy
        { "ForkJoinTask", "doExec" },
        { "QueuedThreadPool", "runJob" },
        { "SingleThreadEventExecutor", "runAllTasks" },
        { "TimerThread", "mainLoop" },
        { "jdk/internal/vm/Continuation", "enter" },
    };
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcmp(frame->method->name->text, methods[i][1]) == 0 &&
            text_ends_with(frame->method->type->name->text, methods[i][0]))
            return true;
    }
    return false;
}

static bool borrows(const struct frame *frame)
{
    static const char *const verbs[] = { "borrow", "getConnection", "lease", "checkout", "checkOut" };
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        // A shop has a checkout too, so the class must be a pool's.
        const char *class = frame->method->type->name->text;
        if (text_starts_with(frame->method->name->text, verbs[i]) &&
            (i < 2 || strstr(class, "Pool") || strstr(class, "/pool/")))
            return true;
    }
    return false;
}

const struct frame *stack_flush_frame(const struct stack *stack)
{
    static const char *const names[] = { "force0", "fsync", "fdatasync", "msync", "vfs_fsync_range", "do_fsync" };
    for (size_t i = stack_call_site(stack) + 1; i; i--) {
        const struct frame *frame = stack->frames[i - 1];
        for (size_t j = 0; j < COUNT_OF(names) && !frame_is_of_application(frame); j++) {
            if (strcmp(frame->method->name->text, names[j]) == 0)
                return frame;
        }
    }
    return NULL;
}

uint64_t call_site_place(const struct stack *stack)
{
    return frame_place(stack->frames[stack_call_site(stack)]);
}

bool frame_counts_for_depth(const struct frame *frame)
{
    return frame_is_of_application(frame) && !strstr(frame->method->type->name->text, "$$Lambda");
}

struct wait_shape wait_shape(const struct stack *stack)
{
    struct wait_shape shape = { .site = stack_call_site(stack), .is_whole = true };
    shape.call = call_of(stack, shape.site);
    for (size_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = stack->frames[i];
        shape.is_whole &= !frame__is_marker(frame);
        shape.in_executor |= runs_tasks(frame);
        if (frame_counts_for_depth(frame))
            shape.in_main = strcmp(frame->method->name->text, "main") == 0;
        if (frame_counts_for_depth(frame) && shape.depth++ < NEAR_FRAMES) {
            const char *class = frame->method->type->name->text;
            shape.borrows |= borrows(frame);
            if (shape.call == BLOCKS_ON_SIGNAL && (strstr(class, "Future") || strstr(class, "Promise")))
                shape.call = BLOCKS_ON_FUTURE;
        }
    }
    shape.borrows &= shape.call != BLOCKS_OTHERWISE && shape.call != BLOCKS_IN_SLEEP &&
                     shape.call != BLOCKS_ON_SOCKET && shape.call != BLOCKS_ON_LOCK && shape.call != BLOCKS_ON_INPUT;
    return shape;
}
