# SPDX-License-Identifier: MIT
.PHONY: test-programs
test-programs: $(BUILD)/tests/tenant

$(BUILD)/tests/tenant: $(BUILD)/obj/tests/pool/tenant.o $(call objects,tests/client) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK)
