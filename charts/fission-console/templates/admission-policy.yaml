{{- if .Values.rbac.admissionPolicy }}
{{- $name := include "console.name" . }}
# RBAC cannot limit a right to names of one shape. Without this, the console could bind its tenant role in
# kube-system, or delete any namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", rbac.authorization.k8s.io, fission.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [namespaces, rolebindings, fissiontenants]
  matchConditions:
    - name: made-by-the-console
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - name: subject
      expression: 'object == null ? oldObject : object'
    - name: target
      expression: >-
        request.resource.resource == "namespaces" ? variables.subject.metadata.name
        : request.resource.resource == "fissiontenants" ? variables.subject.spec.namespace
        : request.namespace
  validations:
    - expression: variables.target.matches({{ include "console.tenantPattern" . }})
      reason: Forbidden
      message: fission-console may only change tenant namespaces, named fission-<16 hex digits>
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
