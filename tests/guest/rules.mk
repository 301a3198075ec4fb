# SPDX-License-Identifier: MIT
MODULE_TESTS := $(addprefix $(BUILD)/tests/module-,borrow calls memory misuse \
	registration transfer)

.PHONY: test-programs
test-programs: $(MODULE_TESTS) $(BUILD)/tests/puppet/tnr-forwarder

# The module port, with the puppet in place of the core.
$(BUILD)/tests/puppet/tnr-forwarder: $(BUILD)/obj/tests/guest/puppet.o \
		$(call objects,forwarder/module) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) $(LIBNL_LIBS) $(DAEMON_LIBS)

$(BUILD)/obj/tests/guest/misuse.o: TNR_CPPFLAGS += $(LIBNL_CFLAGS)
$(BUILD)/tests/module-misuse: $(BUILD)/obj/forwarder/module/socket.o

$(MODULE_TESTS): $(BUILD)/tests/module-%: $(BUILD)/obj/tests/guest/%.o \
		$(addprefix $(BUILD)/obj/tests/,guest/puppeteer.o client/case.o client/peer.o) \
		$(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) $(BUILD)/libtnr.a $(LIBNL_LIBS) $(TNR_LIBS)

test-programs: $(BUILD)/tests/victim
$(BUILD)/tests/victim: $(BUILD)/obj/tests/guest/victim.o \
		$(call objects,tests/client) $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK)
