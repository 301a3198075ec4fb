# SPDX-License-Identifier: MIT
all: $(BUILD)/libtnr-preload.so

$(BUILD)/libtnr-preload.so: $(call objects,forwarder/preload) \
		$(BUILD)/libtnr-forwarder.a $(BUILD)/libtnr.a
	$(LINK) -shared -Wl,-z,defs,-z,nodelete,--exclude-libs,ALL \
		-Wl,--version-script=forwarder/preload/exports.map \
		$(TNR_LIBS) -ldl
