// What can be told of machine code by looking at it, rather than by following it. Addresses that are not found are 0.
#pragma once

#include "elf/file_range.h"
#include "native/rule_builder.h"

enum start_code {
    START_NONE,
    START_OF_PROGRAM, // ends at its first call
    START_OF_LOADER,  // goes on to jump to the program
};

// Between them these recognise where a signal handler returns to, and where a new thread begins. The first is for
// places where call-frame information is apt to be wrong, and the second for code that has none.
bool insn_overrules(const struct file_range *code, uint64_t address, struct rule_builder *builder);
bool insn_build_rule(const struct file_range *code, uint64_t address, struct rule_builder *builder);
// Turns the rule for a function's entry into one that holds at `address` while the kernel handles a uprobe there too.
// That is the entry, or the byte after it, where a breakpoint leaves the pc. False if it needs a rule of its own.
bool insn_allow_for_uprobe(const struct file_range *code, uint64_t entry, uint64_t address,
                           struct rule_builder *builder);
enum start_code insn_start_code(const struct file_range *code, uint64_t entry);
// Whether an indirect jump surely leaves its function, unlike that of a switch. `previous` ran just before it.
bool insn_jumps_out(const struct file_range *code, uint64_t previous, uint64_t jump);
// Whether `address` is the last byte of a system call instruction.
bool insn_ends_system_call(const struct file_range *code, uint64_t address);
// Where the code leads if it is nothing but a direct jump.
uint64_t insn_jump_target(const struct file_range *code, uint64_t address);
// Where an instruction belongs that the linker has put outside its function.
uint64_t insn_moved_from(const struct file_range *code, uint64_t address);

// The instruction that starts at `address`, or the call or system call whose last byte that is. `function` may be 0.
uint64_t insn_instruction_at(const struct file_range *code, uint64_t function, uint64_t address);
// The last address up to `address` that the code around it shows to be a function's, as by calling it.
uint64_t insn_nearest_callee(const struct file_range *code, uint64_t address);

// Go's frames. `size` is what its table says. An `injected` function was called by a signal handler.
void insn_build_go_frame(int32_t size, bool by_frame_pointer, bool injected, struct rule_builder *builder);
