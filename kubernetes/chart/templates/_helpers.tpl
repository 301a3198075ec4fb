{{/* SPDX-License-Identifier: MIT */}}
{{/* A cluster has one such driver, so no name depends on the release's. */}}

{{- define "tnr.labels" -}}
app.kubernetes.io/name: tnr-vgpu
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes a nodeSelector, and adds the only platform that the client has. */}}
{{- define "tnr.nodes" -}}
{{ merge (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") . | toJson }}
{{- end }}

{{- define "tnr.pullSecrets" -}}
{{- with .Values.image.pullSecrets -}}
imagePullSecrets:
{{- range . }}
  - name: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the controller's container and the plugin's have in common. */}}
{{- define "tnr.container" -}}
{{- $repository := required "set image.repository to where you have pushed the driver's image" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
startupProbe:
  exec: {command: [test, -e, /dev/shm/ready]}
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 60
{{- end }}
