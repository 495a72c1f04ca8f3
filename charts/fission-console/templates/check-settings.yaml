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
      volumes:
        - name: files
          configMap: {name: {{ $name }}}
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
