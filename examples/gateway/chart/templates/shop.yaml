apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  password: {{ .Values.password | b64enc }}
  apiToken: {{ .Values.apiToken | b64enc }}
{{- range .Values.regions }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ . }}
data:
  region: {{ quote . }}
{{- end }}
