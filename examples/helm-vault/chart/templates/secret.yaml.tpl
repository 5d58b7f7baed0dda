{{- $db := .Values.db }}
{{- $password := urlquery $db.password | replace "+" "%20" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-db
data:
  password: {{ b64enc $db.password | quote }}
  url: {{ printf "postgres://%s:%s@%s:5432/shop" $db.username $password $db.host | b64enc | quote }}
