# SPDX-License-Identifier: MIT
.PHONY: test-programs
test-programs: $(BUILD)/tests/copier $(BUILD)/tests/copy/libcuda.so.1

$(BUILD)/tests/copier: $(BUILD)/obj/tests/copy/copier.o $(call objects,tests/client) \
		$(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) -luring -ldl

$(BUILD)/tests/copy/libcuda.so.1: $(BUILD)/obj/tests/copy/libcuda.o \
		$(call objects,tests/client) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -ldl
