# SPDX-License-Identifier: MIT
$(BUILD)/libtnr.a: $(call all_objects,lib)
	rm -f $@
	$(AR) qcs $@ $^

# page.c picks among these when the program starts.
$(BUILD)/obj/lib/pages/page_avx2.o: TNR_CFLAGS += -mavx2
$(BUILD)/obj/lib/pages/page_avx512.o: TNR_CFLAGS += -mavx512bw
# Without it a prefetch for writing is one for reading. Older CPUs ignore it.
$(BUILD)/obj/lib/pages/patch.o: TNR_CFLAGS += -mprfchw
# clang does not inline a 16-byte compare-and-swap for a target attribute alone.
$(BUILD)/obj/lib/pages/page.o: TNR_CFLAGS += -mcx16
