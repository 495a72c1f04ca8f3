{{- /* What the values schema cannot say clearly. */ -}}
{{- $auth := .Values.auth }}
{{- if not (or $auth.demoLogins $auth.jwksUrl $auth.jwtPublicKey $auth.deckUrls) }}
{{- fail "nobody could log in: set auth.jwksUrl, auth.jwtPublicKey, auth.deckUrls or auth.demoLogins" }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not (include "console.stateless" .)) }}
{{- fail "several replicas must share their history, versions and jobs: set both database.secret and objectStore.url" }}
{{- end }}
{{- $store := .Values.objectStore }}
{{- if and $store.url (not (and $store.endpoint $store.secret)) }}
{{- fail "objectStore.url also needs objectStore.endpoint and objectStore.secret" }}
{{- end }}
