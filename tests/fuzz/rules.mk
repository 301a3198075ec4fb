# SPDX-License-Identifier: MIT
.PHONY: fuzz fuzz-programs fuzzers test-programs
test-programs: fuzz-programs

FUZZ_CC ?= clang-14
FUZZ_CFLAGS := -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined \
	-fno-sanitize-recover=all -Wno-missing-field-initializers \
	-Dclock_gettime=fuzz_clock_gettime
FUZZ_SECONDS ?= 600

# "make fuzz FUZZERS=core" runs only some.
fuzz: deps
	@$(SUBMAKE) fuzz-programs
	@TNR_BIN=$(BUILD) tests/fuzz/run --seconds $(FUZZ_SECONDS) $(FUZZERS)

fuzz-programs:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) \
		CFLAGS='$(FUZZ_CFLAGS)' fuzzers

# The rest is for that second make.
fuzzers: $(addprefix $(BUILD)/fuzz-,config core fleet flow greeting link netlink notes pci worker)

fuzz_objects = $(patsubst %,$(BUILD)/obj/tests/fuzz/%.o,clock $(1))

# A function NAME is replaced wherever a target's objects define __wrap_NAME.
LINK_FUZZER = $(LINK) -fsanitize=fuzzer $(TNR_LIBS) \
	$$(nm $(filter %.o,$^) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')

# Counting the comparisons of each page would take most of the time.
$(BUILD)/obj/lib/pages/page%o: TNR_CFLAGS += $(if $(findstring fuzzer,$(CFLAGS)),\
	-fsanitize-coverage-ignorelist=tests/fuzz/uncounted)

$(addprefix $(BUILD)/fuzz-,config flow link notes pci): $(BUILD)/fuzz-%: $(call fuzz_objects,%) \
		$(BUILD)/libtnr-forwarder.a $(BUILD)/libtnr.a
	$(LINK_FUZZER)

$(BUILD)/fuzz-greeting: $(call fuzz_objects,greeting) $(BUILD)/libtnr-gpud.a $(BUILD)/libtnr.a
	$(LINK_FUZZER) -lmicrohttpd

$(BUILD)/fuzz-fleet: $(call fuzz_objects,fleet) $(BUILD)/obj/cli/pool/listing.o \
		$(BUILD)/libtnr-gpud.a $(BUILD)/libtnr.a
	$(LINK_FUZZER) -lmicrohttpd

$(BUILD)/fuzz-core: $(call fuzz_objects,core core_seeds script seed wire) \
		$(BUILD)/libtnr-forwarder.a $(BUILD)/libtnr.a
	$(LINK_FUZZER)

$(call fuzz_objects,netlink): TNR_CPPFLAGS += $(LIBNL_CFLAGS)
$(BUILD)/fuzz-netlink: $(call fuzz_objects,netlink script seed wire) \
		$(patsubst %,$(BUILD)/obj/forwarder/module/%.o,call memory process sessions socket trace) \
		$(BUILD)/libtnr-forwarder.a $(BUILD)/libtnr.a
	$(LINK_FUZZER) $(LIBNL_LIBS)

$(BUILD)/fuzz-worker: \
		$(call fuzz_objects,worker worker_seeds driver holdings script seed wire) \
		$(BUILD)/libtnr-gpud.a $(BUILD)/libtnr.a
	$(LINK_FUZZER)
