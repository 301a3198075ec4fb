# SPDX-License-Identifier: MIT
$(BUILD)/libtnr.a: $(call objects,lib) $(call objects,lib/abi)
	rm -f $@
	$(AR) rcs $@ $^
