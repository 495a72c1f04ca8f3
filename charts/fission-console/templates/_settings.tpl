{{/* The server's variables, as a Secret's data. `default` is for values that `helm upgrade --reuse-values` leaves out. */}}
{{- define "console.settings" }}
{{- $name := include "console.name" . }}
{{- $v := .Values }}
{{- $registry := $v.registry | default dict }}
{{- $pullSecretFiles := list }}
{{- range $index, $_ := $v.image.pullSecrets }}
{{- $pullSecretFiles = append $pullSecretFiles (printf "/etc/pull-secrets/%d/.dockerconfigjson" $index) }}
{{- end }}
{{- $settings := dict
  "CONSOLE_ENGINE" "fission"
  "CONSOLE_DATA_DIR" "/data"
  "CONSOLE_LISTEN" "0.0.0.0:9090"
  "CONSOLE_METRICS_LISTEN" "0.0.0.0:9091"
  "CONSOLE_REPORT_LISTEN" "0.0.0.0:9092"
  "CONSOLE_REPORT_URL" (printf "http://%s-internal.%s:9092" $name .Release.Namespace)
  "CONSOLE_PUBLIC_URL" (include "console.publicUrl" .)
  "CONSOLE_FUNCTION_DOMAIN" ($v.functionDomain | default "")
  "CONSOLE_TRUSTED_PROXIES" (join "," $v.trustedProxies)
  "CONSOLE_DRAIN_DELAY" (and (include "console.stateless" .) "5s")
  "CONSOLE_NAMESPACE" .Release.Namespace
  "CONSOLE_SERVICE_ACCOUNT" $name
  "CONSOLE_TENANT_ROLE" (printf "%s-tenant" $name)
  "CONSOLE_SIDECAR_ROLE" (printf "%s-sidecars" $name)
  "CONSOLE_DEMO_LOGINS" $v.auth.demoLogins
  "CONSOLE_JWKS_URL" $v.auth.jwksUrl
  "CONSOLE_JWT_PUBLIC_KEY" (and $v.auth.jwtPublicKey "/etc/console/jwt-public-key.pem")
  "CONSOLE_JWT_ISSUER" $v.auth.jwtIssuer
  "CONSOLE_JWT_AUDIENCE" $v.auth.jwtAudience
  "CONSOLE_ALLOW_ANY_ISSUER" ($v.auth.allowAnyIssuer | default "")
  "CONSOLE_ALLOW_ANY_AUDIENCE" ($v.auth.allowAnyAudience | default "")
  "CONSOLE_ALLOW_HTTP_CHECKERS" ($v.auth.allowHttpCheckers | default "")
  "CONSOLE_ALLOW_LOWER_STANDS" ($v.auth.allowLowerStands | default "")
  "CONSOLE_FISSION_NAMESPACE" $v.fission.namespace
  "CONSOLE_TENANCY" $v.fission.tenancy
  "CONSOLE_FISSION_SECRET_FILE" (and (include "console.signingSecret" .) "/etc/fission/secret")
  "CONSOLE_ALLOW_UNSIGNED_FISSION" ($v.fission.allowUnsigned | default "")
  "CONSOLE_ALLOW_ARCHIVE_PRUNER" ($v.fission.allowArchivePruner | default "")
  "CONSOLE_ALLOW_PUBLIC_ROUTER" ($v.fission.allowPublicRouter | default "")
  "CONSOLE_ROUTER_URL" $v.fission.routerUrl
  "CONSOLE_STORAGE_URL" $v.fission.storageUrl
  "CONSOLE_AGENT_IMAGE" (include "console.image" .)
  "CONSOLE_PULL_SECRET_FILES" (join "," $pullSecretFiles)
  "CONSOLE_DNS_NAMESPACE" ($v.networkPolicy.dnsNamespace | default "")
  "CONSOLE_DNS_ADDRESSES" (join "," $v.networkPolicy.dnsAddresses)
  "CONSOLE_RUNTIME_CLASS" $v.functions.runtimeClassName
  "CONSOLE_FUNCTION_EGRESS" (join "," $v.functions.egress)
  "CONSOLE_BUILDER_IMAGES" (include "console.pairs" (list $v.functions.builderImages ","))
  "CONSOLE_BUILDER_ENV" (include "console.pairs" (list $v.functions.builderEnv " "))
  "CONSOLE_BUILDER_CA_FILE" (and $v.functions.builderCa "/etc/console/builder-ca.pem")
  "CONSOLE_RUNTIME_IMAGE" ($registry.runtimeImage | default "")
  "CONSOLE_REGISTRY" ($registry.url | default "")
  "CONSOLE_REGISTRY_AUTH_FILE" (ternary "/etc/registry/.dockerconfigjson" "" (not (empty $registry.secret)))
  "CONSOLE_REGISTRY_CA_FILE" (ternary "/etc/console/registry-ca.pem" "" (not (empty $registry.ca)))
  "CONSOLE_INSECURE_REGISTRIES" (join "," $registry.insecure)
  "CONSOLE_DEFAULT_PACKAGING" ($registry.defaultPackaging | default "")
  "CONSOLE_KANIKO_NAMESPACE" (ternary (printf "%s-builds" $name) "" (not (empty $registry.url)))
  "CONSOLE_KANIKO_IMAGE" ($registry.kanikoImage | default "")
  "CONSOLE_DATABASE_CA_FILE" (ternary "/etc/console/database-ca.pem" "" (not (empty $v.database.ca)))
  "CONSOLE_ALLOW_UNVERIFIED_DATABASE" ($v.database.allowUnverified | default "")
  "CONSOLE_OBJECT_STORE_URL" $v.objectStore.url
  "CONSOLE_S3_ENDPOINT" $v.objectStore.endpoint
  "CONSOLE_S3_REGION" $v.objectStore.region
  "CONSOLE_S3_CA_FILE" (ternary "/etc/console/s3-ca.pem" "" (not (empty $v.objectStore.ca)))
}}
{{- range $stand, $url := $v.auth.deckUrls }}
{{- $_ := set $settings (printf "CONSOLE_DECK_URL_%s" (upper $stand)) $url }}
{{- end }}
{{- range $language, $image := $v.functions.images }}
{{- $_ := set $settings (printf "CONSOLE_IMAGE_%s" (upper $language)) $image }}
{{- end }}
{{- range $variable, $value := $v.settings }}
{{- $_ := set $settings $variable $value }}
{{- end }}
{{- range $variable, $value := $settings }}
{{- with include "console.text" $value }}
{{ $variable }}: {{ b64enc . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* The files in /etc/console, as a ConfigMap's data. */}}
{{- define "console.files" -}}
jwt-public-key.pem: {{ .Values.auth.jwtPublicKey | quote }}
builder-ca.pem: {{ .Values.functions.builderCa | quote }}
registry-ca.pem: {{ (.Values.registry).ca | default "" | quote }}
s3-ca.pem: {{ .Values.objectStore.ca | default "" | quote }}
database-ca.pem: {{ .Values.database.ca | default "" | quote }}
{{- end }}
