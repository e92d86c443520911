# The agent. One file serves glibc 2.17 and later, and musl: it is linked against no C library, so it asks for no
# symbol version, and names only libpthread, which brings in the rest of glibc and which musl takes to mean itself.
# The user's CFLAGS stay out, since fortified or sanitized calls would tie it to one library.

AGENT := $(BUILD)/libweft-agent.so
AGENT_OBJECTS := $(patsubst agent/%.c,$(BUILD)/agent/%.o,$(wildcard agent/*.c))
AGENT_FLAGS = -O2 -g -fPIC -fvisibility=hidden -U_FORTIFY_SOURCE -isystem $(JDK)/include -isystem $(JDK)/include/linux
# Else each atomic operation is a call into libgcc, which asks the C library what the CPU can do.
AGENT_FLAGS += $(if $(filter arm64,$(CPU)),-mno-outline-atomics)

$(BUILD)/agent/%.o: agent/%.c agent/agent.mk
	$(call show,CC) $(CC) $(LANGUAGE) $(WARNINGS) $(INCLUDES) $(HARDENING) $(AGENT_FLAGS) -MMD -MP -c $< -o $@

# nodelete: its thread and its Unsafe.park outlive any attempt to unload it.
$(AGENT): $(AGENT_OBJECTS)
	$(call show,LINK) $(CC) -shared -nostdlib $^ -Wl,-z,nodelete,-z,relro,-z,now,-z,noexecstack,--strip-debug \
		-Wl,--hash-style=both,--build-id=sha1,--no-as-needed -l:libpthread.so.0 -o $@

all: $(AGENT)
$(call objects_of,user/attach/agent_file.c): $(AGENT)

INSTALL_STEPS += install-agent
.PHONY: install-agent
install-agent: $(AGENT)
	install -D -m 644 $< "$(DESTDIR)$(PREFIX)/lib/weft/libweft-agent.so"
