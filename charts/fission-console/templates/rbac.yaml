{{- $name := include "console.name" . }}
{{- $external := eq .Values.fission.tenancy "external" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
---
# Across the cluster: make tenant namespaces, give itself the tenant role in each, and watch Fission's objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "console.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [bind]
    resourceNames:
      - {{ $name }}-tenant
      {{- if $external }}
      - {{ $name }}-sidecars
      {{- end }}
  - apiGroups: [fission.io]
    resources: [environments, functions, httptriggers, timetriggers]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # The API server's addresses, which tenants' network policies must name.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
  # Whether Fission's Functions can stream, and whether the network plugin is Cilium.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [functions.fission.io, ciliumnetworkpolicies.cilium.io]
    verbs: [get]
  {{- if not $external }}
  - apiGroups: [fission.io]
    resources: [fissiontenants]
    verbs: [get, list, create, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "console.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
# Inside a tenant's namespace. The console binds it there itself, so it reads no Secret or pod anywhere else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-tenant
  labels: {{- include "console.labels" . | nindent 4 }}
rules:
  - apiGroups: [fission.io]
    resources: [environments, packages, functions, httptriggers, timetriggers]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [fission.io]
    resources: [packages/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [get, create, patch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, create, patch]
  - apiGroups: [cilium.io]
    resources: [ciliumnetworkpolicies]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, patch]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [patch]
  {{- if $external }}
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, create, patch]
---
# What Fission's fetcher and builder need in a tenant's namespace, where no tenant controller grants it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-sidecars
  labels: {{- include "console.labels" . | nindent 4 }}
rules:
  - apiGroups: [fission.io]
    resources: [packages]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts, pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- end }}
---
# In its own namespace: the Lease that picks which replica reaps and sweeps.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
# In Fission's namespace: how it was installed, for /status.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-installation
  namespace: {{ .Values.fission.namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [executor, storagesvc]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [router]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-installation
  namespace: {{ .Values.fission.namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-installation}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
