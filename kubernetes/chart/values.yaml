# SPDX-License-Identifier: MIT
# docs/kubernetes.md describes each value.

# Required: the GPU hosts, as HOST or HOST:PORT.
servers: []
# A Secret in the release's namespace. Its entry "key" has "delegate = yes" on every host.
keySecret: tnr-vgpu

image:
  # Required: where you have pushed the image of "make kubernetes-image".
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Serve pods that ask for one GPU by this name in their limits, such as nvidia.com/gpu.
# The cluster needs the feature gate DRAExtendedResource.
resourceName: ""

# Refuse a claim for several GPUs that does not keep them on one host.
admissionPolicy: true

controller:
  pollSeconds: 5
  # Evict a pod that has not started, if its GPU is unavailable for so long and its
  # owner replaces it at no cost. 0 is never.
  replaceAfterSeconds: 120
  nodeSelector: {}
  tolerations: []
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 50m, memory: 128Mi}

plugin:
  # The nodes whose pods can have GPUs. By default, all with Linux on x86-64.
  nodeSelector: {}
  # How long a plugin that no other follows waits for its node's claims to end.
  lingerSeconds: 604800
  kubeletDir: /var/lib/kubelet
  cdiDir: /var/run/cdi
  stateDir: /var/lib/tnr-vgpu-dra
  priorityClassName: system-node-critical
  resources:
    requests: {cpu: 10m, memory: 128Mi}
