# SPDX-License-Identifier: MIT
# The core, which each port links.
$(BUILD)/libtnr-forwarder.a: $(call objects,forwarder)
	rm -f $@
	$(AR) rcs $@ $^
