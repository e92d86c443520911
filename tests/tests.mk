# Unit tests, and clang-tidy. Each tests/unit/test_*.c is a program; the other files there are shared by them.

# Debian has the sanitizers' libraries only for the CPU that clang runs on.
UNIT_BUILD := $(BUILD)/$(if $(SYSROOT),release,sanitized)
UNIT_LINK = $(if $(SYSROOT),$(CC),$(CLANG) $(SANITIZERS))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(call for_this_cpu,$(wildcard tests/unit/test_*.c)))
UNIT_SUPPORT := $(patsubst %.c,$(UNIT_BUILD)/%.o,$(call for_this_cpu,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))))
TEST_INCLUDES := -isystem $(JDK)/include -isystem $(JDK)/include/linux -DTRIPLET='"$(TRIPLET)"'

$(UNIT_BUILD)/tests/%.o: INCLUDES += $(TEST_INCLUDES)

$(BUILD)/unit/support.a: $(UNIT_SUPPORT)
	$(call show,AR) rm -f $@; $(AR) rcs $@ $^

$(BUILD)/unit/test_%: $(UNIT_BUILD)/tests/unit/test_%.o $(BUILD)/unit/support.a $(UNIT_BUILD)/libweft.a
	$(call show,LINK) $(UNIT_LINK) $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES) -lcmocka -o $@

.PHONY: unit tidy tidy-cpu
unit: $(UNIT_TESTS)
	@failed=0; for test in $^; do $$test || failed=1; done; exit $$failed

TIDY_FLAGS = $(CLANG_TARGET) $(LANGUAGE) $(INCLUDES) $(TEST_INCLUDES)
$(BUILD)/tidy/bpf/%: TIDY_FLAGS = $(BPF_FLAGS)

$(BUILD)/tidy/%.ok: %.c .clang-tidy | $(GENERATED)
	$(call show,TIDY) clang-tidy-19 --quiet $< -- $(TIDY_FLAGS) 2>$@.log || { cat $@.log; exit 1; }
	@$(CLANG) $(TIDY_FLAGS) -MM -MP -MT $@ $< -MF $@.d && touch $@

tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(call for_this_cpu,$(shell find agent bpf deploy user tests -name '*.c' 2>/dev/null)))
# Only what is this CPU's own, with one BPF program for the header that they share.
tidy-cpu: $(patsubst %.c,$(BUILD)/tidy/%.ok,bpf/plan.bpf.c $(shell find user tests -name '*_$(CPU).c'))
