# SPDX-License-Identifier: MIT
# It needs root, downloads and many minutes, so "make test" has only host/kubernetes.
.PHONY: test-kubernetes

test-kubernetes: kubernetes-image
	+@$(SUBMAKE) all $(BUILD)/tnr-gpud-sim portable ALSO_PORTABLE=tests/client-submit
	@TNR_BIN=$(abspath $(BUILD)) tests/kubernetes/run
