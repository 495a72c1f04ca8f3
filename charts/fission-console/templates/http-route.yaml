{{- if (.Values.httpRoute).host }}
{{- $name := include "console.name" . }}
{{- $route := .Values.httpRoute }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
  {{- with $route.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs: {{- toYaml $route.parentRefs | nindent 4 }}
  hostnames:
    - {{ quote $route.host }}
    {{- with .Values.functionDomain }}
    - {{ printf "*.%s" . | quote }}
    {{- end }}
  rules:
    - backendRefs:
        - {name: {{ $name }}, port: {{ .Values.service.port }}}
      # None: a gateway's would also cut streams and WebSockets, and the server ends each call at its own timeout.
      timeouts: {request: 0s}
{{- end }}
