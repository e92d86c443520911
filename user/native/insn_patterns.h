// Recognizes known instruction sequences in native code, by pattern matching rather than symbolic execution: signal
// trampolines, clone, _start, tail calls and so on. Each CPU has its own implementation. Functions that return an
// address return 0 if they find none.
#pragma once

#include "elf/file_range.h"
#include "native/rule_builder.h"

enum start_code {
    START_NONE,
    START_OF_PROGRAM, // the start code ends at its first call
    START_OF_LOADER,  // the dynamic loader's, which goes on to jump to the program
};

// Both build a rule for special code, such as a signal trampoline or the start of a new thread. The first overrides CFI
// where that is known to be wrong; the second is for code without CFI.
bool insn_override_rule(const struct file_range *code, uint64_t address, struct rule_builder *builder);
bool insn_build_rule(const struct file_range *code, uint64_t address, struct rule_builder *builder);
// Adjusts the rule for a function's entry so that it also holds while the kernel handles a uprobe there. `address` is
// the entry, or the next byte, where a breakpoint leaves the pc. Returns false if `address` needs its own rule instead.
bool insn_allow_for_uprobe(const struct file_range *code, uint64_t entry, uint64_t address,
                           struct rule_builder *builder);
enum start_code insn_start_code(const struct file_range *code, uint64_t entry);
// Whether an indirect jump is certainly a tail call, and not a switch. `previous` is the instruction that ran before
// it.
bool insn_jumps_out(const struct file_range *code, uint64_t previous, uint64_t jump);
// Whether `address` is the last byte of a system call instruction.
bool insn_ends_system_call(const struct file_range *code, uint64_t address);
// If the code at `address` is just a direct jump, its target.
uint64_t insn_jump_target(const struct file_range *code, uint64_t address);
// For an instruction that the linker moved into a veneer outside its function, the address that it came from.
uint64_t insn_veneer_origin(const struct file_range *code, uint64_t address);

// The instruction that starts at `address`, or the call or system call whose last byte is at `address`. `function` is
// the function's start, or 0.
uint64_t insn_instruction_at(const struct file_range *code, uint64_t function, uint64_t address);
// Guesses the function's entry: the nearest address at or below `address` that nearby code calls, or otherwise shows to
// be one.
uint64_t insn_nearest_callee(const struct file_range *code, uint64_t address);

// Builds the rule for a Go frame. `size` comes from Go's pcsp table. An `injected` function was called by a signal
// handler.
void insn_build_go_frame(int32_t size, bool by_frame_pointer, bool injected, struct rule_builder *builder);
