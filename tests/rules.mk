# SPDX-License-Identifier: MIT
# Other folders add what their tests need as prerequisites of test-programs.
.PHONY: test test-programs
test-programs:

# "make test TESTS='unit guest/mmap'" runs only some.
test: deps
	@$(SUBMAKE) all test-programs
	@BUILD=$(BUILD) tests/run $(TESTS)
