# SPDX-License-Identifier: MIT
.PHONY: test-programs
test-programs: $(BUILD)/tests/job $(BUILD)/tests/mock/libcuda.so.1

$(BUILD)/tests/job: $(BUILD)/obj/tests/move/job.o $(call objects,tests/client) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) -luring

$(BUILD)/tests/mock/libcuda.so.1: $(BUILD)/obj/tests/move/libcuda.o \
		$(call objects,tests/client) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) -shared
