# SPDX-License-Identifier: MIT
.PHONY: test-sanitizers sanitized-programs

SANITIZERS ?= address thread
address_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all
thread_FLAGS := -fsanitize=thread -Wno-tsan

# "make test-sanitizers SANITIZERS=thread TESTS=submit" runs only some.
test-sanitizers: deps
	@$(SUBMAKE) all test-programs
	@$(foreach name,$(SANITIZERS), \
		$(SUBMAKE) BUILD=$(BUILD)/$(name) SANITIZER=$(name) \
			CFLAGS='-O1 -g $($(name)_FLAGS)' sanitized-programs && \
		BUILD=$(BUILD) tests/sanitizers/run $(name) $(TESTS) &&) true

ifdef SANITIZER
SANITIZED := $(BUILD)/tnr-gpud-sim $(BUILD)/tnr-forwarder \
	$(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))

sanitized-programs: $(SANITIZED)
$(SANITIZED): $(BUILD)/obj/tests/sanitizers/runtime.o
TNR_LDFLAGS += -Wl,--wrap=setrlimit,--wrap=personality
endif
