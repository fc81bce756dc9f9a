{{/* Names are fixed, since a cluster has one churnguard and the program looks for them. */}}
{{- define "churnguard.selector" -}}
app.kubernetes.io/name: churnguard
app.kubernetes.io/component: webhook
{{- end }}

{{- define "churnguard.metadata" -}}
name: churnguard
labels:
  {{- include "churnguard.selector" . | nindent 2 }}
{{- end }}

{{/* Takes a list of the defaults and the user's fields, which replace them one by one. */}}
{{- define "churnguard.securityContext" -}}
{{- $context := first . }}
{{- range $key, $value := last . }}{{ $_ := set $context $key $value }}{{ end -}}
securityContext:
  {{- toYaml $context | nindent 2 }}
{{- end }}

{{- define "churnguard.image" -}}
{{- $defaults := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "churnguard.securityContext" (list $defaults .Values.securityContext) }}
{{- end }}

{{- define "churnguard.pod" -}}
{{- $defaults := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- /* OpenShift gives each namespace a range of IDs, and refuses any other. */}}
{{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
  {{- $defaults = merge $defaults (dict "runAsUser" 65532 "runAsGroup" 65532) }}
{{- end }}
{{- include "churnguard.securityContext" (list $defaults .Values.podSecurityContext) }}
enableServiceLinks: false
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
{{- end }}

{{/* There is no discovery here, so the plural is a guess unless `resource` gives it. */}}
{{- define "churnguard.plural" -}}
{{- $name := lower .kind }}
{{- if .resource }}{{ .resource }}
{{- else if eq $name "endpoints" }}{{ $name }}
{{- else if regexMatch "(s|x|z|ch|sh)$" $name }}{{ $name }}es
{{- else if regexMatch "[^aeiou]y$" $name }}{{ trimSuffix "y" $name }}ies
{{- else }}{{ $name }}s
{{- end }}
{{- end }}

{{/* The default kinds with `config.resources` laid over them, as a JSON list. */}}
{{- define "churnguard.kinds" -}}
{{- $order := list }}
{{- $byId := dict }}
{{- range concat (.Files.Get "built-in.yaml" | fromYaml).resources (.Values.config.resources | default list) }}
  {{- $id := printf "%s/%s" (.group | default "") .kind }}
  {{- $order = append $order $id }}
  {{- $kind := get $byId $id | default (dict "group" "" "enabled" true) }}
  {{- range $key, $value := . }}{{ $_ := set $kind $key $value }}{{ end }}
  {{- $_ := set $byId $id $kind }}
{{- end }}
{{- $kinds := list }}
{{- range uniq $order }}
  {{- $kind := get $byId . }}
  {{- $_ := set $kind "resource" (include "churnguard.plural" $kind) }}
  {{- if $kind.enabled }}{{ $kinds = append $kinds $kind }}{{ end }}
{{- end }}
{{- toJson $kinds }}
{{- end }}

{{- define "churnguard.rule" -}}
- apiGroups: [{{ .group | default "" | quote }}]
  resources: [{{ include "churnguard.plural" . }}]
{{- end }}

{{/* Every API group but the core one: Kubernetes' own, those that Helm finds, and the configured kinds'. */}}
{{- define "churnguard.groups" -}}
{{- $watch := .Values.watch | default dict }}
{{- $groups := concat (list "apps" "autoscaling" "batch" "policy") ($watch.extraGroups | default list) }}
{{- range list "admissionregistration" "apiextensions" "apiregistration" "certificates" "coordination" "discovery" "flowcontrol.apiserver" "networking" "node" "rbac.authorization" "resource" "scheduling" "storage" }}
  {{- $groups = append $groups (printf "%s.k8s.io" .) }}
{{- end }}
{{- range ternary .Capabilities.APIVersions list (dig "discoverGroups" true $watch) }}
  {{- /* The list has `v1`, `v1/Secret`, `apps/v1` and `apps/v1/Deployment`. */}}
  {{- $parts := splitList "/" . }}
  {{- if and (gt (len $parts) 1) (regexMatch "^v[0-9]" (index (append $parts "") 1)) }}
    {{- $groups = append $groups (first $parts) }}
  {{- end }}
{{- end }}
{{- range include "churnguard.kinds" . | fromJsonArray }}{{ $groups = append $groups .group }}{{ end }}
{{- without $groups "" "*" | uniq | sortAlpha | toJson }}
{{- end }}

{{- /* Not empty if churnguard may add rules of its own, for breakers and probes. */}}
{{- define "churnguard.hasBreakerWebhook" }}
{{- $asked := .Values.breakerWebhook }}
{{- if ternary $asked (not .Values.certificate.secretName) (kindIs "bool" $asked) }}true{{ end }}
{{- end }}
