# The code for the protobuf messages of reports and exporters, and the files that make up the page.

vpath %.proto user/report user/export
PROTOBUF_CODE := $(patsubst %.proto,$(BUILD)/generated/%.pb-c,$(notdir $(wildcard user/*/*.proto)))
GENERATED += $(PROTOBUF_CODE:=.h)
LIBRARY_SOURCES += $(PROTOBUF_CODE:=.c)
LIBRARIES += -lprotobuf-c

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto
	$(call show,PROTOC) protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(call objects_of,user/report/html.c): $(wildcard user/report/page/*)
