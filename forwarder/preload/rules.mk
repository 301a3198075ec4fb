# SPDX-License-Identifier: MIT
# liburing is linked in, or ours would stand in for the application's newer one.
LINK_PRELOAD = $(LINK) -shared -Wl,-z,defs,-z,nodelete,--exclude-libs,ALL \
	-Wl,--version-script=forwarder/preload/exports.map \
	$(TNR_LIBS:-luring=-l:liburing.a) -ldl

all: $(BUILD)/libtnr-preload.so

$(BUILD)/libtnr-preload.so: $(call objects,forwarder/preload) \
		$(BUILD)/libtnr-forwarder.a $(BUILD)/libtnr.a
	$(LINK_PRELOAD)
