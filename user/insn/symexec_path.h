// One way through machine code, as symexec.c and each CPU's decoder share it.
#pragma once

#include "bpf/records.h"
#include "insn/symexec.h"

#define PATH_REGISTERS REGISTER_PC
#define MAX_PATH_STORES 48

struct symexec_path {
    uint64_t address;
    bool jumped_back, has_called;
    struct sym_value registers[PATH_REGISTERS];
    size_t store_count;
    struct store {
        struct sym_value address, value;
    } stores[MAX_PATH_STORES];
};

// Where an instruction sends the path. A zeroed one ends it.
struct turn {
    enum { TURN_STOP, TURN_ON, TURN_BRANCH, TURN_JUMP, TURN_CALL, TURN_RETURN } kind;
    uint64_t next;
    uint64_t target;          // 0 unless the code itself says
    struct sym_value through; // else
    uint32_t popped;
};

struct sym_value symexec_path__load(const struct symexec_path *path, struct sym_value address);
void symexec_path__store(struct symexec_path *path, struct sym_value address, struct sym_value value);

// Each CPU has these. The first takes the instruction at the path's address, but leaves a call to the second.
struct turn symexec_path__take(struct symexec_path *path, struct remote_mem *remote);
void symexec_path__pass_call(struct symexec_path *path);
