# The programs that the tests of user/native/ read and step through.

SPECIMENS := $(BUILD)/unit/native
STEPS := $(SPECIMENS)/steps
STEPS_CC = $(CC)
PROTECTED_x86_64 := -fcf-protection -Wl,-z,ibtplt
# Not -z pac-plt: glibc does not sign what such a PLT checks, so the program would crash.
PROTECTED_arm64 := -mbranch-protection=standard
$(STEPS)-fixed: STEPS_FLAGS = -no-pie $(PROTECTED_$(CPU)) -Wl,-z,now
$(STEPS)-clang: STEPS_CC = $(CLANG) $(CLANG_TARGET) $(if $(filter arm64,$(CPU)),-mbranch-protection=pac-ret+leaf+b-key)
$(STEPS)-static: STEPS_FLAGS = -static -Wl,--no-eh-frame-hdr
$(STEPS)-debug-frame: STEPS_FLAGS = -static-pie -fno-asynchronous-unwind-tables -gz
$(STEPS)-musl $(STEPS)-musl-static: STEPS_CC = $(CC) -specs=$(SPECIMENS)/musl.specs
$(STEPS)-musl $(STEPS)-musl-static: $(SPECIMENS)/musl.specs
$(STEPS)-musl-static: STEPS_FLAGS = -static -s

$(SPECIMENS)/musl.specs: $(SYSROOT)/usr/lib/$(TRIPLET:%-gnu=%-musl)/musl-gcc.specs
	$(call show,GENERATE) sed 's|/usr/|$(SYSROOT)&|g' $< >$@

$(STEPS)-%: tests/workloads/native_steps.c tests/workloads/native_shapes.c
	$(call show,CC) $(STEPS_CC) -O2 -g -fomit-frame-pointer -pthread $(STEPS_FLAGS) $(filter %.c,$^) -o $@

$(BUILD)/unit/test_native_steps: $(addprefix $(STEPS)-,pie fixed static debug-frame clang musl musl-static)

LLVM14_plain := -O2 -fomit-frame-pointer
LLVM14_framed := -O2 -fno-omit-frame-pointer -mbranch-protection=standard
LLVM14_small := -Oz -fomit-frame-pointer
LLVM14_unoptimised := -O0
$(STEPS)-llvm14-%: tests/workloads/native_shapes.c
	$(call show,CC) clang-14 $(CLANG_TARGET) $(LLVM14_$*) -funwind-tables -ffreestanding -nostdlib -static $< -o $@
ifeq ($(CPU),arm64)
$(BUILD)/unit/test_native_steps: $(addprefix $(STEPS)-llvm14-,plain framed small unoptimised)
endif

# Each is also split into a stripped file and its debug file. The stem is the build id, or "none".
$(SPECIMENS)/specimen-%.so: tests/workloads/native_specimen.c
	$(call show,CC) gcc -O2 -g -shared -fPIC -fno-toplevel-reorder -Wl,--build-id=$* $< -o $@
	@objcopy --only-keep-debug $@ $(@:.so=.debug)
	@objcopy --strip-all --add-gnu-debuglink=$(@:.so=.debug) $@ $(@:.so=.stripped)

SPECIMEN_FILES := $(patsubst %,$(SPECIMENS)/specimen-%.so,0xaa11 0xbb22 none)
$(BUILD)/unit/test_native_files: $(SPECIMEN_FILES) $(STEPS)-fixed

# Seeds are small, so that more changes hit something that is read.
SMALL_LIBRARY := -Os -shared -fPIC -nostdlib -Wl,--build-id,-z,noseparate-code,-z,norelro,-z,max-page-size=64
$(SPECIMENS)/seed-%.so: tests/workloads/native_%.c
	$(call show,CC) gcc $(SMALL_LIBRARY) $(SEED_FLAGS) $< -o $@
$(SPECIMENS)/seed-tls.so: tests/workloads/spans/thread_context.c
	$(call show,CC) gcc $(SMALL_LIBRARY) $< -o $@
$(SPECIMENS)/seed-steps.so: SEED_FLAGS = -g1 -gz -fno-asynchronous-unwind-tables

$(BUILD)/fuzz/elf.seeds: $(patsubst %,$(SPECIMENS)/seed-%.so,specimen steps tls)

$(SPECIMENS)/section.%: $(SPECIMENS)/seed-specimen.so
	$(call show,CUT) objcopy -O binary --only-section=.$* $< $@

$(BUILD)/fuzz/frames.seeds: $(SPECIMENS)/section.eh_frame $(SPECIMENS)/section.text
