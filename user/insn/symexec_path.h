// The state of one path of symbolic execution. Private to symexec.c and to symexec_CPU.c, which executes instructions.
#pragma once

#include "bpf/records.h"
#include "insn/decode_cache.h"
#include "insn/symexec.h"

#define PATH_REGISTERS REGISTER_PC
#define MAX_PATH_STORES 48

struct symexec_path {
    uint64_t address;
    bool jumped_back, has_called;
    struct sym_value registers[PATH_REGISTERS];
    size_t store_count;
    struct sym_store {
        struct sym_value address, value;
    } stores[MAX_PATH_STORES];
};

// Where control goes after an instruction. A zeroed struct ends the path.
struct control_flow {
    enum { FLOW_STOP, FLOW_NEXT, FLOW_BRANCH, FLOW_JUMP, FLOW_CALL, FLOW_RETURN } kind;
    uint64_t next;
    uint64_t target;                  // the destination if the code states it, or else 0
    struct sym_value indirect_target; // the destination of an indirect jump
    uint32_t popped;
};

struct sym_value symexec_path__load(const struct symexec_path *path, struct sym_value address);
void symexec_path__store(struct symexec_path *path, struct sym_value address, struct sym_value value);

// Implemented for each CPU. The first executes the instruction at the path's address, except for a call's effect on the
// registers, which the second applies.
struct control_flow symexec_path__execute(struct symexec_path *path, struct remote_mem *remote,
                                          struct decode_cache *cache);
void symexec_path__skip_call(struct symexec_path *path);
