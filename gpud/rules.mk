# SPDX-License-Identifier: MIT
# All of gpud but the driver behind driver.h.
$(BUILD)/libtnr-gpud.a: $(filter-out %/nvidia.o,$(call objects,gpud))
	rm -f $@
	$(AR) rcs $@ $^

all: $(BUILD)/tnr-gpud
$(BUILD)/tnr-gpud: $(BUILD)/obj/gpud/nvidia.o $(BUILD)/libtnr-gpud.a $(BUILD)/libtnr.a
	$(LINK) $(TNR_LIBS)
