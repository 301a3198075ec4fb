# SPDX-License-Identifier: MIT
# Each folder describes its own targets in a rules.mk.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

TNR_CPPFLAGS := -I. -D_GNU_SOURCE
TNR_CFLAGS := -std=gnu11 -Wall -Wextra -Werror -fPIC -fvisibility=hidden \
	-fno-strict-aliasing -fstack-protector-strong -pthread
TNR_LDFLAGS := -pthread -Wl,--as-needed -Wl,-z,relro,-z,now
TNR_LIBS := -luring -lseccomp -lssl -lcrypto
# For the programs that serve metrics.
DAEMON_LIBS := $(TNR_LIBS) -lmicrohttpd

# $(call objects,FOLDER): the object file of each C file in FOLDER.
# $(call all_objects,FOLDER): the same, with the folders in it.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(1)/*.c)))
all_objects = $(call objects,$(1)) $(call objects,$(1)/*) $(call objects,$(1)/*/*)
LINK = $(CC) $(CFLAGS) $(TNR_LDFLAGS) $(LDFLAGS) -o $@ $^

.PHONY: all clean
all:

include $(sort $(wildcard */rules.mk */*/rules.mk))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(TNR_CPPFLAGS) $(CPPFLAGS) $(TNR_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)
