# SPDX-License-Identifier: MIT
# The core, which each port links.
$(BUILD)/libtnr-forwarder.a: $(call all_objects,forwarder/core) \
		$(call objects,forwarder/libcuda)
	rm -f $@
	$(AR) qcs $@ $^
