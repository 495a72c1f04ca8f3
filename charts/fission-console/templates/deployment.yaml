{{- $name := include "console.name" . }}
{{- $stateless := include "console.stateless" . }}
{{- $signingSecret := include "console.signingSecret" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $stateless }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # A data folder takes one server at a time.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "console.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "console.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9091"
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- include "console.pod" . | nindent 6 }}
      containers:
        - name: console
          {{- include "console.container" . | nindent 10 }}
          args: [serve]
          envFrom:
            - secretRef: {name: {{ $name }}}
          env:
            - name: CONSOLE_RELAY_ADDRESS
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: CONSOLE_TRIGGER_HOST
              valueFrom:
                secretKeyRef: {name: {{ $name }}-trigger-host, key: host}
            {{- include "console.databaseVariable" . | nindent 12 }}
            {{- with (.Values.adminToken).secret }}
            - name: CONSOLE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ $.Values.adminToken.key | default "token" | quote }}}
            {{- end }}
            {{- with .Values.objectStore.secret }}
            - name: CONSOLE_S3_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: AWS_ACCESS_KEY_ID}
            - name: CONSOLE_S3_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: AWS_SECRET_ACCESS_KEY}
            {{- end }}
          ports:
            - {name: http, containerPort: 9090}
            - {name: metrics, containerPort: 9091}
            - {name: report, containerPort: 9092}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: files, mountPath: /etc/console, readOnly: true}
            {{- if (.Values.registry).secret }}
            - {name: registry, mountPath: /etc/registry, readOnly: true}
            {{- end }}
            {{- if $signingSecret }}
            - {name: signing-secret, mountPath: /etc/fission, readOnly: true}
            {{- end }}
            {{- range $index, $_ := .Values.image.pullSecrets }}
            - {name: pull-secret-{{ $index }}, mountPath: /etc/pull-secrets/{{ $index }}, readOnly: true}
            {{- end }}
      volumes:
        - name: data
          {{- if $stateless }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
          {{- end }}
        - name: tmp
          emptyDir: {}
        - name: files
          configMap: {name: {{ $name }}}
        {{- with (.Values.registry).secret }}
        - name: registry
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with $signingSecret }}
        - name: signing-secret
          secret:
            secretName: {{ quote . }}
            items: [{key: secret, path: secret}]
        {{- end }}
        {{- range $index, $secret := .Values.image.pullSecrets }}
        # Optional, as it is to the kubelet.
        - name: pull-secret-{{ $index }}
          secret: {secretName: {{ quote $secret.name }}, optional: true}
        {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "console.selector" . | nindent 6 }}
{{- end }}
