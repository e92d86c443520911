# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target. It starts from the files in tests/fuzz/seeds/NAME/, and from any
# that a .mk file names as prerequisites of $(BUILD)/fuzz/NAME.seeds.
#   make fuzz-quick          every target, for a fixed number of runs from a fixed seed
#   make fuzz, fuzz-NAME     every target or one, for FUZZ_SECONDS; what it learns stays in $(BUILD)/fuzz/NAME.corpus

FUZZ_SECONDS ?= 600
FUZZ_RUNS ?= 1000
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c)) walk_a64
FUZZ_OPTIONS = -timeout=20 -len_control=0 -malloc_limit_mb=512 -close_fd_mask=2 -dict=$(BUILD)/fuzz/$*.dict -artifact_prefix=$(BUILD)/fuzz/$*-

# The sanitized build serves, so that nothing is compiled a third time.
SANITIZERS += -fsanitize=fuzzer-no-link

$(BUILD)/fuzz/fuzz_%: $(BUILD)/sanitized/tests/fuzz/fuzz_%.o $(BUILD)/unit/support.a $(BUILD)/sanitized/libweft.a
	$(call show,LINK) $(CLANG) $(SANITIZERS) -fsanitize=fuzzer $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES) -lcmocka -o $@

$(BUILD)/fuzz/libjvm.so: tests/workloads/hostile/libjvm.c | $(GENERATED)
	$(call show,CC) $(CC) $(LANGUAGE) $(WARNINGS) $(INCLUDES) $(CFLAGS) -MMD -MP -shared -fPIC $< -o $@
$(BUILD)/fuzz/fuzz_vmstructs: $(BUILD)/fuzz/libjvm.so

# Random bytes seldom make a prologue, so the walks get the machine code of their unit tests as words to use.
$(BUILD)/fuzz/walk.dict: $(wildcard tests/unit/test_java_walk_$(CPU).c tests/fuzz/words_$(CPU).txt)
$(BUILD)/fuzz/walk_a64.dict: tests/unit/test_a64_walk.c
$(BUILD)/fuzz/%.dict:
	@mkdir -p $(@D); (echo '"weft"'; grep -ohE '"([0-9a-f]{2} ?){2,60}"' /dev/null $^ | sed -E 's/([0-9a-f]{2}) ?/\\x\1/g') >$@

$(BUILD)/fuzz/%.seeds: always
	@rm -rf $@; mkdir -p $@; for seed in $(filter-out always,$^) $(wildcard tests/fuzz/seeds/$*/*); do cp $$seed $@; done

.PHONY: fuzz fuzz-quick $(FUZZ_NAMES:%=fuzz-%) $(FUZZ_NAMES:%=fuzz-quick-%)
fuzz: $(FUZZ_NAMES:%=fuzz-%)
fuzz-quick: $(FUZZ_NAMES:%=fuzz-quick-%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/fuzz_% $(BUILD)/fuzz/%.seeds $(BUILD)/fuzz/%.dict
	mkdir -p $(BUILD)/fuzz/$*.corpus
	$< $(FUZZ_OPTIONS) -max_total_time=$(FUZZ_SECONDS) $(BUILD)/fuzz/$*.corpus $(word 2,$^)

$(FUZZ_NAMES:%=fuzz-quick-%): fuzz-quick-%: $(BUILD)/fuzz/fuzz_% $(BUILD)/fuzz/%.seeds $(BUILD)/fuzz/%.dict
	@$< $(FUZZ_OPTIONS) -seed=1 -runs=$(FUZZ_RUNS) $(word 2,$^) 2>$<.log || { tail -n 60 $<.log; exit 1; }
	@echo "fuzz_$*: $$(tail -n 1 $<.log)"
