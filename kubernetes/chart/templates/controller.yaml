# SPDX-License-Identifier: MIT
{{- if not .Values.servers }}
{{- fail "set servers to the list of GPU hosts, as in --set 'servers={gpu-a,gpu-b:7468}'" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tnr-vgpu-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "tnr.labels" "controller" | nindent 4 }}
spec:
  replicas: 1
  # Two with different lists of hosts would undo each other's slices.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "tnr.labels" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tnr.labels" "controller" | nindent 8 }}
    spec:
      serviceAccountName: tnr-vgpu-controller
      priorityClassName: {{ quote .Values.controller.priorityClassName }}
      nodeSelector: {{ include "tnr.nodes" .Values.controller.nodeSelector }}
      tolerations: {{ toJson .Values.controller.tolerations }}
      {{- include "tnr.pullSecrets" . | nindent 6 }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - name: controller
          {{- include "tnr.container" . | nindent 10 }}
          args:
            - --key-file=/etc/tnr-vgpu/key
            - --ready=/dev/shm/ready
            - controller
            {{- range .Values.servers }}
            - {{ print "--server=" . | quote }}
            {{- end }}
            - {{ print "--node-labels=" (include "tnr.nodes" .Values.plugin.nodeSelector) | quote }}
            - --interval={{ int .Values.controller.pollSeconds }}
            - --patience={{ int .Values.controller.replaceAfterSeconds }}
          resources: {{ toJson .Values.controller.resources }}
          volumeMounts:
            - {name: key, mountPath: /etc/tnr-vgpu, readOnly: true}
      volumes:
        - name: key
          secret:
            secretName: {{ quote .Values.keySecret }}
            items: [{key: key, path: key, mode: 0440}]
