{{- if .Values.ingress.host }}
{{- $name := include "console.name" . }}
{{- $ingress := .Values.ingress }}
{{- $wildcard := and .Values.functionDomain (printf "*.%s" .Values.functionDomain) }}
{{- $tls := list }}
{{- with $ingress.tlsSecret }}
{{- $tls = append $tls (dict "hosts" (list $ingress.host) "secretName" .) }}
{{- end }}
{{- if and $wildcard $ingress.functionTlsSecret }}
{{- $tls = append $tls (dict "hosts" (list $wildcard) "secretName" $ingress.functionTlsSecret) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
  annotations: {{- toYaml $ingress.annotations | nindent 4 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range compact (list $ingress.host $wildcard) }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {name: http}}
    {{- end }}
{{- end }}
