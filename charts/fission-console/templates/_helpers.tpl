{{/* The name of the release's objects, short enough to take a suffix. */}}
{{- define "console.name" -}}
{{- ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "console.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "console.labels" -}}
{{ include "console.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* What a tenant's namespace is called, as a CEL string. */}}
{{- define "console.tenantPattern" -}}
"^fission-[0-9a-f]{16}$"
{{- end }}

{{/* Not empty when all state is in PostgreSQL and S3, so that replicas can share it. */}}
{{- define "console.stateless" -}}
{{- if and .Values.database.secret .Values.objectStore.url }}true{{ end -}}
{{- end }}

{{- define "console.signingSecret" -}}
{{- .Values.fission.signingSecret | default (ternary "fission-internal-auth" "" (eq .Values.fission.tenancy "dynamic")) -}}
{{- end }}

{{- define "console.publicUrl" -}}
{{- if .Values.publicUrl -}}
{{ .Values.publicUrl }}
{{- else if .Values.ingress.host -}}
http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- else if (.Values.httpRoute).host -}}
http{{ if not .Values.allowPlainHttp }}s{{ end }}://{{ .Values.httpRoute.host }}
{{- end -}}
{{- end }}

{{- define "console.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* What the server's pod and the checks' pods have in common. */}}
{{- define "console.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "console.container" -}}
image: {{ include "console.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "console.databaseVariable" -}}
{{- with .Values.database.secret -}}
- name: CONSOLE_DATABASE_URL
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.database.key }}}
{{- end }}
{{- end }}

{{/* A value as a variable's text. Helm reads numbers as floats, and would print a million as 1e+06. */}}
{{- define "console.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end }}

{{/* (list MAP SEPARATOR) as KEY=VALUE pairs. */}}
{{- define "console.pairs" -}}
{{- $pairs := list }}
{{- range $key, $value := first . }}
{{- $pairs = append $pairs (printf "%s=%s" $key (include "console.text" $value)) }}
{{- end }}
{{- join (last .) $pairs -}}
{{- end }}
