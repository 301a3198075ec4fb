# SPDX-License-Identifier: MIT
# Any GPU. The controller adds a class for each model; those and the slices go with this one.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: tnr-vgpu
spec:
  {{- with .Values.resourceName }}
  extendedResourceName: {{ quote . }}
  {{- end }}
  selectors:
    - cel:
        expression: device.driver == "tnr-vgpu"
