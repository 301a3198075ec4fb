# SPDX-License-Identifier: MIT
{{- if .Values.admissionPolicy }}
# The scheduler would give such a claim GPUs of two hosts, and its pod could never start.
# The API server evaluates this itself: there is no webhook.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tnr-vgpu-one-host
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceclaims, resourceclaimtemplates]
        operations: [CREATE]
  variables:
    - name: devices
      expression: >-
        (has(object.spec.spec) ? object.spec.spec : object.spec).?devices.orValue({})
    - name: requests
      expression: >-
        has(variables.devices.requests) && variables.devices.requests != null ?
          variables.devices.requests : []
    # Each request that can get our GPUs, with those of its alternatives that would.
    - name: ours
      expression: >-
        variables.requests.map(r, {
          'name': dyn(r.name),
          'choices': dyn((has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([])).filter(c,
            c.deviceClassName == 'tnr-vgpu' || c.deviceClassName.endsWith('.tnr-vgpu')))
        }).filter(r, size(r.choices) > 0)
    - name: several
      expression: >-
        size(variables.ours) > 1 || variables.ours.exists(r, r.choices.exists(c,
          c.?count.orValue(1) > 1 || c.?allocationMode.orValue('') == 'All'))
  validations:
    - expression: >-
        !variables.several || variables.devices.?constraints.orValue([]).exists(c,
          c.?matchAttribute.orValue('') == 'tnr-vgpu/host' && (!has(c.requests) ||
            variables.ours.all(r, r.name in c.requests || r.choices.all(choice,
              has(choice.name) && (r.name + '/' + choice.name) in c.requests))))
      message: >-
        a claim's GPUs must be on one host: ask for several in a claim that has
        "constraints: [{matchAttribute: tnr-vgpu/host}]" beside its requests
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tnr-vgpu-one-host
spec:
  policyName: tnr-vgpu-one-host
  validationActions: [Deny]
{{- end }}
