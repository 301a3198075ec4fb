# SPDX-License-Identifier: MIT
# Other folders add what their tests need as prerequisites of test-programs.
.PHONY: test test-programs
test-programs:

# "make test TESTS='unit guest/mmap'" runs only some.
test: deps
	@$(SUBMAKE) all test-programs
	@BUILD=$(BUILD) tests/run $(TESTS)

.PHONY: test-guests
test-guests: deps
	@$(SUBMAKE) all test-programs
	@for kernel in $(or $(KERNELS),6.12 6.1 5.10); do \
		BUILD=$(BUILD) tests/run --kernel $$kernel $(or $(TESTS),guest ports) || exit; \
	done

.PHONY: test-without-hints
test-without-hints:
	@TNR_HINTS=0 $(SUBMAKE) test

# Far slower than Debian's kernels, so all time limits are longer.
.PHONY: test-debug-kernel
test-debug-kernel:
	@scripts/install-deps --debug-kernel
	@$(SUBMAKE) all test-programs
	@scripts/debug-kernel >/dev/null
	@BUILD=$(BUILD) TNR_TEST_TIMEOUT=1800 TNR_TEST_CASE_TIMEOUT=600 \
		tests/run --kernel debug $(or $(TESTS),guest ports)
