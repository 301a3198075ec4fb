# SPDX-License-Identifier: MIT
.PHONY: test-programs
test-programs: $(BUILD)/tests/tenant

$(BUILD)/tests/tenant: $(BUILD)/obj/tests/pool/tenant.o $(call objects,tests/client) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK)

.PHONY: test-pool
test-pool: deps
	@$(SUBMAKE) all $(addprefix $(BUILD)/tests/,job tenant chaos-relay mock/libcuda.so.1)
	@BUILD=$(BUILD) scripts/in-guest --timeout 900 -- tests/pool/attached.sh
	@TNR_BIN=$(abspath $(BUILD)) tests/pool/restarted.sh
	@BUILD=$(BUILD) TNR_TEST_JOBS=100 TNR_TEST_GPUS=8 TNR_TEST_TIMEOUT=1200 \
		tests/run --kernel none host/crowd
