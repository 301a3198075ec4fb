# SPDX-License-Identifier: MIT
# Installs three parts, one for each Debian package: client, dkms and gpud.
# install-cli is the share of the client that needs no root.
PREFIX ?= /usr/local
SYSTEMDDIR ?= $(PREFIX)/lib/systemd/system
UDEVDIR ?= $(PREFIX)/lib/udev/rules.d

VERSION := $(shell sed -n 's/.*TNR_VERSION "\(.*\)"/\1/p' lib/base/version.h)
PARTS := client dkms gpud
DKMS_SOURCES = $(PREFIX)/src/tnr-vgpu-$(VERSION)
MAN = $(PREFIX)/share/man
DOC = $(PREFIX)/share/doc

# $(call PART_files,ACTION) has ACTION do its work on each MODE, FILE and FOLDER.
# tnr-vgpu finds the preload library from its own place, so only PREFIX moves them.
define cli_files
$(call $(1),755,$(BUILD)/tnr-vgpu,$(PREFIX)/bin)
$(call $(1),644,$(BUILD)/libtnr-preload.so,$(PREFIX)/lib/tnr-vgpu)
$(call $(1),644,dist/man/tnr-vgpu.1,$(MAN)/man1)
$(call $(1),644,dist/man/tnr-vgpu-client.conf.5,$(MAN)/man5)
$(call $(1),644,dist/completion/tnr-vgpu,$(PREFIX)/share/bash-completion/completions)
$(call manual_files,$(1),tnr-vgpu)
endef

define client_files
$(call cli_files,$(1))
$(call $(1),755,$(BUILD)/tnr-forwarder,$(PREFIX)/sbin)
$(call $(1),755,$(BUILD)/tnr-ldconfig,$(PREFIX)/lib/tnr-vgpu)
$(call $(1),644,$(patsubst %,$(BUILD)/dist/tnr-%.service,forwarder follow lease),$(SYSTEMDDIR))
$(call $(1),644,dist/man/tnr-forwarder.8,$(MAN)/man8)
$(call $(1),644,docs/examples/client.conf,$(DOC)/tnr-vgpu/examples)
endef

# Laid out as in the checkout, for its links. LICENSES has those of the libraries.
define manual_files
$(call $(1),644,README.md CHANGELOG.md LICENSE,$(DOC)/$(2))
$(call $(1),644,$(wildcard docs/*.md docs/*.svg),$(DOC)/$(2)/docs)
$(call $(1),644,$(wildcard docs/examples/*),$(DOC)/$(2)/docs/examples)
$(if $(LICENSES),$(call $(1),644,$(wildcard $(LICENSES)/*),$(DOC)/$(2)/licenses))
endef
manual_folders = $(addprefix $(DOC)/$(1)/,docs/examples docs examples licenses) $(DOC)/$(1)

define dkms_files
$(call $(1),644,Kbuild dkms/Makefile dkms/dkms.conf,$(DKMS_SOURCES))
$(call $(1),644,$(filter kmod/%,$(MODULE_SOURCES)),$(DKMS_SOURCES)/kmod)
$(call $(1),644,$(filter uapi/%,$(MODULE_SOURCES)),$(DKMS_SOURCES)/uapi)
$(call $(1),644,dist/modules-load/tnr-vgpu.conf,$(PREFIX)/lib/modules-load.d)
$(call $(1),644,dist/udev/60-tnr-vgpu.rules,$(UDEVDIR))
endef

define gpud_files
$(call $(1),755,$(BUILD)/tnr-gpud,$(PREFIX)/sbin)
$(call $(1),644,$(BUILD)/dist/tnr-gpud.service,$(SYSTEMDDIR))
$(call $(1),644,dist/man/tnr-gpud.conf.5,$(MAN)/man5)
$(call $(1),644,dist/man/tnr-gpud.8,$(MAN)/man8)
$(call $(1),644,dist/completion/tnr-gpud,$(PREFIX)/share/bash-completion/completions)
$(call $(1),644,docs/examples/gpud.conf,$(DOC)/tnr-gpud/examples)
$(call manual_files,$(1),tnr-gpud)
endef

# With PREBUILT, BUILD has the finished programs and nothing that they were made of.
name_files = $(if $(PREBUILT),$(filter %.service,$(2)),$(2))
copy_files = install -D -m $(1) -t '$(DESTDIR)$(3)' $(2)
remove_files = rm -f $(foreach file,$(notdir $(2)),'$(DESTDIR)$(3)/$(file)')
remove_folders = $(foreach folder,$(1),[ ! -d '$(DESTDIR)$(folder)' ] || \
	rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(folder)';)

# $(call on_live_system,COMMAND): a staged install changes nothing outside DESTDIR.
on_live_system = $(if $(DESTDIR),,$(1))
RELOAD_SYSTEMD = if [ -w /run/systemd/system ]; then systemctl daemon-reload; fi
# The folder outlives the service, for the sake of restarts.
CLEAR_RUN_FOLDER = [ ! -w /run/systemd/system ] || \
	systemctl -q is-active tnr-forwarder.service || rm -rf /run/tnr-vgpu
stop_service = if [ -w /etc/systemd/system ] && [ -e '$(SYSTEMDDIR)/$(1)' ]; then \
	[ ! -d /run/systemd/system ] || systemctl stop $(1); \
	rm -f /etc/systemd/system/*.wants/$(1); fi

.PHONY: install install-cli uninstall $(PARTS:%=install-%) $(PARTS:%=uninstall-%) FORCE
install: $(PARTS:%=install-%)
uninstall: $(PARTS:%=uninstall-%)

install-cli: $(strip $(call cli_files,name_files))
	$(call cli_files,copy_files)

install-client: $(strip $(call client_files,name_files))
	$(call client_files,copy_files)
	@$(call on_live_system,$(RELOAD_SYSTEMD))

install-dkms:
	$(call dkms_files,copy_files)
	@$(call on_live_system,dkms/register add $(VERSION) '$(DKMS_SOURCES)')

install-gpud: $(strip $(call gpud_files,name_files))
	$(call gpud_files,copy_files)
	@$(call on_live_system,$(RELOAD_SYSTEMD))

uninstall-client:
	@$(call on_live_system,$(call stop_service,tnr-forwarder.service))
	@$(call on_live_system,$(CLEAR_RUN_FOLDER))
	$(call client_files,remove_files)
	@$(call remove_folders,$(PREFIX)/lib/tnr-vgpu $(call manual_folders,tnr-vgpu))
	@$(call on_live_system,$(RELOAD_SYSTEMD))

uninstall-dkms:
	@$(call on_live_system,dkms/register remove $(VERSION) '$(DKMS_SOURCES)')
	$(call dkms_files,remove_files)
	@$(call remove_folders,$(addprefix $(DKMS_SOURCES)/,kmod uapi) $(DKMS_SOURCES))

uninstall-gpud:
	@$(call on_live_system,$(call stop_service,tnr-gpud.service))
	$(call gpud_files,remove_files)
	@$(call remove_folders,$(call manual_folders,tnr-gpud))
	@$(call on_live_system,$(RELOAD_SYSTEMD))

# PREFIX can differ from one run to the next. An unchanged unit is left alone, so
# that "sudo make install" leaves no file of root's where a user built.
$(BUILD)/dist/%.service: dist/systemd/%.service FORCE
	@mkdir -p $(@D)
	@sed 's|@PREFIX@|$(PREFIX)|g' $< | cmp -s - $@ || sed 's|@PREFIX@|$(PREFIX)|g' $< >$@

all: $(patsubst dist/systemd/%,$(BUILD)/dist/%,$(wildcard dist/systemd/*.service))
