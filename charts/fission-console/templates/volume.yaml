{{- if and (include "console.stateless" .) (not .Values.persistence.recordsMoved) }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "console.name" .) }}
{{- range dig "spec" "template" "spec" "volumes" list $running }}
{{- if .persistentVolumeClaim }}
{{- fail (printf "the records are on the volume %s, which this upgrade would leave unused: restore a backup into PostgreSQL and S3, and set persistence.recordsMoved=true" .persistentVolumeClaim.claimName) }}
{{- end }}
{{- end }}
{{- end }}
{{- if not (or (include "console.stateless" .) .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "console.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "console.labels" . | nindent 4 }}
  annotations:
    # Functions outlive the release, so their versions and history must too.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.persistence.size }}}
{{- end }}
