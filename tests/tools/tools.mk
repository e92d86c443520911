# Programs that the end-to-end tests and the benchmarks build when they need them.

$(BUILD)/tools/%: $(BUILD)/release/tests/tools/%.o $(BUILD)/release/libweft.a
	$(call show,LINK) $(CC) $(LDFLAGS) -Wl,--as-needed $^ $(LIBRARIES) -o $@

$(BUILD)/tools/replay: LDFLAGS += -Wl,--wrap=capture__gather
