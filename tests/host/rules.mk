# SPDX-License-Identifier: MIT
# The preload port with a puppet for its core, and the programs that test it.
PUPPET_TESTS := $(BUILD)/tests/preload-files $(BUILD)/tests/preload-memory

.PHONY: test-programs
test-programs: $(BUILD)/tests/libtnr-puppet.so $(PUPPET_TESTS)

$(BUILD)/tests/libtnr-puppet.so: $(call all_objects,forwarder/preload) \
		$(BUILD)/obj/tests/host/preload/puppet.o $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK_PRELOAD)

$(PUPPET_TESTS): $(BUILD)/tests/preload-%: $(BUILD)/obj/tests/host/preload/%.o \
		$(BUILD)/obj/tests/client/case.o $(BUILD)/obj/tests/client/peer.o
	@mkdir -p $(@D)
	$(LINK) -ldl

test-programs: $(BUILD)/tests/sandbox-probes
$(BUILD)/tests/sandbox-probes: $(BUILD)/obj/tests/host/sandbox/probes.o \
		$(BUILD)/obj/tests/client/case.o $(BUILD)/libtnr-gpud.a $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) $(TNR_LIBS)
