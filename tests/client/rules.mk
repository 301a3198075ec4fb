# SPDX-License-Identifier: MIT
# programs/NAME.c and the library beside it make $(BUILD)/tests/client-NAME.
CLIENT_PROGRAMS := $(patsubst tests/client/programs/%.c,$(BUILD)/tests/client-%, \
	$(wildcard tests/client/programs/*.c))

.PHONY: test-programs
test-programs: $(CLIENT_PROGRAMS)
$(CLIENT_PROGRAMS): $(BUILD)/tests/client-%: $(BUILD)/obj/tests/client/programs/%.o \
		$(call objects,tests/client) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) -luring -ldl
