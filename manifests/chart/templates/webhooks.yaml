{{- define "churnguard.webhook" }}
{{- $leftOut := list "kube-system" .root.Release.Namespace }}
{{- $policy := .failurePolicy | default .root.Values.failurePolicy }}
{{- /*
A selector takes no globs, so those need CEL. That costs the API server about half a call on each write,
so the default glob is left out where it has nothing to spare.
*/}}
{{- $needsDefault := or (.root.Capabilities.APIVersions.Has "security.openshift.io/v1") (eq $policy "Fail") }}
{{- $patterns := list }}
{{- range dig "exempt" "namespaces" (ternary (list "openshift-*") list $needsDefault) .root.Values.config }}
  {{- if regexMatch "[*?]" . }}
    {{- $patterns = append $patterns (regexQuoteMeta . | replace `\*` ".*" | replace `\?` ".") }}
  {{- else }}
    {{- $leftOut = append $leftOut . }}
  {{- end }}
{{- end }}
{{- $conditions := list }}
{{- with $patterns }}
  {{- $expression := printf "!has(request.namespace) || !request.namespace.matches(%s)" (printf "^(%s)$" (join "|" .) | toJson) }}
  {{- $conditions = append $conditions (dict "name" "namespace-is-not-exempt" "expression" $expression) }}
{{- end }}
{{- with .condition }}{{ $conditions = append $conditions . }}{{ end }}
  - name: {{ .name }}{{ .stored.suffix }}.churnguard.dev
    clientConfig:
      service: {name: churnguard, namespace: {{ .root.Release.Namespace | quote }}, port: 8443, path: {{ .path }}}
      {{- with .stored.caBundle }}
      caBundle: {{ . }}
      {{- end }}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ .root.Values.timeoutSeconds }}
    failurePolicy: {{ $policy }}
    {{- if eq .path "/mutate" }}
    reinvocationPolicy: IfNeeded
    {{- end }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ $leftOut | uniq | sortAlpha | toJson }}}
        - {key: churnguard.dev/mode, operator: NotIn, values: ["off"]}
    {{- with $conditions }}
    matchConditions:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    rules:
{{- end }}

{{- $certificate := .Values.certificate }}
{{- if ne (empty $certificate.secretName) (empty (or $certificate.certManagerCertificate $certificate.caBundle)) }}
  {{- fail "certificate.secretName goes with certificate.certManagerCertificate or certificate.caBundle" }}
{{- end }}
{{- $kinds := include "churnguard.kinds" . | fromJsonArray }}
{{- /* A write to a workload's status can drop its annotations, unless it is a custom resource. */}}
{{- $statusKinds := list }}
{{- range $kinds }}
  {{- if and .podTemplate (not (contains "." .group)) (not (has .kind (list "Pod" "ReplicaSet"))) }}{{ $statusKinds = append $statusKinds . }}{{ end }}
{{- end }}
{{- $annotations := deepCopy (.Values.webhookAnnotations | default dict) }}
{{- with $certificate.certManagerCertificate }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $.Release.Namespace .) }}
{{- end }}
{{- range $path := ternary (list "/validate") (list "/mutate" "/validate") .Values.validatingOnly }}
{{- $kind := ternary "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" (eq $path "/mutate") }}
{{- $stored := include "churnguard.stored" (dict "root" $ "kind" $kind) | fromJson }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "churnguard.metadata" $ | nindent 2 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  {{- range $kinds }}
  {{- /* A mutated ReplicaSet or Pod makes its controller create them without end. */}}
  {{- if or (eq $path "/validate") (not (has (printf "%s/%s" .group .kind) (list "/Pod" "apps/ReplicaSet"))) }}
  {{- include "churnguard.webhook" (dict "root" $ "stored" $stored "path" $path "failurePolicy" .failurePolicy "name" (printf "%s.%s" .resource (.group | default "core"))) }}
      {{- include "churnguard.rule" . | nindent 6 }}
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        scope: "*"
  {{- end }}
  {{- end }}
  {{- /* Where churnguard may add rules, it asks for these writes only while it needs them. */}}
  {{- if and (eq $path "/validate") (not (include "churnguard.hasBreakerWebhook" $)) }}
  {{- include "churnguard.webhook" (dict "root" $ "stored" $stored "path" $path "failurePolicy" "Ignore" "name" "subresources") }}
      {{- range $kinds }}
      - apiGroups: [{{ .group | quote }}]
        resources: [{{ .resource }}/status, {{ .resource }}/scale]
        apiVersions: ["*"]
        operations: [UPDATE]
        scope: "*"
      {{- end }}
  {{- else if and (eq $path "/mutate") $statusKinds }}
  {{- $state := "metadata.?annotations[?'churnguard.dev/rollout'].orValue('')" }}
  {{- $condition := dict "name" "changes-rollout-state" "expression" (printf "object.%s != oldObject.%s" $state $state) }}
  {{- include "churnguard.webhook" (dict "root" $ "stored" $stored "path" $path "failurePolicy" "Ignore" "name" "status" "condition" $condition) }}
      {{- range $statusKinds }}
      - apiGroups: [{{ .group | quote }}]
        resources: [{{ .resource }}/status]
        apiVersions: ["*"]
        operations: [UPDATE]
        scope: "*"
      {{- end }}
  {{- end }}
{{- end }}
