# SPDX-License-Identifier: MIT
# The same gpud, with the simulator in place of NVIDIA's driver.
all: $(BUILD)/tnr-gpud-sim
$(BUILD)/tnr-gpud-sim: $(call objects,tests/sim) $(BUILD)/libtnr-gpud.a $(BUILD)/libtnr.a
	$(LINK) $(DAEMON_LIBS)
