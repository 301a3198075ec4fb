# SPDX-License-Identifier: MIT
{{- $plugin := .Values.plugin }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tnr-vgpu-plugin
  namespace: {{ .Release.Namespace }}
  labels: {{- include "tnr.labels" "plugin" | nindent 4 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  selector:
    matchLabels: {{- include "tnr.labels" "plugin" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tnr.labels" "plugin" | nindent 8 }}
    spec:
      serviceAccountName: tnr-vgpu-plugin
      # A pod with a claim cannot end without the plugin, which must therefore go last.
      priorityClassName: {{ quote $plugin.priorityClassName }}
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: {{ int $plugin.lingerSeconds }}
      nodeSelector: {{ include "tnr.nodes" $plugin.nodeSelector }}
      {{- include "tnr.pullSecrets" . | nindent 6 }}
      # The node's folders are root's. It needs no capability.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      containers:
        - name: plugin
          {{- include "tnr.container" . | nindent 10 }}
          args:
            - --key-file=/etc/tnr-vgpu/key
            - --ready=/dev/shm/ready
            - plugin
            - --node=$(NODE)
            - --namespace={{ .Release.Namespace }}
            - --daemon-set=tnr-vgpu-plugin
            - {{ print "--state=" $plugin.stateDir | quote }}
            - --specs=/cdi
            - --registry=/registry
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources: {{ toJson $plugin.resources }}
          volumeMounts:
            - {name: key, mountPath: /etc/tnr-vgpu, readOnly: true}
            # At the node's own path, since CDI specs name its files.
            - {name: state, mountPath: {{ quote $plugin.stateDir }}}
            - {name: cdi, mountPath: /cdi}
            - {name: registry, mountPath: /registry}
      volumes:
        - name: key
          secret:
            secretName: {{ quote .Values.keySecret }}
            items: [{key: key, path: key, mode: 0400}]
        - name: state
          hostPath: {path: {{ quote $plugin.stateDir }}, type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: {{ quote $plugin.cdiDir }}, type: DirectoryOrCreate}
        - name: registry
          hostPath: {path: {{ print $plugin.kubeletDir "/plugins_registry" | quote }}, type: Directory}
