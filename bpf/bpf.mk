# The programs are linked into one object, and that into a skeleton header for user/capture.

BPFTOOL ?= $(firstword $(wildcard /usr/sbin/bpftool) bpftool)
BPF_FOR_x86_64 := -D__TARGET_ARCH_x86 -D__x86_64__
BPF_FOR_arm64 := -D__TARGET_ARCH_arm64 -D__aarch64__
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu17 $(BPF_FOR_$(CPU)) -I. $(SYSROOT:%=--sysroot=%) \
	-idirafter $(SYSROOT)/usr/include/$(TRIPLET) -Wall -Wextra -Werror -Wno-unused-parameter
BPF_OBJECTS := $(patsubst bpf/%.c,$(BUILD)/bpf/%.o,$(wildcard bpf/*.bpf.c))

$(BUILD)/bpf/%.o: bpf/%.c
	$(call show,BPF) $(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/generated/programs.skeleton.h: $(BPF_OBJECTS)
	$(call show,SKELETON) $(BPFTOOL) gen object $(BUILD)/bpf/programs.o $^
	@$(BPFTOOL) gen skeleton $(BUILD)/bpf/programs.o name programs >$@

$(BUILD)/generated/system_calls.h: bpf/bpf.mk
	$(call show,GENERATE) $(CC) -dM -E -include asm/unistd.h - </dev/null | \
		sed -n '/__NR_\(syscalls\|arch_specific_syscall\) /!s/^#define __NR_\([a-z0-9_]*\) .*/[__NR_\1] = "\1",/p' >$@

GENERATED += $(BUILD)/generated/programs.skeleton.h $(BUILD)/generated/system_calls.h
