# SPDX-License-Identifier: MIT
SANITIZERS ?= address thread
address_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all
thread_FLAGS := -fsanitize=thread -Wno-tsan
thread_WRAPS := -Wl,--wrap=io_uring_queue_init,--wrap=io_uring_queue_exit

.PHONY: test-programs test-sanitizers sanitized-programs $(SANITIZERS:%=%-programs)
test-programs: $(SANITIZERS:%=%-programs)

$(SANITIZERS:%=%-programs): %-programs:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/$* SANITIZER=$* \
		CFLAGS='-O1 -g1 $($*_FLAGS)' sanitized-programs

# "make test" runs them on this machine, and few in a guest. This runs all in
# both. "make test-sanitizers SANITIZERS=thread TESTS=submit" runs only some.
test-sanitizers: deps
	@$(SUBMAKE) all test-programs
	@for name in $(SANITIZERS); do \
		TNR_BIN=$(abspath $(BUILD)) tests/sanitizers/run $$name 6.12 $(TESTS) || exit; \
	done

ifdef SANITIZER
SANITIZED := $(BUILD)/tnr-gpud-sim $(BUILD)/tnr-forwarder \
	$(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))

sanitized-programs: $(SANITIZED)
$(SANITIZED): $(BUILD)/obj/tests/sanitizers/runtime.o
TNR_LDFLAGS += -Wl,--wrap=setrlimit,--wrap=personality $($(SANITIZER)_WRAPS)
endif
