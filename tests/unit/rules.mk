# SPDX-License-Identifier: MIT
# Each NAME.c is a Check program. One that needs more objects names them as
# prerequisites of $(BUILD)/tests/unit/NAME.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))

test-programs: $(UNIT_TESTS)

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libtnr-forwarder.a \
		$(BUILD)/libtnr-gpud.a $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(TNR_LDFLAGS) $(LDFLAGS) -o $@ -Wl,--start-group $^ \
		-Wl,--end-group $(DAEMON_LIBS) $(shell $(PKG_CONFIG) --libs check)

# It never calls the driver, but what it tests refers to one.
$(BUILD)/tests/unit/worker_send: $(BUILD)/obj/gpud/driver/nvidia.o

$(BUILD)/tests/unit/session: TNR_LDFLAGS += -Wl,--wrap=tnr_dial

$(BUILD)/tests/unit/sessions: $(BUILD)/obj/forwarder/module/sessions.o
$(BUILD)/tests/unit/sessions: TNR_LDFLAGS += -Wl,--wrap=open,--wrap=posix_fallocate
