# The code for the messages of a process context.

PROCESS_CONTEXT_CODE := $(BUILD)/generated/process_context.pb-c
GENERATED += $(PROCESS_CONTEXT_CODE).h
LIBRARY_SOURCES += $(PROCESS_CONTEXT_CODE).c

$(PROCESS_CONTEXT_CODE).c $(PROCESS_CONTEXT_CODE).h &: user/otel/process_context.proto
	$(call show,PROTOC) protoc-c --proto_path=$(<D) --c_out=$(@D) $<
