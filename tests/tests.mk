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

UNIT_RUNS := $(UNIT_TESTS:$(BUILD)/unit/test_%=unit-%)
.PHONY: unit $(UNIT_RUNS) tidy tidy-cpu
# Stepping takes longer than all the others together, so it starts first.
unit: unit-native_steps $(UNIT_RUNS)
$(UNIT_RUNS): unit-%: $(BUILD)/unit/test_%
	@$<

TIDY_FLAGS = $(CLANG_TARGET) $(LANGUAGE) $(INCLUDES) $(TEST_INCLUDES)
$(BUILD)/tidy/bpf/%: TIDY_FLAGS = $(BPF_FLAGS)

$(BUILD)/tidy/%.ok: %.c .clang-tidy | $(GENERATED)
	$(call show,TIDY) clang-tidy-19 --quiet $< -- $(TIDY_FLAGS) 2>$@.log || { cat $@.log; exit 1; }
	@$(CLANG) $(TIDY_FLAGS) -MM -MP -MT $@ $< -MF $@.d && touch $@

tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(call for_this_cpu,$(shell find agent bpf deploy user tests -name '*.c' 2>/dev/null)))
# Only what is this CPU's own, with one BPF program for the header that they share.
tidy-cpu: $(patsubst %.c,$(BUILD)/tidy/%.ok,bpf/sample_params.bpf.c $(shell find user tests -name '*_$(CPU).c'))
