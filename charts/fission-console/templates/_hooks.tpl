{{/* The metadata of what a check needs. Helm removes it once all checks have passed, or else before the next try. */}}
{{- define "console.hook" -}}
namespace: {{ .Release.Namespace }}
labels: {{- include "console.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade,test
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* The metadata of a check's Job, which runs after the rest is made. */}}
{{- define "console.hookJob" -}}
{{ include "console.hook" . }}
  helm.sh/hook-weight: "1"
  helm.sh/hook-output-log-policy: hook-failed
{{- end }}

{{/* (list ROOT CHECK): the start of a check's pod. It lacks the server's labels, or Services would send it calls. */}}
{{- define "console.hookPod" -}}
metadata:
  labels:
    fission-console/preflight: {{ last . }}
    # A mesh's sidecar would keep the Job from ending.
    sidecar.istio.io/inject: "false"
  annotations: {linkerd.io/inject: disabled}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  {{- include "console.pod" (first .) | nindent 2 }}
{{- end }}

{{- define "console.hookContainer" -}}
name: check
{{ include "console.container" . }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {cpu: 500m, memory: 128Mi}
{{- end }}
