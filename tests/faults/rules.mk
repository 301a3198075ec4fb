# SPDX-License-Identifier: MIT
.PHONY: chaos soak test-programs
test-programs: $(addprefix $(BUILD)/tests/,chaos-relay fault-relay faults soak)

soak: deps
	@$(SUBMAKE) all $(BUILD)/tests/soak
	@for run in 'preload plain' 'preload tls' 'module plain' 'module tls'; do \
		echo "# $$run"; \
		BUILD=$(BUILD) TNR_BIN=$(abspath $(BUILD)) tests/faults/soak.sh $$run || exit; \
	done

chaos: deps
	@$(SUBMAKE) all test-programs
	@BUILD=$(BUILD) TNR_TEST_FAULTS=1000 TNR_TEST_TIMEOUT=3000 tests/run ports/chaos

$(BUILD)/tests/chaos-relay: $(BUILD)/obj/tests/faults/chaos.o
$(BUILD)/tests/fault-relay: $(BUILD)/obj/tests/faults/relay.o
$(BUILD)/tests/chaos-relay $(BUILD)/tests/fault-relay: $(BUILD)/obj/bench/loopback.o
	@mkdir -p $(@D)
	$(LINK)

$(BUILD)/tests/faults: $(BUILD)/obj/tests/faults/application.o
$(BUILD)/tests/faults $(BUILD)/tests/soak: $(BUILD)/tests/%: \
		$(BUILD)/obj/tests/faults/%.o $(BUILD)/obj/tests/faults/census.o \
		$(call objects,tests/client) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) $(BUILD)/libtnr.a
