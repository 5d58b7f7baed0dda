{{- /* What the gateway needs, as the repo-server's account. */}}
{{- if not .Values.destination.enabled }}
{{- $home := .Release.Namespace }}
{{- $state := .Values.settings.state.namespace }}
{{- $repoServer := list (dict "kind" "ServiceAccount" "name" .Values.repoServerAccount "namespace" $home) }}
{{- if eq .Values.repoServerAccount "default" }}
  {{- fail "Every pod without an account of its own would get Purser's rights. Give the repo-server its own ServiceAccount, and name that in repoServerAccount." }}
{{- end }}
{{- if eq $state $home }}
  {{- fail "The state needs a namespace of its own: Purser may read and delete every Secret there. Install this chart in Argo CD's namespace, and name another in settings.state.namespace." }}
{{- end }}

{{- if .Values.createStateNamespace }}
{{- include "purser.lastingNamespace" (dict "root" . "name" $state) }}
{{- end }}

{{- $rules := list (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get" "create" "update" "list" "delete")) }}
{{- include "purser.grant" (dict "root" . "name" "purser-state" "namespace" $state "rules" $rules "subjects" $repoServer) }}

{{- $rules = list (dict "apiGroups" (list "argoproj.io") "resources" (list "applications" "appprojects") "verbs" (list "get")) }}
{{- $where := ternary "*" $home .Values.applicationsInAnyNamespace }}
{{- include "purser.grant" (dict "root" . "name" "purser-destinations" "namespace" $where "rules" $rules "subjects" $repoServer) }}

{{- /* The gateway knows its callers by their pods' addresses. */}}
{{- $rules = list (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list")) }}
{{- include "purser.grant" (dict "root" . "name" "purser-callers" "namespace" $home "rules" $rules "subjects" $repoServer) }}

{{- if dig "argocd" "useClusterSecrets" false .Values.settings }}
{{- $rules = list (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "list")) }}
{{- $own := include "purser.ownSubjects" . | fromJsonArray }}
{{- include "purser.grant" (dict "root" . "name" "purser-cluster-secrets" "namespace" $home "rules" $rules "subjects" $own) }}
{{- end }}
{{- end }}
