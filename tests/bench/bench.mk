# `make bench` measures weft beside its peers; `make bench MEASURES='pause javac'` only some.

.PHONY: bench
bench: $(BUILD)/weft
	@scripts/bench cost $(MEASURES)
