# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Makes pods and claims, and asks about them.

# An emulated node takes its time.
eventually() {
	wait_until 400 slowly "$@" >/dev/null || "$@"
}

slowly() {
	"$@" 2>/dev/null || ! sleep 2
}

apply() {
	kubectl apply -f - >/dev/null
}

# devices REQUEST [CONSTRAINT]: the spec of a claim.
devices() {
	echo "{devices: {requests: [{name: gpu, exactly: {deviceClassName: $1}}], constraints: [${2-}]}}"
}

# object KIND NAME SPEC, of resource.k8s.io
object() {
	echo "{apiVersion: resource.k8s.io/v1, kind: $1, metadata: {name: $2}, spec: $3}"
}

# template NAME REQUEST [CONSTRAINT]
template() {
	object ResourceClaimTemplate "$1" "{spec: $(devices "${@:2}")}" | apply
}

# claim NAME REQUEST
claim() {
	object ResourceClaim "$1" "$(devices "$2")" | apply
}

# pod_spec CLAIM...: each is a template, or "shared-..." for a claim. One nvidia-smi
# runs all the while, with no privilege. The tests' programs are in /tests.
pod_spec() {
	local name kind claims='' uses=''

	for name; do
		kind=resourceClaimTemplateName
		[[ $name != shared-* ]] || kind=resourceClaimName
		claims+="{name: $name, $kind: $name}, " uses+="{name: $name}, "
	done
	cat <<END
{terminationGracePeriodSeconds: 1, automountServiceAccountToken: false, resourceClaims: [$claims],
 volumes: [{name: tests, hostPath: {path: "$TNR_BIN/portable/tests"}}],
 containers: [{name: main, image: "localhost/debian:13", resources: {claims: [$uses]},
  command: [nvidia-smi, --query-gpu=uuid, "--format=csv,noheader", --loop=3],
  volumeMounts: [{name: tests, mountPath: /tests}],
  securityContext: {runAsUser: 1000, runAsGroup: 1000, allowPrivilegeEscalation: false,
   readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]}
END
}

# pod NAME CLAIM...
pod() {
	echo "{apiVersion: v1, kind: Pod, metadata: {name: $1}, spec: $(pod_spec "${@:2}")}" | apply
}

# deployment NAME CLAIM...
deployment() {
	echo "{apiVersion: apps/v1, kind: Deployment, metadata: {name: $1}, spec: {
		selector: {matchLabels: {app: $1}},
		template: {metadata: {labels: {app: $1}}, spec: $(pod_spec "${@:2}")}}}" | apply
}

# remove OBJECT...: returns once the kubelet has finished with them.
remove() {
	kubectl delete --timeout 300s --cascade=foreground "$@" >/dev/null
}

# field POD JSONPATH
field() {
	kubectl get pod "$1" -o "jsonpath={$2}"
}

inside() {
	kubectl exec "$1" -- "${@:2}"
}

# The UUIDs that a pod's nvidia-smi has listed, and all else that it has said.
seen_by() {
	kubectl logs "$1" | sort -u | paste -sd ' '
}

# sees POD UUIDS
sees() {
	same "$2" "$(seen_by "$1")"
}

has_started() {
	matches '^GPU-' "$(seen_by "$1")"
}

# is_told POD REGEX: as "kubectl describe" shows it.
is_told() {
	matches "$2" "$(kubectl describe pod "$1" | sed -n '/^Events:/,$p')"
}

# offers UUID...: the slices have exactly those.
offers() {
	same "$*" "$(kubectl get resourceslices -o 'jsonpath={..attributes.uuid.string}' |
		tr ' ' '\n' | sort | paste -sd ' ')"
}
