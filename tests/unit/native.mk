# The programs that the tests of user/native/ read and step through.

STEPS := $(BUILD)/unit/native/steps
STEPS_CC = gcc
$(STEPS)-fixed: STEPS_FLAGS = -no-pie -fcf-protection -Wl,-z,ibtplt,-z,now
$(STEPS)-static: STEPS_FLAGS = -static -Wl,--no-eh-frame-hdr
$(STEPS)-debug-frame: STEPS_FLAGS = -static-pie -fno-asynchronous-unwind-tables -gz
$(STEPS)-musl $(STEPS)-musl-static: STEPS_CC = musl-gcc
$(STEPS)-musl-static: STEPS_FLAGS = -static -s

$(STEPS)-%: tests/workloads/native_steps.c
	$(call show,CC) $(STEPS_CC) -O2 -g -fomit-frame-pointer -pthread $(STEPS_FLAGS) $< -o $@

$(BUILD)/unit/test_native_steps: $(addprefix $(STEPS)-,pie fixed static debug-frame musl musl-static)
