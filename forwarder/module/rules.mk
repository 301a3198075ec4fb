# SPDX-License-Identifier: MIT
LIBNL_CFLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libnl-genl-3.0))
LIBNL_LIBS = $(shell $(PKG_CONFIG) --libs libnl-genl-3.0)

all: $(BUILD)/tnr-forwarder

$(call objects,forwarder/module): TNR_CPPFLAGS += $(LIBNL_CFLAGS)

$(BUILD)/tnr-forwarder: $(call objects,forwarder/module) \
		$(BUILD)/libtnr-forwarder.a $(BUILD)/libtnr.a
	$(LINK) $(LIBNL_LIBS) $(DAEMON_LIBS)
