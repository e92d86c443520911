# `make` builds build/weft: one executable with the BPF programs and the agent inside it.
# A directory that needs more than compiling has its own rules in a .mk file.

PREFIX ?= /usr/local
BUILD ?= build
CLANG ?= clang-19
# Where another CPU's libraries and headers are. scripts/cross sets it.
SYSROOT ?=
JDK ?= $(firstword $(wildcard /usr/lib/jvm/java-17-openjdk-*) $(JAVA_HOME))
CFLAGS ?= -O2 -g

# A file whose name ends in a CPU's is built for that CPU only. The compiler says which this is.
TRIPLET := $(shell $(CC) -dumpmachine)
CPU := $(patsubst aarch64,arm64,$(firstword $(subst -, ,$(TRIPLET))))
CPUS := x86_64 arm64
$(if $(filter $(CPU),$(CPUS)),,$(error weft runs on x86-64 and arm64, and $(CC) builds for '$(TRIPLET)'))
ifdef SYSROOT
override CC += --sysroot=$(SYSROOT)
CLANG_TARGET := --target=$(TRIPLET) --sysroot=$(SYSROOT)
endif
for_this_cpu = $(filter-out $(patsubst %,\%_%.c,$(filter-out $(CPU),$(CPUS))),$(1))

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
LANGUAGE := -std=gnu17 -D_GNU_SOURCE -DXXH_INLINE_ALL
INCLUDES := -Iuser -I. -I$(BUILD)/generated -DBUILD_DIR='"$(BUILD)"'
HARDENING := -fstack-protector-strong -fstack-clash-protection
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LIBRARIES := -lbpf -ldw -lelf -liberty -lz -lm -pthread

# Headers that must exist before anything compiles, and what `make install` does besides the executable.
GENERATED := $(BUILD)/generated/version.h
INSTALL_STEPS :=

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install clean always
.DEFAULT_GOAL := all

# Names a step and hides its command, unless V=1.
show = $(if $(V)$(findstring s,$(firstword -$(MAKEFLAGS))),,@echo '  $(1) $@';) mkdir -p $(@D);

CLI_SOURCES := $(wildcard user/cli/*.c)
LIBRARY_SOURCES := $(filter-out $(CLI_SOURCES),$(call for_this_cpu,$(wildcard user/*/*.c)))
# Both builds of a source file, for naming prerequisites that the compiler cannot see.
objects_of = $(foreach flavour,release sanitized,$(patsubst %.c,$(BUILD)/$(flavour)/%.o,$(1)))

include $(wildcard bpf/*.mk agent/*.mk user/*/*.mk deploy/*.mk docs/*.mk tests/*.mk tests/*/*.mk)

all: $(BUILD)/weft

$(BUILD)/release/%.o: %.c | $(GENERATED)
	$(call show,CC) $(CC) $(LANGUAGE) $(WARNINGS) $(INCLUDES) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/sanitized/%.o: %.c | $(GENERATED)
	$(call show,CC) $(CLANG) $(CLANG_TARGET) $(LANGUAGE) $(WARNINGS) $(INCLUDES) $(SANITIZERS) -MMD -MP -c $< -o $@

$(BUILD)/%/libweft.a: $(addprefix $(BUILD)/%/,$(LIBRARY_SOURCES:.c=.o))
	$(call show,AR) rm -f $@; $(AR) rcsT $@ $^

$(BUILD)/weft: $(addprefix $(BUILD)/release/,$(CLI_SOURCES:.c=.o) libweft.a)
	$(call show,LINK) $(CC) $(LDFLAGS) -Wl,-z,relro,-z,now,--as-needed $^ $(LIBRARIES) -o $@

$(BUILD)/sanitized/weft: $(addprefix $(BUILD)/sanitized/,$(CLI_SOURCES:.c=.o) libweft.a)
	$(call show,LINK) $(CLANG) $(SANITIZERS) $^ $(LIBRARIES) -o $@

VERSION := 0.1.0
# `git archive` writes the commit into .commit.
COMMIT := $(shell grep -x '[0-9a-f]*' .commit || git describe --always --dirty --exclude='*' 2>/dev/null)
$(BUILD)/generated/version.h: always
	@mkdir -p $(@D); new=$@.$$$$; echo '#define WEFT_VERSION "$(VERSION)$(if $(COMMIT), ($(COMMIT)))"' >$$new; \
		if cmp -s $$new $@; then rm $$new; else mv $$new $@; fi

install: $(BUILD)/weft $(INSTALL_STEPS)
	install -D -m 755 $< "$(DESTDIR)$(PREFIX)/bin/weft"

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
