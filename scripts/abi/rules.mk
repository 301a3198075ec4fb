# SPDX-License-Identifier: MIT
.PHONY: test-programs
test-programs: $(BUILD)/tnr-abi-dump

$(BUILD)/tnr-abi-dump: $(call objects,scripts/abi) $(BUILD)/libtnr.a
	$(LINK)
