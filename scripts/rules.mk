# SPDX-License-Identifier: MIT
.PHONY: deps demo lint format gpu-bundle

# Targets that install packages build in a second make, which then sees them.
SUBMAKE = $(MAKE) --no-print-directory -s \
	$(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

deps:
	@scripts/install-deps

demo: deps
	@$(SUBMAKE) all test-programs
	@BUILD=$(BUILD) scripts/demo

lint: deps
	@BUILD=$(BUILD) scripts/lint $(LINTERS) -- $(TNR_CPPFLAGS) $(CPPFLAGS) -std=gnu11

format:
	@scripts/lint reformat

# The bundle keeps shared libraries in lib/, beside bin/. The older kind of tag
# is the one that also finds what those libraries need.
TNR_LDFLAGS += -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib'

# Other folders add to BUNDLE_PROGRAMS. A file keeps its place below $(BUILD):
# $(BUILD)/tests/NAME becomes bin/tests/NAME, and so stays $TNR_BIN/tests/NAME.
BUNDLE_PROGRAMS += $(addprefix $(BUILD)/,tnr-gpud tnr-forwarder tnr-vgpu \
	libtnr-preload.so)

gpu-bundle: deps
	@$(SUBMAKE) $(BUNDLE_PROGRAMS) module \
		KDIR="$$(scripts/guest-kernel 6.12)/headers"
	@scripts/gpu-bundle $(BUILD) $(BUNDLE_PROGRAMS)
