# SPDX-License-Identifier: MIT
# Kbuild writes beside its sources, so it gets a tree of links to them.
KDIR ?= /lib/modules/$(shell uname -r)/build

MODULE_SOURCES := Kbuild uapi/tnr_layout.h uapi/tnr_netlink.h $(wildcard kmod/*.[ch])
MODULE_RELEASE = $(shell sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' \
	$(KDIR)/include/generated/utsrelease.h 2>/dev/null)
MODULE_DIR = $(abspath $(BUILD))/module/$(MODULE_RELEASE)

.PHONY: module
module:
	$(if $(MODULE_RELEASE),,$(error no kernel headers in $(KDIR): install them, or set KDIR))
	@mkdir -p $(MODULE_DIR)/kmod $(MODULE_DIR)/uapi
	@for file in $(MODULE_SOURCES); do \
		ln -sf $(CURDIR)/$$file $(MODULE_DIR)/$$file; \
	done
	$(MAKE) -C $(KDIR) M=$(MODULE_DIR) modules
