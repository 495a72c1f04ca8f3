{{- $name := printf "%s-settings" (include "console.name" .) }}
# A hook that tries the new settings and the database's certificate, before the server that runs is stopped.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  {{- include "console.hookJob" . | nindent 2 }}
spec:
  backoffLimit: 0
  template:
    {{- include "console.hookPod" (list . "settings") | nindent 4 }}
      containers:
        - {{- include "console.hookContainer" . | nindent 10 }}
          args: [preflight, settings]
          envFrom:
            - secretRef: {name: {{ $name }}}
          env: {{- include "console.databaseVariable" . | nindent 12 }}
          volumeMounts:
            - {name: files, mountPath: /etc/console, readOnly: true}
            {{- if (.Values.registry).secret }}
            - {name: registry, mountPath: /etc/registry, readOnly: true}
            {{- end }}
      volumes:
        - name: files
          configMap: {name: {{ $name }}}
        {{- with (.Values.registry).secret }}
        - name: registry
          secret: {secretName: {{ quote . }}}
        {{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  {{- include "console.hook" . | nindent 2 }}
data: {{- include "console.settings" . | trim | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  {{- include "console.hook" . | nindent 2 }}
data: {{- include "console.files" . | nindent 2 }}
