# SPDX-License-Identifier: MIT
.PHONY: soak test-programs
test-programs: $(addprefix $(BUILD)/tests/,fault-relay faults soak)

soak: deps
	@$(SUBMAKE) all $(BUILD)/tests/soak
	@for run in 'preload plain' 'preload tls' 'module plain' 'module tls'; do \
		echo "# $$run"; \
		BUILD=$(BUILD) TNR_BIN=$(abspath $(BUILD)) tests/faults/soak.sh $$run || exit; \
	done

$(BUILD)/tests/fault-relay: $(BUILD)/obj/tests/faults/relay.o $(BUILD)/obj/bench/loopback.o
	@mkdir -p $(@D)
	$(LINK)

$(BUILD)/tests/faults: $(BUILD)/obj/tests/faults/application.o
$(BUILD)/tests/faults $(BUILD)/tests/soak: $(BUILD)/tests/%: \
		$(BUILD)/obj/tests/faults/%.o $(BUILD)/obj/tests/faults/census.o \
		$(call objects,tests/client) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) $(BUILD)/libtnr.a
