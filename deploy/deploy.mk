# The systemd unit, the kubectl plugin, and `make dist`: a Debian package and a tarball in $(BUILD)/dist.

INSTALL_STEPS += install-unit install-plugin
.PHONY: install-unit install-plugin dist

install-unit:
	sed 's|/usr/local/bin/|$(PREFIX)/bin/|' deploy/weft.service | \
		install -D -m 644 /dev/stdin "$(DESTDIR)$(PREFIX)/lib/systemd/system/weft.service"

install-plugin:
	install -D -m 755 deploy/kubectl-weft "$(DESTDIR)$(PREFIX)/bin/kubectl-weft"

$(BUILD)/launcher: deploy/launcher.c
	$(call show,LINK) $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) -O2 -static-pie -s $< -o $@

dist: $(BUILD)/weft $(BUILD)/weft.1 $(BUILD)/launcher
	@rm -rf $(BUILD)/dist
	@$(MAKE) --silent install DESTDIR=$(BUILD)/dist/deb PREFIX=/usr
	@$(MAKE) --silent install DESTDIR=$(BUILD)/dist/tar PREFIX=/usr/local
	@scripts/dist $(BUILD) $(TRIPLET) $(VERSION) $(COMMIT)
