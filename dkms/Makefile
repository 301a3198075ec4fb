# SPDX-License-Identifier: MIT
# Goes beside Kbuild in the installed sources, where DKMS runs "make clean".
KERNELRELEASE ?= $(shell uname -r)
KDIR ?= /lib/modules/$(KERNELRELEASE)/build

.PHONY: modules clean
modules:
	$(MAKE) -C $(KDIR) M=$(CURDIR) modules

clean:
	rm -f probed.h *.o *.ko *.mod *.mod.c kmod/*.o
