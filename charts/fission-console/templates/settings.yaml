{{- $name := include "console.name" . }}
# A Secret, since a checker's or a mirror's URL may hold a key.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
data: {{- include "console.settings" . | trim | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
data: {{- include "console.files" . | nindent 2 }}
