# SPDX-License-Identifier: MIT
# The CUDA half is built by bench/run, so that make needs no nvcc.
BENCH_PROGRAMS := $(BUILD)/tnr-relay $(BUILD)/tnr-tcp-limit
BUNDLE_PROGRAMS += $(BENCH_PROGRAMS)

all: $(BENCH_PROGRAMS)

$(BUILD)/tnr-relay: $(BUILD)/obj/bench/relay.o $(BUILD)/obj/bench/loopback.o
	$(LINK)

$(BUILD)/tnr-tcp-limit: $(BUILD)/obj/bench/tcp_limit.o $(BUILD)/obj/bench/loopback.o
	$(LINK)
