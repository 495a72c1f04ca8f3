{{- /* What the values schema cannot say clearly. */ -}}
{{- $auth := .Values.auth }}
{{- if not (or $auth.demoLogins $auth.jwksUrl $auth.jwtPublicKey $auth.deckUrls) }}
{{- fail "nobody could log in: set auth.jwksUrl, auth.jwtPublicKey, auth.deckUrls or auth.demoLogins" }}
{{- end }}
{{- $settings := .Values.settings }}
{{- if or $auth.jwksUrl $auth.jwtPublicKey }}
{{- if not (or $auth.jwtIssuer $auth.allowAnyIssuer $settings.CONSOLE_JWT_ISSUER) }}
{{- fail "other issuers' tokens could log in: set auth.jwtIssuer and auth.jwtAudience, or waive the issuer with auth.allowAnyIssuer" }}
{{- end }}
{{- if not (or $auth.jwtAudience $auth.allowAnyAudience $settings.CONSOLE_JWT_AUDIENCE) }}
{{- fail "other applications' tokens could log in: set auth.jwtAudience, or waive it with auth.allowAnyAudience" }}
{{- end }}
{{- end }}
{{- range append (values $auth.deckUrls) $auth.jwksUrl }}
{{- if and (hasPrefix "http://" .) (not $auth.allowHttpCheckers) }}
{{- fail "with auth.jwksUrl or auth.deckUrls in plain HTTP, whoever is on the network between could log in as anyone: use https://, or waive that with auth.allowHttpCheckers" }}
{{- end }}
{{- end }}
{{- if not (or (include "console.signingSecret" .) .Values.fission.allowUnsigned) }}
{{- fail "tenants could read and delete each other's code in Fission's storage: set fission.signingSecret, or waive that with fission.allowUnsigned" }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not (include "console.stateless" .)) }}
{{- fail "several replicas must share their history, versions and jobs: set both database.secret and objectStore.url" }}
{{- end }}
{{- $store := .Values.objectStore }}
{{- if and $store.url (not (and $store.endpoint $store.secret)) }}
{{- fail "objectStore.url also needs objectStore.endpoint and objectStore.secret" }}
{{- end }}
{{- $registry := .Values.registry | default dict }}
{{- if and $registry.url (not (and $registry.runtimeImage $store.url)) }}
{{- fail "registry.url also needs registry.runtimeImage and objectStore.url" }}
{{- end }}
{{- if and (eq ($registry.defaultPackaging | default "") "image") (not $registry.url) }}
{{- fail "registry.defaultPackaging=image also needs registry.url" }}
{{- end }}
{{- range .Values.image.pullSecrets }}
{{- if and $registry.url (eq .name ($registry.secret | default "")) }}
{{- fail "each tenant's namespace gets a copy of image.pullSecrets, so registry.secret, which can push, must be another Secret" }}
{{- end }}
{{- end }}
{{- $ingress := .Values.ingress }}
{{- $route := .Values.httpRoute | default dict }}
{{- if and $route.host (not $route.parentRefs) }}
{{- fail "httpRoute.host also needs httpRoute.parentRefs" }}
{{- end }}
{{- if not .Values.allowPlainHttp }}
{{- $inTheClear := "tokens would travel in the clear: %s, or waive that with allowPlainHttp" }}
{{- if and $ingress.host (not $ingress.tlsSecret) }}
{{- fail (printf $inTheClear "set ingress.tlsSecret") }}
{{- end }}
{{- if and $ingress.host .Values.functionDomain (not $ingress.functionTlsSecret) }}
{{- fail (printf $inTheClear (printf "set ingress.functionTlsSecret to a certificate for *.%s" .Values.functionDomain)) }}
{{- end }}
{{- $url := $settings.CONSOLE_PUBLIC_URL | default .Values.publicUrl }}
{{- if and (hasPrefix "http://" $url) (not (regexMatch "^http://(localhost|127\\.0\\.0\\.1)(:[0-9]+)?(/|$)" $url)) }}
{{- fail (printf $inTheClear "use https:// in publicUrl") }}
{{- end }}
{{- range $parent := ternary $route.parentRefs list (not (empty $route.host)) }}
{{- if not $parent.sectionName }}
{{- fail (printf $inTheClear "name an HTTPS listener as the sectionName of each of httpRoute.parentRefs") }}
{{- end }}
{{- if $.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/Gateway" }}
{{- $gateway := lookup "gateway.networking.k8s.io/v1" "Gateway" ($parent.namespace | default $.Release.Namespace) $parent.name }}
{{- range dig "spec" "listeners" list $gateway }}
{{- if and (eq .name $parent.sectionName) (eq .protocol "HTTP") }}
{{- fail (printf $inTheClear (printf "in httpRoute.parentRefs, name an HTTPS listener in place of %s" .name)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if and (include "console.prunerIsOn" .) (not .Values.fission.allowArchivePruner) }}
{{- fail "Fission's archive pruner would delete code that is in use: upgrade Fission with storagesvc.archivePruner.enabled=false, or waive that with fission.allowArchivePruner" }}
{{- end }}
{{- if .Release.IsInstall }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- $release := get $labels "app.kubernetes.io/instance" }}
{{- if and (eq (get $labels "app.kubernetes.io/name") $.Chart.Name) (ne $release $.Release.Name) }}
{{- fail (printf "this cluster already has the release %s, and two would share their tenants: upgrade or uninstall that one" $release) }}
{{- end }}
{{- end }}
{{- end }}
