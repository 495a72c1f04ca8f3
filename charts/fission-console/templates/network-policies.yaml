{{- if .Values.networkPolicy.enabled }}
{{- $name := include "console.name" . }}
{{- $policy := .Values.networkPolicy }}
{{- $outsideTenants := dict "key" "app.kubernetes.io/managed-by" "operator" "NotIn" "values" (list "fission-console") }}
{{- $scrapers := $policy.metricsFrom | default (list (dict "namespaceSelector" (dict "matchExpressions" (list $outsideTenants)))) }}
# The server makes each tenant's own policy, with the namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "console.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      {{- with $policy.apiFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: metrics}]
      from: {{- toYaml $scrapers | nindent 8 }}
    - ports: [{port: report}]
      from:
        - namespaceSelector:
            matchLabels: {app.kubernetes.io/managed-by: fission-console}
    # The relay, which adds the password of a mirror or proxy to a build's requests.
    - ports: [{port: 9200, endPort: 9711}]
      from:
        - namespaceSelector:
            matchLabels: {app.kubernetes.io/managed-by: fission-console}
          podSelector:
            matchLabels: {owner: buildermgr}
---
# Fission's services know no tenants, so only Fission and this server may use them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-fission
  namespace: {{ .Values.fission.namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  podSelector:
    matchExpressions:
      - {key: svc, operator: In, values: [router, executor, storagesvc]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "console.selector" . | nindent 14 }}
    - ports: [{port: 8080}]
      from: {{- toYaml $scrapers | nindent 8 }}
---
# Function and builder pods fetch their archives, with a key that is valid only for their own namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-storage
  namespace: {{ .Values.fission.namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {svc: storagesvc}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchExpressions: [{key: executorType, operator: Exists}]
        - namespaceSelector: {}
          podSelector:
            matchLabels: {owner: buildermgr}
{{- with $policy.routerFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-router
  namespace: {{ $.Values.fission.namespace }}
  labels: {{- include "console.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {svc: router}
  policyTypes: [Ingress]
  ingress:
    - from: {{- toYaml . | nindent 8 }}
{{- end }}
{{- end }}
