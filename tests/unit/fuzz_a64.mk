# fuzz_walk once more, with the objects of a64.mk.

$(BUILD)/fuzz/fuzz_walk_a64: $(BUILD)/a64/tests/fuzz/fuzz_walk.o $(A64_OBJECTS) $(BUILD)/sanitized/libweft.a
	$(call show,LINK) $(CLANG) $(SANITIZERS) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@
