{{- $name := include "console.name" . }}
{{- $monitoring := .Values.monitoring | default dict }}
{{- $labels := merge (include "console.labels" . | fromYaml) ($monitoring.labels | default dict) }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "console.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      # The alert rules and the dashboard select this job.
      relabelings: [{action: replace, targetLabel: job, replacement: fission-console}]
{{- end }}
{{- if $monitoring.alertRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "console.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  fission-console.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
