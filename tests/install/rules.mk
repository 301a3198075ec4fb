# SPDX-License-Identifier: MIT
# These need root, gigabytes of downloads and many minutes, so "make test" omits them.
.PHONY: test-install test-kernels

test-install:
	@scripts/install-deps --packaging
	@$(SUBMAKE) all deb
	@TNR_BIN=$(abspath $(BUILD)) tests/install/packages.sh
	@TNR_BIN=$(abspath $(BUILD)) tests/install/source.sh

# "make test-kernels SUITES=sid" builds for only some.
test-kernels:
	@scripts/install-deps --packaging
	@tests/install/kernels.sh $(SUITES)
