{{/* How Fission was installed. `helm template` sees no cluster, and finds nothing. The server's /status asks the same. */}}

{{/* (list ROOT DEPLOYMENT VARIABLE): its value in lower case, `unset`, or nothing if there is no such Deployment. */}}
{{- define "console.fissionVariable" -}}
{{- $variable := last . }}
{{- with lookup "apps/v1" "Deployment" (first .).Values.fission.namespace (index . 1) }}
{{- $value := "" }}
{{- range .spec.template.spec.containers }}
{{- range .env }}
{{- if eq .name $variable }}{{ $value = .value }}{{ end }}
{{- end }}
{{- end }}
{{- $value | default "unset" | lower }}
{{- end }}
{{- end }}

{{/* Not empty if it is on, as it is unless it is turned off. */}}
{{- define "console.prunerIsOn" -}}
{{- if not (has (include "console.fissionVariable" (list . "storagesvc" "PRUNE_ENABLED")) (list "" "false" "f" "0")) }}true{{ end }}
{{- end }}

{{/* Those that are set wrongly; if Fission is not found, all that it needs. */}}
{{- define "console.fissionValuesToChange" -}}
{{- $fission := .Values.fission }}
{{- $mode := include "console.fissionVariable" (list . "executor" "FISSION_TENANCY_MODE") }}
{{- $isMissing := and (not $mode) (eq $fission.tenancy "dynamic") }}
{{- $values := list }}
{{- if and (eq $fission.tenancy "dynamic") (not (has $mode (list "dynamic" "cluster"))) }}
{{- $values = append $values "tenancy.mode=dynamic" }}
{{- end }}
{{- if or $isMissing (has (include "console.fissionVariable" (list . "executor" "FINALIZER_ENABLED")) (list "true" "t" "1")) }}
{{- $values = append $values "finalizerEnabled=false" }}
{{- end }}
{{- if and (or $isMissing (include "console.prunerIsOn" .)) (not $fission.allowArchivePruner) }}
{{- $values = append $values "storagesvc.archivePruner.enabled=false" }}
{{- end }}
{{- $routerType := dig "spec" "type" "ClusterIP" (lookup "v1" "Service" $fission.namespace "router") }}
{{- if and (or $isMissing (ne $routerType "ClusterIP")) (not $fission.allowPublicRouter) }}
{{- $values = append $values "routerServiceType=ClusterIP" }}
{{- end }}
{{- join "," $values }}
{{- end }}
