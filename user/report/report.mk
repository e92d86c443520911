# The code for the messages of pprof and OTLP, and the files that make up the page.

PROTOBUF_CODE := $(patsubst user/report/%.proto,$(BUILD)/generated/%.pb-c,$(wildcard user/report/*.proto))
GENERATED += $(PROTOBUF_CODE:=.h)
LIBRARY_SOURCES += $(PROTOBUF_CODE:=.c)
LIBRARIES += -lprotobuf-c

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: user/report/%.proto
	$(call show,PROTOC) protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(call objects_of,user/report/html.c): $(wildcard user/report/page/*)
