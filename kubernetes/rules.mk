# SPDX-License-Identifier: MIT
.PHONY: kubernetes-image

KUBERNETES_IMAGE = $(BUILD)/kubernetes/tnr-vgpu-dra.oci.tar

kubernetes-image:
	@scripts/install-deps --packaging
	+@$(SUBMAKE) portable
	@kubernetes/image $(PORTABLE_BUILD) $(KUBERNETES_IMAGE)
	@du -h $(KUBERNETES_IMAGE)
