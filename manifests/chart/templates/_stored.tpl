{{/*
Helm 4 applies on the server, and stops half way at a field that someone else has changed. AKS changes
each webhook's namespaceSelector, and the caBundle changes hands when the certificate is switched. A
webhook with a new name has no other owner, so in those cases the names get the revision as a suffix.
A rollback across that revision then changes the names too.

Takes `root` and `kind`. Gives the `suffix`, and the `caBundle` in base64, as JSON.
*/}}
{{- define "churnguard.stored" -}}
{{- $stored := lookup "admissionregistration.k8s.io/v1" .kind "" "churnguard" }}
{{- $webhook := $stored.webhooks | default (list dict) | first }}
{{- $storedBundle := dig "clientConfig" "caBundle" "" $webhook | b64dec }}
{{- $bundle := .root.Values.certificate.caBundle | default "" }}

{{- $isSelectorEdited := false }}
{{- range $stored.webhooks }}
  {{- /* webhooks.yaml writes two. */}}
  {{- if ne (dig "namespaceSelector" "matchExpressions" list . | len) 2 }}{{ $isSelectorEdited = true }}{{ end }}
{{- end }}
{{- $wasInjected := false }}
{{- range dig "metadata" "managedFields" list $stored }}
  {{- if and (regexMatch "^churnguard-ca$|cainjector" .manager) (contains "f:caBundle" (toJson .fieldsV1)) }}
    {{- $wasInjected = true }}
  {{- end }}
{{- end }}
{{- $isSwitching := and $storedBundle (ne $wasInjected (empty $bundle)) }}

{{- $suffix := $webhook.name | default "" | regexFind `\.r[0-9]+\.churnguard\.dev$` | trimSuffix ".churnguard.dev" }}
{{- if or $isSelectorEdited $isSwitching }}
  {{- $suffix = printf ".r%d" .root.Release.Revision }}
{{- end }}
{{- /* The old pods stay trusted until they are gone. */}}
{{- if and $isSwitching $bundle }}
  {{- $bundle = printf "%s\n%s" (trim $bundle) $storedBundle }}
{{- end }}
{{- toJson (dict "suffix" $suffix "caBundle" (b64enc $bundle)) }}
{{- end }}

{{/*
A kind that leaves the config may still have held restarts. It keeps the rule that it has in the stored
ClusterRole for as long as churnguard's Lease lists it. Gives those rules as JSON.
*/}}
{{- define "churnguard.formerWorkloadRules" -}}
{{- $lease := lookup "coordination.k8s.io/v1" "Lease" .Release.Namespace "churnguard-held-kinds" }}
{{- $held := list }}
{{- range dig "metadata" "annotations" "churnguard.dev/kinds" "[]" $lease | fromJsonArray }}
  {{- if kindIs "map" . }}{{ $held = append $held (printf "%v/%v" .group .resource) }}{{ end }}
{{- end }}
{{- range include "churnguard.kinds" . | fromJsonArray }}
  {{- if .podTemplate }}{{ $held = without $held (printf "%s/%s" .group .resource) }}{{ end }}
{{- end }}
{{- $rules := list }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "churnguard").rules }}
  {{- if and (has "patch" .verbs) (has (printf "%s/%s" (join "," .apiGroups) (join "," .resources)) $held) }}
    {{- $rules = append $rules . }}
  {{- end }}
{{- end }}
{{- toJson $rules }}
{{- end }}
