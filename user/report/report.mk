# The code for pprof's messages, and the files that make up the page.

PPROF_CODE := $(BUILD)/generated/pprof.pb-c
GENERATED += $(PPROF_CODE).h
LIBRARY_SOURCES += $(PPROF_CODE).c
LIBRARIES += -lprotobuf-c

$(PPROF_CODE).c $(PPROF_CODE).h &: user/report/pprof.proto
	$(call show,PROTOC) protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(call objects_of,user/report/html.c): $(wildcard user/report/page/*)
