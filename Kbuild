# SPDX-License-Identifier: GPL-2.0 OR MIT

obj-m := tnr_vgpu.o
tnr_vgpu-y := $(addprefix kmod/,access.o account.o anonymous.o borrow.o call.o \
	caller_op.o control.o file.o fork.o forwarder.o gate.o give_back.o \
	holders.o loan.o loss_write.o main.o mapping.o memory.o mig.o netlink.o \
	node.o outbox.o pin.o proc.o registration.o remap.o rendezvous.o session.o \
	transfer.o view.o)

ccflags-y := -I$(src) -I$(obj) -include $(src)/kmod/compat.h

# Each block of probes.c that compiles becomes a HAVE_ macro for compat.h.
probe = $(CC) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(KBUILD_CPPFLAGS) \
	$(KBUILD_CFLAGS) $(KBUILD_CFLAGS_MODULE) -DKBUILD_MODNAME='"probe"' \
	-include $(srctree)/include/linux/compiler_types.h -fsyntax-only $<

quiet_cmd_probes = PROBE   $@
      cmd_probes = $(probe) && \
	for name in $$(sed -n 's/^.ifdef PROBE_//p' $<); do \
		if $(probe) -DPROBE_$$name 2>/dev/null; then \
			echo "\#define HAVE_$$name"; \
		fi; \
	done >$@

$(obj)/probed.h: $(src)/kmod/probes.c FORCE
	$(call if_changed,probes)

$(addprefix $(obj)/,$(tnr_vgpu-y)): $(obj)/probed.h

targets += probed.h
clean-files := probed.h
