# SPDX-License-Identifier: MIT
# These need root, gigabytes of downloads and many minutes, so "make test" omits them.
.PHONY: test-dist test-install test-kernels

# "make test-dist SYSTEMS='oldest rpm'" tries only some.
test-dist: dist
	+@$(SUBMAKE) all portable \
		ALSO_PORTABLE='tnr-gpud-sim $(addprefix tests/client-,submit memory processes)'
	@TNR_BIN=$(abspath $(BUILD)) tests/install/dist.sh $(SYSTEMS)

test-install: dist
	+@$(SUBMAKE) all portable ALSO_PORTABLE=tnr-gpud-sim
	@TNR_BIN=$(abspath $(BUILD)) tests/install/packages.sh
	@TNR_BIN=$(abspath $(BUILD)) tests/install/source.sh

# "make test-kernels SUITES=sid" builds for only some.
test-kernels:
	@scripts/install-deps --packaging
	@tests/install/kernels.sh $(SUITES)
