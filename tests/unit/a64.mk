# The walk of arm64's code runs on any CPU, so it is tested, with the sanitizers, on whichever builds the tests.
# Linked before the library, these objects stand in for its own.

A64_SOURCES := $(filter-out %_x86_64.c,$(wildcard user/insn/*.c user/frame/*.c user/hotspot/*.c user/unwind/*.c)) tests/unit/fake_jvm.c
A64_OBJECTS := $(patsubst %.c,$(BUILD)/a64/%.o,$(A64_SOURCES))

$(BUILD)/a64/%.o: %.c | $(GENERATED)
	$(call show,CC) $(CLANG) $(CLANG_TARGET) $(LANGUAGE) $(WARNINGS) $(INCLUDES) $(SANITIZERS) -DFOR_ARM64= -MMD -MP -c $< -o $@

$(BUILD)/unit/test_a64_walk: $(A64_OBJECTS)
