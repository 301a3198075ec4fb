# SPDX-License-Identifier: MIT
all: $(BUILD)/tnr-vgpu

$(BUILD)/tnr-vgpu: $(call all_objects,cli) $(BUILD)/libtnr.a
	$(LINK) -ljansson $(TNR_LIBS)
