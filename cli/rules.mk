# SPDX-License-Identifier: MIT
all: $(BUILD)/tnr-vgpu

$(BUILD)/tnr-vgpu: $(call objects,cli) $(BUILD)/libtnr.a
	$(LINK) -ljansson $(TNR_LIBS)
