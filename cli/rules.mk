# SPDX-License-Identifier: MIT
all: $(BUILD)/tnr-vgpu

$(BUILD)/tnr-vgpu: $(call all_objects,cli) $(BUILD)/libtnr.a
	$(LINK) -ljansson $(TNR_LIBS)

# It has no C library, and so takes none of the usual flags.
all: $(BUILD)/tnr-ldconfig
$(BUILD)/tnr-ldconfig: cli/container/ldconfig.c
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -fno-stack-protector -static -nostdlib -Wl,-e,start -o $@ $<
