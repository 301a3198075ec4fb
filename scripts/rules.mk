# SPDX-License-Identifier: MIT
.PHONY: deps demo lint format gpu-bundle

# Targets that install packages build in a second make, which then sees them.
SUBMAKE = $(MAKE) --no-print-directory -s \
	$(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

deps:
	@scripts/install-deps

demo: deps
	@$(SUBMAKE) all
	@BUILD=$(BUILD) scripts/demo

lint: deps
	@BUILD=$(BUILD) scripts/lint $(LINTERS) -- $(TNR_CPPFLAGS) $(CPPFLAGS) -std=gnu11

format:
	@scripts/lint reformat

# The bundle keeps shared libraries in lib/, beside bin/. The older kind of tag
# is the one that also finds what those libraries need.
TNR_LDFLAGS += -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib'

# The bundle has the product, and what other folders add to BUNDLE_PROGRAMS.
# $(BUILD)/tests/NAME becomes bin/tests/NAME, and so stays $TNR_BIN/tests/NAME.
gpu-bundle: deps
	@$(SUBMAKE) all $(BUNDLE_PROGRAMS) module \
		KDIR="$$(scripts/guest-kernel 6.12)/headers"
	@scripts/gpu-bundle $(BUILD) $(BUNDLE_PROGRAMS)
