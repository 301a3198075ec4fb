# SPDX-License-Identifier: MIT
# Libraries are linked in and hidden, or ours would stand in for the
# application's own liburing or OpenSSL, and share its state. Our getenv() is
# in hooks/environment.c.
LINK_PRELOAD = $(LINK) -shared -Wl,-z,defs,-z,nodelete,--exclude-libs,ALL \
	-Wl,--version-script=forwarder/preload/exports.map,--wrap=getenv \
	$(TNR_LIBS:-l%=-l:lib%.a) -ldl

all: $(BUILD)/libtnr-preload.so

$(BUILD)/libtnr-preload.so: $(call all_objects,forwarder/preload) \
		$(BUILD)/libtnr-forwarder.a $(BUILD)/libtnr.a
	$(LINK_PRELOAD)
