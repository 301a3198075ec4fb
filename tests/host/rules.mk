# SPDX-License-Identifier: MIT
# The preload port with a puppet for its core, and the programs that test it.
PUPPET_TESTS := $(addprefix $(BUILD)/tests/preload-,files memory loan instant io)

.PHONY: test-programs
test-programs: $(BUILD)/tests/libtnr-puppet.so $(PUPPET_TESTS)

$(BUILD)/tests/libtnr-puppet.so: $(call all_objects,forwarder/preload) \
		$(BUILD)/obj/tests/host/preload/puppet.o $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK_PRELOAD)

$(PUPPET_TESTS): $(BUILD)/tests/preload-%: $(BUILD)/obj/tests/host/preload/%.o \
		$(BUILD)/obj/tests/client/case.o $(BUILD)/obj/tests/client/peer.o
	@mkdir -p $(@D)
	$(LINK) -ldl -luring

test-programs: $(BUILD)/tests/sandbox-probes
$(BUILD)/tests/sandbox-probes: $(BUILD)/obj/tests/host/sandbox/probes.o \
		$(BUILD)/obj/tests/client/case.o $(BUILD)/libtnr-gpud.a $(BUILD)/libtnr.a
	@mkdir -p $(@D)
	$(LINK) $(TNR_LIBS)

# What isolation.sh runs. Each library is found only by its user's RUNPATH.
ISOLATION := $(BUILD)/tests/isolation
ISOLATION_OBJECTS := $(BUILD)/obj/tests/host/isolation

.PHONY: isolation-programs
test-programs: isolation-programs
isolation-programs: $(addprefix $(ISOLATION)-,children asan loader static) \
	$(patsubst %,$(ISOLATION)/lib%.so,plugin linked interposer)

$(ISOLATION)-children $(ISOLATION)-asan: $(ISOLATION_OBJECTS)/children.o \
		$(BUILD)/obj/tests/client/case.o
	@mkdir -p $(@D)
	$(LINK) $(if $(filter %-asan,$@),-fsanitize=address)

$(ISOLATION)-loader: $(ISOLATION_OBJECTS)/loader.o $(BUILD)/obj/tests/client/case.o
	@mkdir -p $(@D)
	$(LINK) -rdynamic -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/isolation'

$(ISOLATION)-static: $(ISOLATION_OBJECTS)/static.o
	@mkdir -p $(@D)
	$(LINK) -static

$(ISOLATION_OBJECTS)/driver.o: TNR_CFLAGS += -fno-inline
$(ISOLATION)/driver/libcuda.so.1: $(ISOLATION_OBJECTS)/driver.o
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,lazy,-soname,$(@F)

$(ISOLATION)/liblinked.so: $(ISOLATION)/driver/libcuda.so.1
$(ISOLATION)/libplugin.so $(ISOLATION)/liblinked.so: $(ISOLATION_OBJECTS)/plugin.o
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -shared -Wl,--no-as-needed,--enable-new-dtags \
		-Wl,-rpath,'$$ORIGIN/driver' -o $@ $^

$(ISOLATION_OBJECTS)/interposer.o: TNR_CFLAGS += -fno-builtin
$(ISOLATION)/libinterposer.so: $(ISOLATION_OBJECTS)/interposer.o
	@mkdir -p $(@D)
	$(LINK) -shared
