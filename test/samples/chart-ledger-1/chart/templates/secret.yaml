{{- $live := (lookup "v1" "Secret" .Release.Namespace "db").data | default dict }}
{{- $password := $live.password | default (randAlphaNum 20 | b64enc) | b64dec }}
{{- $ca := genCAWithKey "throwaway" 36500 (genPrivateKey "ecdsa") }}
apiVersion: v1
kind: Secret
metadata:
  name: db
  annotations:
    made: {{ now | date "2006-01-02T15:04:05" | quote }}
data:
  password: {{ b64enc $password }}
  htpasswd: {{ htpasswd "shop" $password | b64enc }}
  ca.crt: {{ b64enc $ca.Cert }}
stringData:
  spliced: "{{ range until 8 }}{{ randInt 0 10 }}{{ end }}"
  users: |
    {{- range list "ann" "bob" }}
    {{ . }}={{ randAlpha 12 }}
    {{- end }}
