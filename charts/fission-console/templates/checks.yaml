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
{{- if .Release.IsInstall }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- $release := get $labels "app.kubernetes.io/instance" }}
{{- if and (eq (get $labels "app.kubernetes.io/name") $.Chart.Name) (ne $release $.Release.Name) }}
{{- fail (printf "this cluster already has the release %s, and two would share their tenants: upgrade or uninstall that one" $release) }}
{{- end }}
{{- end }}
{{- end }}
