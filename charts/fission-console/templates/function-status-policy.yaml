{{- if .Values.fission.refuseFunctionStatus }}
{{- $name := printf "%s-status" (include "console.name" .) }}
# Fission v1.27.0 acquires a pod under a Function's current resourceVersion, and releases it under the one that the
# last change of its spec had. Its own write of the Function's status makes the two differ: from then on each call
# leaks a pod. Fission only logs a refused status write, so we refuse them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [fission.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [functions/status]
  validations:
    - expression: '!request.namespace.matches({{ include "console.tenantPattern" . }})'
      reason: Forbidden
      message: a status write would stop Fission from reusing this function's pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
