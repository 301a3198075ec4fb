# SPDX-License-Identifier: MIT
# A Job with two GPUs of one host.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: tnr-vgpu, count: 2}
      constraints:
        - matchAttribute: tnr-vgpu/host
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pytorch
spec:
  # If the GPUs go before the pod has started, it is then replaced, and gets others.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    spec:
      restartPolicy: Never
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: two-gpus}
      containers:
        - name: main
          image: pytorch/pytorch
          command:
            - python
            - -c
            - |
              import torch
              for gpu in range(2):
                  print(torch.cuda.get_device_name(gpu), torch.ones(1000, device=gpu).sum().item())
          resources:
            claims: [{name: gpus}]
