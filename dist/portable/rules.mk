# SPDX-License-Identifier: MIT
# "make dist": one build for glibc 2.28, and every package made from it.
.PHONY: dist portable

PORTABLE_BUILD = $(BUILD)/portable
PACKAGES = $(BUILD)/packages

# A second make, with TOOLCHAIN from scripts/toolchain, builds PORTABLE_TARGETS.
PORTABLE_TARGETS = $(addprefix $(PORTABLE_BUILD)/,tnr-vgpu tnr-forwarder tnr-gpud \
	tnr-ldconfig libtnr-preload.so $(ALSO_PORTABLE))

portable:
	+@toolchain=$$(scripts/toolchain) && \
		$(SUBMAKE) TOOLCHAIN="$$toolchain" BUILD=$(PORTABLE_BUILD) $(PORTABLE_TARGETS)

dist:
	@scripts/install-deps --packaging
	+@$(SUBMAKE) portable
	@dist/pack/all $(PORTABLE_BUILD) $(PACKAGES)

ifdef TOOLCHAIN
override CC := $(TOOLCHAIN)/tools/bin/x86_64-conda-linux-gnu-gcc
override AR := $(TOOLCHAIN)/tools/bin/x86_64-conda-linux-gnu-ar
override LIBNL_CFLAGS :=
override LIBNL_LIBS := -lnl-genl-3 -lnl-3
TNR_CPPFLAGS += -isystem $(TOOLCHAIN)/include -include dist/portable/glibc.h \
	-ffile-prefix-map=$(CURDIR)=. -ffile-prefix-map=$(TOOLCHAIN)=toolchain
# Hooks must find their next function, wherever glibc keeps it before 2.34.
TNR_LDFLAGS += -L$(TOOLCHAIN)/static -L$(TOOLCHAIN)/shared -pie \
	-Wl,-rpath-link,$(TOOLCHAIN)/shared \
	-Wl,--push-state,--no-as-needed,-ldl,-lpthread,-lrt,-lutil,--pop-state

$(BUILD)/libtnr.a: $(BUILD)/obj/dist/portable/glibc.o
endif
