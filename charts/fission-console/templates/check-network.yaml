{{- if not .Values.networkPolicy.allowUnenforced }}
{{- $name := printf "%s-netpol" (include "console.name" .) }}
{{- $listener := dict "fission-console/preflight" "network" "batch.kubernetes.io/job-completion-index" "0" }}
{{- $caller := dict "fission-console/preflight" "network" "batch.kubernetes.io/job-completion-index" "1" }}
# A hook that finds out whether NetworkPolicies are enforced. Pod 0 listens on three ports, and pod 1 must reach only
# 9001: the policies below keep it from 9002 on the way in, and from 9003 on the way out.
#
# Without Helm's hooks (`helm template`, `--no-hooks`), nothing waits for this Job: see that it succeeds, or tenants can
# call each other's pods. `helm template` cannot see Fission's archive pruner either: read the server's /status.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  {{- include "console.hookJob" . | nindent 2 }}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    {{- include "console.hookPod" (list . "network") | nindent 4 }}
      containers:
        - {{- include "console.hookContainer" . | nindent 10 }}
          args: [preflight, network, --listener={{ $name }}.{{ .Release.Namespace }}, "--ports=9001,9002,9003"]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  {{- include "console.hook" . | nindent 2 }}
spec:
  selector: {{- toYaml $listener | nindent 4 }}
  ports:
    - {name: open, port: 9001}
    - {name: no-ingress, port: 9002}
    - {name: no-egress, port: 9003}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-in
  {{- include "console.hook" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml $listener | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9001}, {port: 9003}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-out
  {{- include "console.hook" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml $caller | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 9001}, {port: 9002}, {port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
