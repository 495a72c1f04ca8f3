{{- $name := include "console.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "console.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
      {{- if (.Values.httpRoute).host }}
      # HTTP/1.1 that may be upgraded: some gateways pass WebSockets only to such a port.
      appProtocol: kubernetes.io/ws
      {{- end }}
---
# Apart from the API's Service, so that these ports stay inside the cluster whatever its type.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-internal
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  selector: {{- include "console.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9091, targetPort: metrics}
    - {name: report, port: 9092, targetPort: report}
