# SPDX-License-Identifier: MIT
apiVersion: v2
name: tnr-vgpu
description: Gives pods on any node the GPUs of tnr_vgpu hosts, by Dynamic Resource Allocation
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.34.0-0"
