// What a stack says of a wait: which kind of call blocked, and how deep in the thread's work that call was.
#pragma once

#include "model/frames.h"

enum blocking_call {
    BLOCKS_OTHERWISE,
    BLOCKS_ON_LOCK,
    BLOCKS_ON_QUEUE,  // takes from a queue, or waits for the events of many descriptors
    BLOCKS_ON_SIGNAL, // Object.wait, a condition, a latch, a bare park, or the end of a thread or a process
    BLOCKS_ON_INPUT,  // reads from a terminal or a pipe
    BLOCKS_ON_SEMAPHORE,
    BLOCKS_ON_FUTURE,
    BLOCKS_IN_SLEEP,
    BLOCKS_ON_SOCKET,
};

// A thread's loop has no more application frames than this. A request under a framework has several times as many.
#define MAX_LOOP_DEPTH 12

struct wait_shape {
    enum blocking_call call;
    size_t site;      // the index of the call site
    size_t depth;     // the number of application frames, without those of lambdas' classes
    bool is_whole;    // no marker hides a frame
    bool in_executor; // it is below the code that runs an executor's task, or a virtual thread
    bool in_main;     // the outermost frame of the application is a method called main
    bool borrows;     // a method near the call site has a name such as getConnection
};

// The stack must not be empty.
struct wait_shape wait_shape(const struct stack *stack);

// The outermost frame of fsync or its like, if the thread is in one, asleep or not; otherwise NULL.
const struct frame *stack_flush_frame(const struct stack *stack);

// Identifies a line of code, however it was compiled.
static inline uint64_t frame_place(const struct frame *frame)
{
    return (uint64_t)frame->method->entry.id << 32 | frame->line;
}

uint64_t call_site_place(const struct stack *stack);

// Whether the frame is the application's, and not that of a class that the JVM made for a lambda.
bool frame_counts_for_depth(const struct frame *frame);
