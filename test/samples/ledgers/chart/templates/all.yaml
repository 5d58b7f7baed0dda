{{- $live := (lookup "v1" "Secret" .Release.Namespace "db").data | default dict }}
{{- $password := $live.password | default (randAlphaNum 20 | b64enc) | b64dec }}
{{- $ca := genCAWithKey "throwaway" 36500 (genPrivateKey "ecdsa") }}
{{- $leaf := genSignedCertWithKey "shop" nil (list "shop") 36500 $ca (genPrivateKey "ecdsa") }}
{{- $joined := list }}
{{- range .Values.users }}{{ $joined = append $joined (randAlphaNum 12) }}{{ end }}
apiVersion: v1
kind: Secret
metadata:
  name: db
data:
  password: {{ b64enc $password }}
  htpasswd: {{ htpasswd "shop" $password | b64enc }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $leaf.Cert }}
  tls.key: {{ b64enc $leaf.Key }}
stringData:
  token: {{ .Values.token }}
  url: pg://shop:{{ $password }}@{{ .Values.host }}
  joined: {{ join "," $joined }}
  digest: sha256:{{ randAlphaNum 16 | sha256sum }}
  shuffled: {{ print (randAlpha 8) (randNumeric 2) | shuffle | quote }}
  touching: {{ randAlpha 1 }}{{ randAlphaNum 11 }}
  lower: x{{ randAlphaNum 16 | lower }}
  block: |
    {{ randAlphaNum 16 }}
  config: |
    [smtp]
    host = smtp.{{ .Values.host }}
    password = {{ randAlphaNum 16 }}
    [database]
    host = {{ .Values.host }}
    password = {{ randAlphaNum 16 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: boot-{{ randAlpha 6 | lower }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: boot
          image: {{ .Values.image }}
          args: [--verbose, "--id={{ uuidv4 }}"]
