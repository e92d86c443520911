# The man page, made from each command's --help, and bash completion, which asks --help as it runs.

INSTALL_STEPS += install-manual
.PHONY: install-manual

ifdef SYSROOT
# Another CPU's weft cannot be asked, so the page is that of this machine's.
$(BUILD)/weft.1: always
	@env -u MAKEFLAGS -u BUILD -u CC -u AR -u SYSROOT make --silent -j$$(nproc) build/weft.1
	@mkdir -p $(@D); cp build/weft.1 $@
else
$(BUILD)/weft.1: docs/manual.awk $(BUILD)/weft
	$(call show,MAN) ARGP_HELP_FMT=rmargin=2000 awk -v weft=$(BUILD)/weft -f $< >$@
endif

install-manual: $(BUILD)/weft.1
	install -D -m 644 $< "$(DESTDIR)$(PREFIX)/share/man/man1/weft.1"
	install -D -m 644 docs/completion.bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/weft"
