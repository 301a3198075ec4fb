# SPDX-License-Identifier: MIT
# All of gpud but the driver behind driver.h.
$(BUILD)/libtnr-gpud.a: $(filter-out %/nvidia.o,$(call all_objects,gpud))
	rm -f $@
	$(AR) qcs $@ $^

all: $(BUILD)/tnr-gpud
$(BUILD)/tnr-gpud: $(BUILD)/obj/gpud/driver/nvidia.o $(BUILD)/libtnr-gpud.a $(BUILD)/libtnr.a
	$(LINK) $(DAEMON_LIBS)
