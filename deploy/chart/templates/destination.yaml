{{- if and .Values.destination.enabled (not .Values.destination.subjects) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: purser
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "purser.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
# Kubernetes fills in a token that does not expire, for the kubeconfig in the management cluster.
apiVersion: v1
kind: Secret
metadata:
  name: purser-token
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "purser.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: purser
type: kubernetes.io/service-account-token
{{- end }}
