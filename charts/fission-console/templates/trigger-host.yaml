{{- $name := printf "%s-trigger-host" (include "console.name" .) }}
{{- $kept := dig "data" "host" "" (lookup "v1" "Secret" .Release.Namespace $name) | b64dec }}
# Fission's public port checks no token. Our routes there answer only to this Host, which nobody else knows.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
data:
  host: {{ coalesce .Values.fission.triggerHost $kept (printf "%s.invalid" (randAlphaNum 32 | lower)) | b64enc | quote }}
