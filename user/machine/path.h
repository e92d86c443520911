// One way through machine code, as flow.c and each CPU's decoder share it.
#pragma once

#include "bpf/records.h"
#include "machine/flow.h"

#define PATH_REGISTERS REGISTER_PC
#define PATH_MOST_STORES 48

struct path {
    uint64_t address;
    bool jumped_back, has_called;
    struct value registers[PATH_REGISTERS];
    size_t store_count;
    struct store {
        struct value address, value;
    } stores[PATH_MOST_STORES];
};

// Where an instruction sends the path. A zeroed one ends it.
struct turn {
    enum { TURN_STOP, TURN_ON, TURN_BRANCH, TURN_JUMP, TURN_CALL, TURN_RETURN } kind;
    uint64_t next;
    uint64_t target;      // 0 unless the code itself says
    struct value through; // else
    uint32_t popped;
};

struct value path__load(const struct path *path, struct value address);
void path__store(struct path *path, struct value address, struct value value);

// Each CPU has these. The first takes the instruction at the path's address, but leaves a call to the second.
struct turn path__take(struct path *path, struct pages *pages);
void path__pass_call(struct path *path);
